"""Intervals and verdicts against closed forms, and in simulations with known parameters."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from fairlib.metrics.disparities import GroupComparison
from fairlib.metrics.rates import MISSING_OUTCOME, EvaluationData
from fairlib.shifts.label_shift import build_label_shifts
from fairlib.stats.ranking import compute_auc

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "coverage.py"))
DESIGNS = SIMULATION["DESIGNS"] | SIMULATION["MISSING_OUTCOME_DESIGNS"]
SECOND, FIRST = np.array([1]), np.array([0])


def make_rates(*group_counts):
    """Return the rates of groups given as (selected count, row count)."""
    groups = np.repeat(np.arange(len(group_counts)), [row_count for _, row_count in group_counts])
    y_pred = np.concatenate([np.arange(row_count) < count for count, row_count in group_counts])
    return EvaluationData(groups, len(group_counts), np.arange(len(groups)) % 2).compute_rates(
        y_pred
    )


def make_sample(row_count=3000, seed=0):
    rng = np.random.default_rng(seed)
    groups, y = rng.integers(2, size=row_count), rng.random(row_count) < 0.3
    scores = rng.normal(y + 0.3 * groups).round(1)
    return groups, y, scores, rng.lognormal(size=row_count)


@pytest.mark.parametrize(
    ("count", "method"), [(0, "exact"), (3, "exact"), (20, "wilson"), (80, "exact")]
)
def test_rate_interval_matches_wilson_or_clopper_pearson(count, method):
    low, high = make_rates((count, 80)).selection_rate.compute_bounds()
    assert (low[0], high[0]) == pytest.approx(binomtest(count, 80).proportion_ci(method=method))


def test_difference_interval_matches_newcombe_example():
    bounds = (
        make_rates((48, 80), (56, 70)).estimate_disparity("spd", SECOND, FIRST).compute_bounds()
    )
    assert np.ravel(bounds).round(4).tolist() == [0.0524, 0.3339]


def test_large_sample_ratio_interval_matches_log_method():
    rates = make_rates((12_000, 40_000), (8000, 40_000))
    error = np.sqrt(1 / 12_000 + 1 / 8000 - 2 / 40_000)
    expected = 2 / 3 * np.exp([0, -1.96 * error, 1.96 * error])
    comparison = GroupComparison(["a", "b"], 0, favourable=1)
    bounds = comparison.compute_ratio_bounds(rates.selection_rate, 1, 0.025)
    np.testing.assert_allclose([comparison.compute_ratios(rates)[1], *bounds], expected, rtol=1e-4)


def test_duplicate_rows_in_cluster_do_not_narrow_interval():
    groups, y, scores, _ = make_sample()
    once = EvaluationData(groups, 2, y).compute_rates(scores > 0.5)
    rows = np.repeat(np.arange(len(y)), 8)
    copied = EvaluationData(groups[rows], 2, y[rows], cluster_ids=rows).compute_rates(
        scores[rows] > 0.5
    )
    for metric in ("spd", "aod"):
        expected = once.estimate_disparity(metric, SECOND, FIRST).compute_bounds()
        np.testing.assert_allclose(
            copied.estimate_disparity(metric, SECOND, FIRST).compute_bounds(), expected, atol=2e-4
        )


def test_model_difference_matches_paired_interval():
    groups, y, scores, _ = make_sample(20_000)
    rates, baseline_rates = EvaluationData(groups, 2, y).compute_paired_rates(
        scores > 0.7, scores > 0.5
    )
    gain = ((scores > 0.7) == y).astype(float) - ((scores > 0.5) == y)
    half_width = 1.96 * gain.std() / np.sqrt(len(y))
    bounds = np.ravel((rates.accuracy - baseline_rates.accuracy).compute_bounds())
    np.testing.assert_allclose(
        bounds, [gain.mean() - half_width, gain.mean() + half_width], atol=1e-4
    )


def test_label_shift_matches_reweighted_rows():
    groups, y, scores, weights = make_sample()
    evaluation_data = EvaluationData(groups, 2, y.astype(int), weights)
    rates = evaluation_data.compute_rates(scores > 0.5)
    shifts = build_label_shifts(rates, 0.1)
    assert [(shift.group, shift.change) for shift in shifts] == [
        (0, -0.1),
        (0, 0.1),
        (1, -0.1),
        (1, 0.1),
    ]
    for shift in shifts:
        is_member, shifted_weights = (
            groups == shift.group,
            weights * shift.compute_weight_factors(evaluation_data, scores > 0.5),
        )
        assert np.average(y[is_member], weights=shifted_weights[is_member]) == pytest.approx(
            shift.base_rate + shift.change
        )
        expected = np.average(scores[is_member] > 0.5, weights=shifted_weights[is_member])
        assert shift.transform_rates(rates).selection_rate.value[shift.group] == pytest.approx(
            expected, abs=1e-12
        )


def mask_outcomes(y, y_pred, labelled_shares=(0.9, 0.2)):
    shares = np.take(labelled_shares, y_pred.astype(int))
    return np.where(np.random.default_rng(1).random(len(y)) < shares, y, MISSING_OUTCOME)


def test_missing_outcome_weights_use_baseline_predictions():
    groups, y, scores, _ = make_sample(200_000)
    baseline, y_pred = scores > 0.5, scores > 1.2
    expected = EvaluationData(groups, 2, y).compute_rates(y_pred)
    rates = EvaluationData(groups, 2, mask_outcomes(y, baseline)).compute_rates(y_pred, baseline)
    for name in ("tpr", "fpr", "base_rate", "accuracy", "recall"):
        low, high = getattr(rates, name).compute_bounds(0.001)
        true_value = getattr(expected, name).value
        assert ((low < true_value) & (true_value < high) & (high - low < 0.05)).all(), name
    approved_only = EvaluationData(groups, 2, mask_outcomes(y, baseline, (1, 0)))
    assert np.isnan(approved_only.compute_rates(y_pred, baseline).fpr.value).all()


def test_weighted_error_rate_variance_matches_jackknife():
    groups, y, scores, _ = make_sample(600)
    y_pred = scores > 0.5
    evaluation_data = EvaluationData(groups, 2, mask_outcomes(y, y_pred, (0.7, 0.5)))
    _, indices, counts = np.unique(
        groups * 6 + evaluation_data.y_true * 2 + y_pred, return_index=True, return_counts=True
    )
    subsets = [np.delete(np.arange(len(y)), index) for index in indices]
    values = np.array(
        [
            evaluation_data.select_rows(rows).compute_rates(y_pred[rows]).tpr.value
            for rows in subsets
        ]
    )
    expected = counts @ (values - np.average(values, axis=0, weights=counts)) ** 2
    variance = (evaluation_data.compute_rates(y_pred).tpr.influence ** 2).sum(axis=1)
    np.testing.assert_allclose(variance, expected, rtol=0.1)


def test_sparse_constant_stratum_widens_interval():
    # 5 of 5,000 declined rows have an outcome, all positive; 500 of 5,000 approved are positive.
    y = np.repeat([1, MISSING_OUTCOME, 1, 0], [5, 4995, 500, 4500])
    rates = EvaluationData(np.zeros(len(y), int), 1, y).compute_rates(np.arange(len(y)) < 5000)
    negatives = 5000 * (1 - binomtest(5, 5).proportion_ci().low)
    assert np.ravel(rates.fpr.compute_bounds()) == pytest.approx(
        [0, negatives / (negatives + 4500)]
    )


def test_label_shift_reweights_unlabelled_rows():
    groups, y, scores, weights = make_sample()
    y_pred = scores > 0.5
    evaluation_data = EvaluationData(groups, 2, mask_outcomes(y, y_pred), weights)
    rates = evaluation_data.compute_rates(y_pred)
    for shift in build_label_shifts(rates, 0.1):
        shifted, expected = (
            evaluation_data.scale_weights(shift.compute_weight_factors(evaluation_data, y_pred)),
            shift.transform_rates(rates),
        )
        np.testing.assert_allclose(
            shifted.compute_rates(y_pred).base_rate.value, expected.base_rate.value
        )
        np.testing.assert_allclose(
            shifted.compute_rates(y_pred).selection_rate.value, expected.selection_rate.value
        )


def test_label_shift_is_capped_for_rare_outcome():
    rates = EvaluationData(np.zeros(1000, int), 1, np.arange(1000) < 40).compute_rates(
        np.arange(1000) < 90
    )
    assert [shift.change for shift in build_label_shifts(rates)] == pytest.approx([-0.01, 0.01])
    assert [shift.change for shift in build_label_shifts(rates, 0.1)] == pytest.approx([-0.04, 0.1])
    assert build_label_shifts(rates, 0) == []


def test_auc_matches_sklearn():
    _, y, scores, weights = make_sample()
    assert compute_auc(y, scores, weights) == pytest.approx(
        roc_auc_score(y, scores, sample_weight=weights)
    )


@pytest.mark.parametrize(
    "design",
    [
        "2 groups of 300",
        "8 groups, 30 to 15,000",
        "Rare outcome (2%), groups of 200",
        "Weights, groups of 60",
        "30 people a group, 8 rows each",
        "Outcomes for 5% and 100%, groups of 500",
    ],
)
def test_coverage_and_verdict_error_rate_at_tolerance(design):
    run_count, rng = 300, np.random.default_rng(1)
    results = [
        SIMULATION["simulate_deployed_model"](DESIGNS[design], rng) for _ in range(run_count)
    ]
    shares = pd.DataFrame(results).mean()
    error = 2.5 * np.sqrt(0.05 * 0.95 / run_count)
    assert shares[["SPD", "Shifted SPD", "AOD", "TPR", "Ratio"]].min() > 0.95 - error
    assert shares.filter(regex="Passes|Fails").max() < 0.05 + error
