import fairlearn.metrics as fairlearn
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sklearn

from fairlib import InputError, average_odds_difference, fairness_report
from fairlib import statistical_parity_difference as spd
from fairlib.metrics.counts import compute_mitigation_effect
from fairlib.metrics.fairness import UndefinedMetricWarning
from fairlib.mitigators.third_party import import_aif360_module
from fairlib.stats.bootstrap import compute_percentile_interval
from fairlib.stats.t_intervals import compute_corrected_interval


def make_sample(seed, groups="ab", rows=400):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    return y, np.where(rng.random(rows) < 0.3, 1 - y, y), rng.choice(list(groups), rows)


def make_approx(value):
    return pytest.approx(value, abs=1e-12, rel=0)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("positive", [0, 1])
def test_two_groups_match_aif360(seed, positive):
    aif360 = import_aif360_module("sklearn.metrics")
    y, y_pred, groups = make_sample(seed)
    indexed = pd.Series(y, pd.Index(groups, name="g"))
    arguments = {"sensitive_features": groups, "reference": "b", "pos_label": positive}
    aif360_arguments = {"prot_attr": "g", "priv_group": "b", "pos_label": positive}
    report = fairness_report(y, y_pred, **arguments)["value"]
    for metric, oracle in {
        "spd": aif360.statistical_parity_difference,
        "aod": aif360.average_odds_difference,
        "disparate_impact": aif360.disparate_impact_ratio,
        "equal_opportunity": aif360.equal_opportunity_difference,
    }.items():
        assert report[metric, "a"] == make_approx(oracle(indexed, y_pred, **aif360_arguments))
    assert spd(y, y_pred, **arguments) == report["spd", "a"]
    assert average_odds_difference(y, y_pred, **arguments) == report["aod", "a"]


@pytest.mark.parametrize("seed", range(3))
def test_equalised_odds_and_performance_match_fairlearn_and_sklearn(seed):
    y, y_pred, groups = make_sample(seed)
    report = fairness_report(y, y_pred, sensitive_features=groups, reference="a")["value"]
    odds = fairlearn.equalized_odds_difference(y, y_pred, sensitive_features=groups)
    assert report["equalised_odds", "b"] == make_approx(odds)
    for metric in ("recall", "accuracy", "f1"):
        assert report[metric, "all"] == make_approx(getattr(sklearn, f"{metric}_score")(y, y_pred))


def test_intersections_match_fairlearn():
    y, y_pred, race = make_sample(0, "abc", 2000)
    columns = pd.DataFrame({"race": race, "band": np.arange(2000) % 2})
    rates = fairlearn.MetricFrame(
        metrics=fairlearn.selection_rate, y_true=y, y_pred=y_pred, sensitive_features=columns
    ).by_group
    expected = (rates - rates["b", 1]).drop(("b", 1))
    actual = spd(y, y_pred, sensitive_features=columns, reference=("b", 1))
    assert actual.to_dict() == make_approx(
        {f"{a} & {b}": value for (a, b), value in expected.items()}
    )


def test_interval_matches_row_bootstrap():
    y, y_pred, groups = make_sample(1, rows=600)
    rows = np.random.default_rng(0).integers(600, size=(4000, 600))
    is_group_a, y_pred_samples = groups[rows] == "a", y_pred[rows]
    differences = y_pred_samples.mean(axis=1, where=is_group_a) - y_pred_samples.mean(
        axis=1, where=~is_group_a
    )
    report = fairness_report(y, y_pred, sensitive_features=groups, reference="b")
    bounds = report.loc[("spd", "a"), ["low", "high"]].tolist()
    assert bounds == pytest.approx(np.quantile(differences, [0.025, 0.975]), abs=0.008)


def test_percentile_interval_counts_nan_in_both_tails():
    values = np.arange(100.0)
    values[50:60] = np.nan
    assert np.isnan(compute_percentile_interval(values)).all()


@pytest.mark.parametrize("level", [0.5, 0.9, 0.95])
def test_percentile_interval_matches_numpy_with_infinite_values(level):
    values = np.random.default_rng(0).normal(size=(1000, 2))
    values[:400, 1] = np.inf
    low, high = compute_percentile_interval(values, level)
    np.testing.assert_equal(low, np.quantile(values, (1 - level) / 2, axis=0, method="lower"))
    np.testing.assert_equal(high, np.quantile(values, (1 + level) / 2, axis=0, method="higher"))


def test_corrected_interval_matches_nadeau_bengio():
    # Variance 2.5, and t = 2.776445 on four degrees of freedom.
    half_width = 2.776445 * np.sqrt((1 / 5 + 1 / 4) * 2.5)
    assert tuple(compute_corrected_interval([1, 2, 3, 4, 5])) == pytest.approx(
        (3, 3 - half_width, 3 + half_width), abs=1e-5
    )


def test_effect_is_relative_to_larger_disparity():
    assert compute_mitigation_effect([4, 1, -4, 0], [1, -4, 0, 0]).tolist() == [0.75, -0.75, 1, 0]


def test_sign_is_group_minus_reference():
    arguments = ([1, 0] * 4, [1, 0, 0, 0, 1, 1, 1, 0])
    assert spd(*arguments, sensitive_features=list("aaaabbbb"), reference="b") == -0.5
    assert spd(*arguments, sensitive_features=list("aaaabbbb"), reference="a") == 0.5


