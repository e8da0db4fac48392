"""The prepared datasets against the counts that their sources publish."""

import pandas as pd
import pytest

from fairlib.data.sets.papers import DOWNLOADS


def load_or_skip(name):
    if not DOWNLOADS[name].is_available():
        pytest.skip(f"{name} is not downloaded, and not in FAIRLIB_DATA")
    return DOWNLOADS[name].load()


@pytest.mark.parametrize(
    ("name", "rows", "variables", "sensitive"),
    [
        ("svcensus", 20_090, 6, ("gender",)),
        ("law", 20_800, 11, ("race1",)),
        ("compas", 5_497, 15, ("race",)),
        ("compas-no-dates", 5_497, 9, ("race",)),
        ("churn", 10_000, 11, ("Gender", "Age")),
        ("dutch", 60_420, 12, ("sex",)),
    ],
)
def test_shapes_match_table_1(name, rows, variables, sensitive):
    data = load_or_skip(name)
    assert (data.name, data.X.shape) == (name, (rows, variables - 1))
    assert data.sensitive_columns == sensitive
    assert set(data.X) - set(data.blind().X) == set(sensitive)
    assert set(map(str, data.X.dtypes)) <= {"float64", "category"}
    assert data.X.notna().all(axis=None)


@pytest.mark.parametrize(
    ("name", "positives", "rows"),
    [("gss-early", [414, 2093], [4105, 4784]), ("gss-late", [896, 1559], [4107, 3921])],
)
def test_high_earners_by_gender(name, positives, rows):
    data = load_or_skip(name)
    counts = pd.crosstab(data.X["gender"], data.y).loc[["Female", "Male"]]
    assert counts[1].tolist() == positives
    assert counts.sum(axis=1).tolist() == rows
    assert (data.reference, data.favourable) == ("Male", 1)


def test_gss_periods_have_equal_dtypes():
    assert load_or_skip("gss-early").X.dtypes.equals(load_or_skip("gss-late").X.dtypes)


def test_dutch_base_rate_difference():
    data = load_or_skip("dutch")
    rates = data.y.groupby(data.X["sex"]).mean()
    assert rates["male"] - rates["female"] == pytest.approx(0.30, abs=0.01)


def test_compas_dates_leak_target():
    data = load_or_skip("compas")
    assert data.y[data.X["screening_date"].nlargest(808).index].all()


def test_mutation_does_not_affect_next_load():
    data = load_or_skip("churn")
    data.X.loc[0, "Balance"] = -1.0
    assert load_or_skip("churn").X.loc[0, "Balance"] == 0
