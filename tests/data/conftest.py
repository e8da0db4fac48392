"""Fixtures: a small table of scored loans, and a function that reads it."""

import numpy as np
import pandas as pd
import pytest

import fairlib


@pytest.fixture
def scored_loans():
    """Scores that are the true probability of a late payment."""
    rng, row_count = np.random.default_rng(0), 600
    debt = rng.normal(size=row_count).round(3)
    risk = 1 / (1 + np.exp(1 - 1.5 * debt))
    return pd.DataFrame(
        {
            "region": rng.choice(["EU", "APAC", "US"], row_count),
            "debt": debt,
            "income": rng.lognormal(10.5, 0.5, row_count).round(),
            "age": rng.integers(18, 80, row_count),
            "risk": risk.round(4),
            "late": (rng.random(row_count) < risk).astype(int),
        }
    )


@pytest.fixture
def read_loans():
    """Read a table for an audit of its scores, or with ``prediction=None`` for training."""
    roles = {"target": "late", "sensitive": "region", "prediction": "risk"}
    return lambda source, **options: fairlib.read(source, **roles | options)