def test_opposite_differences_cancel_in_aod_only():
    report = fairness_report([1, 0, 1, 0], [0, 1, 1, 0], sensitive_features=list("aabb"))
    assert report.loc[["aod", "equalised_odds"], "value"].tolist() == [0, 1]


def test_report_includes_pos_label_and_reference():
    y, y_pred, groups = make_sample(0)
    report = fairness_report(y, y_pred, sensitive_features=groups, reference="b", pos_label=0)
    assert set(zip(report["reference"], report["positive"], strict=True)) == {("b", 0)}


def test_string_and_boolean_labels():
    y, y_pred, groups = make_sample(0)
    string_labels, arguments = (
        np.array(["no", "yes"]),
        {"sensitive_features": groups, "reference": "a"},
    )
    expected = spd(y, y_pred, **arguments)
    assert (
        spd(string_labels[y], pd.Series(string_labels[y_pred]), **arguments, pos_label="yes")
        == expected
    )
    assert spd(y == 1, y_pred.astype(float), **arguments) == expected
    with pytest.raises(InputError, match="pos_label 1 does not occur: found 'no' and 'yes'"):
        spd(string_labels[y], string_labels[y_pred], **arguments)


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA])
def test_missing_group_raises_input_error(missing):
    with pytest.raises(InputError, match="missing in 1 of 3 rows"):
        spd([0, 1, 1], [0, 1, 1], sensitive_features=["a", missing, "b"], reference="a")


def test_group_without_positives_gives_nan_and_warning():
    arguments = {"y_true": [0, 0, 1, 0], "y_pred": [0, 1, 1, 0], "sensitive_features": list("aabb")}
    with pytest.warns(UndefinedMetricWarning, match="'a' has no positive rows"):
        assert np.isnan(average_odds_difference(**arguments, reference="b"))
    row = fairness_report(**arguments, reference="b").loc["equalised_odds", "a"]
    assert np.isnan(row["value"])
    assert "'a' has no positive rows" in row["note"]


def test_constant_model_has_note():
    report = fairness_report([0, 1, 0, 1], [0] * 4, sensitive_features=list("aabb")).droplevel(1)
    assert report.loc["spd", "value"] == 0
    assert np.isnan(report.loc["disparate_impact", "value"])
    assert report["note"].str.contains("constant").all()


@pytest.mark.parametrize("scores", [[0.1, 0.7, 0.4, 0.9], [0.2, 0.8, 0.2, 0.8]])
def test_scores_as_y_pred_raise_input_error(scores):
    with pytest.raises(InputError, match="apply a threshold"):
        spd([0, 1, 0, 1], scores, sensitive_features=list("aabb"), reference="a")


def test_interval_categories_match_string_groups():
    y, y_pred, _ = make_sample(0)
    bands = pd.cut(pd.Series(np.arange(400) % 60), [-1, 20, 40, 60, 80])
    by_band = spd(y, y_pred, sensitive_features=bands, reference=bands[0])
    by_text = spd(y, y_pred, sensitive_features=bands.astype(str), reference=str(bands[0]))
    assert by_band.to_dict() == by_text.to_dict()
    assert len(by_band) == 2


def test_permuted_index_raises_input_error():
    y, y_pred, groups = make_sample(0)
    reversed_y_pred = pd.Series(y_pred, index=np.arange(400)[::-1])
    with pytest.raises(InputError, match="same index in different orders"):
        spd(pd.Series(y), reversed_y_pred, sensitive_features=groups, reference="a")


def test_sample_weight_matches_repeated_rows_and_is_scale_invariant():
    y, y_pred, groups = make_sample(0)
    repeats = np.random.default_rng(1).integers(0, 4, len(y))
    arguments = {"sensitive_features": groups, "reference": "a"}
    weighted = fairness_report(y, y_pred, **arguments, sample_weight=repeats)
    repeated_columns = [np.repeat(column, repeats) for column in (y, y_pred, groups)]
    repeated = fairness_report(
        *repeated_columns[:2], sensitive_features=repeated_columns[2], reference="a"
    )
    np.testing.assert_allclose(weighted["value"], repeated["value"], atol=1e-12)
    scaled = fairness_report(y, y_pred, **arguments, sample_weight=1000 * repeats)
    pd.testing.assert_frame_equal(scaled, weighted)
    for metric, compute_metric in [("spd", spd), ("aod", average_odds_difference)]:
        expected = repeated.loc[metric, "value"].squeeze()
        np.testing.assert_allclose(
            compute_metric(y, y_pred, **arguments, sample_weight=repeats), expected
        )


def test_equalised_odds_interval_contains_zero_for_identical_groups():
    y, y_pred, _ = make_sample(0)
    duplicated = [np.tile(column, 2) for column in (y, y_pred)]
    report = fairness_report(*duplicated, sensitive_features=np.repeat(["a", "b"], len(y)))
    value, low, high = report.loc["equalised_odds"].iloc[0, :3]
    assert value == low == 0 < high


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"reference": "c"}, "Choose from: a, b"),
        ({"y_pred": [0, 1]}, "but there are 4 rows"),
        ({"y_true": [0, 1, np.nan, 1]}, "y_true is missing in 1"),
        ({"sensitive_features": list("aaaa")}, "only one group"),
    ],
)
def test_invalid_input_error(changes, message):
    valid_arguments = {
        "y_true": [0, 1] * 2,
        "y_pred": [0, 1] * 2,
        "sensitive_features": list("aabb"),
    }
    with pytest.raises(InputError, match=message):
        spd(**valid_arguments | {"reference": "a"} | changes)
