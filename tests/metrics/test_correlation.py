import numpy as np
import pandas as pd
import pytest
from scipy.stats import kendalltau, pearsonr

from fairlib.errors import InputError
from fairlib.metrics.correlation import (
    compute_kendall_tau,
    compute_pearson_r,
    compute_permutation_taus,
    encode_attributes,
)


@pytest.mark.parametrize(
    ("correlate", "scipy_correlate"),
    [(compute_kendall_tau, kendalltau), (compute_pearson_r, pearsonr)],
)
def test_correlation_matches_scipy_with_ties(correlate, scipy_correlate):
    rng = np.random.default_rng(0)
    sex, race = rng.choice(["f", "m"], 80), rng.choice(list("abc"), 80)
    age = rng.integers(20, 30, 80)
    attributes = encode_attributes(pd.DataFrame({"sex": sex, "race": race, "age": age}))
    predictions = (rng.normal(size=(2, 3, 80)) + (sex == "m")).round(1)
    columns = [1.0 * column for column in (sex == "m", race == "a", race == "b", race == "c", age)]
    expected = [
        [[scipy_correlate(p, c).statistic for c in columns] for p in model] for model in predictions
    ]
    np.testing.assert_allclose(correlate(predictions, attributes), expected, atol=1e-12)


@pytest.mark.parametrize("correlate", [compute_kendall_tau, compute_pearson_r])
def test_constant_input_gives_nan(correlate):
    attributes = encode_attributes({"race": list("aabbbc"), "age": range(6)})
    assert np.isnan(correlate([0.1] * 6, attributes)).all()
    assert np.isnan(correlate(range(5), attributes[:5])).tolist() == [False, False, True, False]


def test_noise_floor_matches_null_distribution():
    row_count = 600
    attributes = encode_attributes(np.arange(row_count) % 5 == 0)
    floor = compute_permutation_taus(
        np.arange(row_count), attributes, permutation_count=1000
    ).mean()
    # Mann and Whitney's variance makes tau's standard deviation about sqrt(2 / 3n).
    assert floor == pytest.approx(np.sqrt(2 / (3 * row_count)) * np.sqrt(2 / np.pi), rel=0.1)


def test_invalid_input_error():
    with pytest.raises(InputError, match=r"\['sex'\] has only one level"):
        encode_attributes(pd.Series(["f", "f"], name="sex"))
    with pytest.raises(InputError, match="missing in 1 rows"):
        encode_attributes(["f", None, "m"])
    with pytest.raises(InputError, match="3 predictions for 2 rows"):
        compute_kendall_tau([1, 2, 3], encode_attributes(["f", "m"]))
    with pytest.raises(InputError, match="missing or infinite"):
        compute_pearson_r([1, np.nan], encode_attributes(["f", "m"]))


@pytest.mark.parametrize(
    ("correlate", "scipy_correlate"),
    [(compute_kendall_tau, kendalltau), (compute_pearson_r, pearsonr)],
)
def test_sample_weight_matches_repeated_rows(correlate, scipy_correlate):
    rng = np.random.default_rng(0)
    features = pd.DataFrame({"male": rng.random(80) < 0.5, "age": rng.integers(20, 30, 80)})
    predictions, weights = rng.normal(features["male"]).round(1), rng.integers(0, 5, 80)
    expected = [
        scipy_correlate(predictions.repeat(weights), 1.0 * column.repeat(weights)).statistic
        for _, column in features.items()
    ]
    np.testing.assert_allclose(
        correlate(predictions, encode_attributes(features), weights / 7), expected
    )
