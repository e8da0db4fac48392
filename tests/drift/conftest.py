"""Synthetic monthly loan data with optional covariate shift."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit


@pytest.fixture(scope="session")
def make_months():
    def make_loans(months=4, rows=1000, drift=0.0, seed=0):
        """In each month after the first, men's debt rises by ``drift``."""
        rng = np.random.default_rng(seed)
        month, male = np.repeat(np.arange(months), rows), rng.random(months * rows) < 0.5
        debt, arrears, age, noise = rng.normal(size=(4, len(month)))
        debt += drift * month * male
        score = expit(debt + 0.7 * arrears + 0.4 * age - 1.2)
        return pd.DataFrame(
            {
                "month": month + 1,
                "sex": np.where(male, "male", "female"),
                "debt": debt,
                "arrears": arrears,
                "age": age,
                "noise": noise,
                "branch": rng.choice(list("abcdef"), len(month)),
                "score": score,
                "late": np.where(rng.random(len(month)) < score, "yes", "no"),
            }
        )

    return make_loans


@pytest.fixture(scope="session")
def deployed():
    """The arguments that audit the score column, with the first month as the baseline."""
    columns = {"target": "late", "sensitive": "sex", "prediction": "score", "reference": "female"}
    return columns | {"time": "month", "until": 1, "mitigators": ["none"]}
