import numpy as np
import pytest
from scipy.special import expit, logit

from fairlib.errors import InputError
from fairlib.metrics.prevalence import assess_calibration, estimate_base_rates
from fairlib.stats.mixtures import maximize_mixture_likelihood


def make_batch(rng, rows, rates, separation=1.5):
    groups = rng.integers(len(rates), size=rows)
    y = rng.random(rows) < np.asarray(rates)[groups]
    return rng.normal(separation * y), y, groups


def test_bisection_agrees_with_saerens_em():
    baseline, new = np.array([[500, 20], [300, 60], [100, 120]]), np.array([300, 280, 260])
    posterior, old = baseline[:, 1] / baseline.sum(1), 200 / 1100
    rate = old
    for _ in range(2000):
        positive = posterior * rate / old
        rate = np.average(
            positive / (positive + (1 - posterior) * (1 - rate) / (1 - old)), weights=new
        )
    assert maximize_mixture_likelihood(baseline, new) == pytest.approx(rate, abs=1e-5)


def test_intervals_cover_new_rates_from_uncalibrated_scores():
    rng, rates = np.random.default_rng(0), np.array([0.2, 0.35, 0.1])
    covered, fits = [], []
    for _ in range(70):
        scores, _, groups = make_batch(rng, 3000, rates)
        table = estimate_base_rates(*make_batch(rng, 4000, [0.2] * 3), scores, groups)
        covered += [table.low.le(rates) & table.high.ge(rates)]
        covered += [table.change_low.le(rates - 0.2) & table.change_high.ge(rates - 0.2)]
        fits.append(table.fits.mean())
        assert (table.high - table.low).max() < 0.2
    assert np.mean(covered) > 0.9
    assert np.mean(fits) > 0.96


def test_non_label_shift_is_flagged():
    rng = np.random.default_rng(0)
    scores, _, groups = make_batch(rng, 6000, [0.2, 0.2])
    table = estimate_base_rates(*make_batch(rng, 6000, [0.2, 0.2]), scores / (1 + groups), groups)
    assert table.fits.tolist() == [True, False]


def test_missing_estimate_has_note():
    rng = np.random.default_rng(0)
    baseline = make_batch(rng, 3000, [0.3, 0.3, 0.001], separation=0)
    table = estimate_base_rates(
        *baseline, rng.normal(size=305), np.repeat(range(4), [100, 5, 100, 100])
    )
    assert table.estimate.isna().all()
    for note, cause in zip(
        table.note, ["separate", "batch has", "baseline", "baseline"], strict=True
    ):
        assert cause in note


def test_calibration_detects_distorted_probabilities():
    scores, y, groups = make_batch(np.random.default_rng(0), 9000, [0.2] * 3)
    true = expit(logit(0.2) + 1.5 * scores - 1.5**2 / 2)
    table = assess_calibration(np.choose(groups, [true, np.sqrt(true), scores]), y, groups)
    assert table.calibrated.tolist() == [True, False, False]
    assert table.error.iloc[1] == pytest.approx((np.sqrt(true) - true).mean(), abs=0.02)


def test_labels_must_be_zeros_and_ones():
    with pytest.raises(InputError, match="0 or 1"):
        assess_calibration([0.1, 0.2], [1, 2], ["a", "a"])
