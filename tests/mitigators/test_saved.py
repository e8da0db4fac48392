"""Estimators that fairlib 0.1.0 saved with skops, on synthetic data. Never regenerate the files."""

from pathlib import Path

import pandas as pd
import pytest
import skops.io

DIRECTORY = Path(__file__).parent / "saved-0.1.0"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ["BlindParity", "AdaptiveParity"])
def test_saved_estimator_gives_same_decisions(name):
    path, expected = DIRECTORY / f"{name}.skops", pd.read_csv(DIRECTORY / "expected.csv")
    model = skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))
    groups = {"sensitive_features": expected["group"]} if model.needs_group else {}
    assert model.predict(expected[["a", "b", "c"]], **groups).tolist() == expected[name].tolist()
