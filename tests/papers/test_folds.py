"""Check expected test sets and confidence intervals against independent references."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fairlib.evaluation.results import ModelKey
from fairlib.experiments.sensitivity import Sensitivity
from fairlib.papers.coverage import estimate_coverage
from fairlib.papers.folds import FoldResults, compute_expected_results
from fairlib.papers.intervals import (
    FOLD_LEVELS,
    compute_conditional_interval,
    compute_population_interval,
)
from fairlib.shifts.resampling import SAMPLE_BIAS, compute_expected_shares, draw_shifted_sample

FAST_SETTINGS = {"classifiers": ["lr"], "candidates": 0, "folds": 3, "jobs": 1, "cache": False}
READERS = (Sensitivity.get_results, compute_expected_results)
MITIGATED = ModelKey("reweighing", "lr")


def build_fold_values(*partitions):
    """Build fold values from one array [run, fold] per partition."""
    values = {
        (partition, *position): value
        for partition, runs in enumerate(partitions)
        for position, value in np.ndenumerate(runs)
    }
    return pd.Series(values).rename_axis(FOLD_LEVELS)


@pytest.mark.parametrize("preset", [True, False])
@pytest.mark.parametrize("name", SAMPLE_BIAS)
@pytest.mark.parametrize("sizes", [[950, 250, 600, 200], [1500, 100, 300, 100]])
def test_expected_shares_are_the_mean_of_many_draws(name, preset, sizes):
    cell = np.repeat(range(4), sizes)
    drawn = [
        draw_shifted_sample(name, cell % 2, cell >= 2, seed=seed, preset=preset).rows
        for seed in range(150)
    ]
    kept = np.bincount(cell[np.concatenate(drawn)]) / 150 / sizes
    shares = compute_expected_shares(name, np.reshape(sizes, (2, 2)), preset=preset)
    assert shares.ravel() == pytest.approx(kept, abs=0.015)


def test_expected_sets_equal_mean_of_drawn_sets(make_loans):
    data = make_loans(groups="abc")
    first, *others = (Sensitivity(data, seed=seed, **FAST_SETTINGS) for seed in range(8))
    drawn, expected = (FoldResults(first, others, read_results=reader) for reader in READERS)
    sampling_error = (
        (drawn.get_values("spd", MITIGATED) - expected.get_values("spd", MITIGATED))
        .groupby("run")
        .mean()
    )
    assert (sampling_error.mean().abs() < 4 * sampling_error.sem()).all()
    assert np.ptp(expected.get_values("aod", MITIGATED), axis=1).max() < 1e-12
    assert np.ptp(drawn.get_values("aod", MITIGATED), axis=1).min() > 1e-3


def test_batch_adaptive_mitigator_uses_drawn_sets(loans):
    study = Sensitivity(loans, mitigators=["adaptive"], **FAST_SETTINGS)
    frames = [
        FoldResults(study, read_results=reader).get_values("spd", ModelKey("adaptive", "lr"))
        for reader in READERS
    ]
    pd.testing.assert_frame_equal(*frames)


def test_partial_repeat_applies_only_to_its_scenarios(loans):
    repeat = Sensitivity(loans, "train", seed=1, training_sets="AB", **FAST_SETTINGS)
    folds = FoldResults(Sensitivity(loans, "train", **FAST_SETTINGS), [repeat])
    assert [
        len(folds.compute_reduction("spd", MITIGATED, sets)) for sets in ("AB", "AE", None)
    ] == [6, 3, 3]


def test_conditional_intervals_match_scipy():
    rng = np.random.default_rng(0)
    many, other, few = (rng.normal(size=(runs, 5)) for runs in (8, 8, 2))
    for actual, expected in [
        (compute_conditional_interval(build_fold_values(many)), stats.ttest_1samp(many.mean(1), 0)),
        (compute_conditional_interval(build_fold_values(few)), stats.ttest_1samp(few.ravel(), 0)),
        (
            compute_conditional_interval(build_fold_values(many), build_fold_values(other)),
            stats.ttest_rel(many.mean(1), other.mean(1)),
        ),
        (
            compute_conditional_interval(build_fold_values(many), build_fold_values(few)),
            stats.ttest_ind(many.mean(1), few.ravel(), equal_var=False),
        ),
    ]:
        assert (actual.low, actual.high) == pytest.approx(tuple(expected.confidence_interval()))


def test_subsamples_affect_population_width_but_not_mean():
    rng = np.random.default_rng(0)
    runs, subsamples = rng.normal(size=(8, 5)), rng.normal(50, 9, size=(4, 2))
    interval = compute_population_interval(build_fold_values(runs, subsamples))
    assert interval.mean == pytest.approx(runs.mean())
    assert interval.half_width == pytest.approx(
        stats.t.ppf(0.975, 3) * stats.sem(subsamples.mean(1))
    )
    assert compute_population_interval(
        build_fold_values(runs, 0 * subsamples)
    ) == compute_conditional_interval(build_fold_values(runs))
    assert compute_population_interval(build_fold_values(runs)) is None


def test_interval_coverage_in_simulation():
    coverage_rates = estimate_coverage().drop(columns="Corrected folds", level="method")
    assert coverage_rates.min(axis=None) >= 0.9  # three standard errors below 95%, for 200 tables
