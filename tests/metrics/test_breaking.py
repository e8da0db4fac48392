from itertools import product

import numpy as np
import pytest

from fairlib.errors import InputError
from fairlib.metrics.breaking import (
    breaking_point,
    compute_min_impact_ratio,
    compute_shifted_counts,
    four_fifths_point,
    shift_curve,
)
from fairlib.metrics.counts import compute_base_rate, compute_spd

EQUAL_COUNTS = np.array([[[720, 80], [100, 100]]] * 2)


def test_shifted_counts_match_repeated_rows():
    counts = np.array([[[70, 10], [8, 12]], [[50, 5], [20, 25]]])
    repeated = counts * np.array([[1, 3], [2, 1]])[..., None]
    np.testing.assert_allclose(
        compute_spd(compute_shifted_counts(counts, compute_base_rate(repeated)), 0),
        compute_spd(repeated, 0),
    )


@pytest.mark.parametrize("seed", range(12))
def test_breaking_points_match_grid_search(seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(150, 250, (3, 2, 2)) * [[3, 1], [1, rng.integers(1, 4)]]
    steps = np.linspace(0, 1, 51)
    grid = np.array(list(product(*(np.append(steps, rate) for rate in compute_base_rate(counts)))))
    shift_sizes, expected = (
        np.abs(grid - compute_base_rate(counts)).sum(1),
        compute_shifted_counts(counts, grid),
    )
    tolerance = rng.uniform(0.02, 0.35)
    cases = [
        (
            breaking_point(counts, 1, tolerance=tolerance),
            abs(compute_spd(expected, 1)).max(1) > tolerance,
        )
    ]
    cases += [
        (four_fifths_point(counts, label), compute_min_impact_ratio(expected, label) < 0.8)
        for label in (0, 1)
    ]
    for point, is_violated in cases:
        min_shift = shift_sizes[is_violated].min(initial=np.inf)
        assert point.shift <= min_shift <= point.shift + 0.021
        if np.isfinite(min_shift):
            assert abs(point.base_rates - compute_base_rate(counts)).sum() == pytest.approx(
                point.shift
            )


def test_interval_coverage():
    true_counts = np.array([[[2900, 300], [400, 400]], [[1450, 150], [190, 210]]])
    point, rates = breaking_point(true_counts, 0).shift, [[0.2, 0.35]]
    true_spd = compute_spd(compute_shifted_counts(true_counts, rates), 0)[0, 1]
    covered = []
    for sample in np.random.default_rng(1).multinomial(6000, true_counts.ravel() / 6000, 200):
        counts = sample.reshape(2, 2, 2)
        _, low, high = shift_curve(counts, rates, lambda c: compute_spd(c, 0)[..., 1])
        estimate = breaking_point(counts, 0)
        covered.append([low[0] <= true_spd <= high[0], estimate.low <= point <= estimate.high])
    assert (np.mean(covered, axis=0) > 0.9).all()


def test_violated_tolerance_reports_worst_pair():
    counts = np.array([EQUAL_COUNTS[0], [[600, 200], [100, 100]], [[400, 400], [100, 100]]])
    point = breaking_point(counts, 0)
    assert (point.shift, point.lower_group, point.higher_group) == (0, 0, 2)


def test_constant_model_has_infinite_shift_and_undefined_ratio():
    constant = np.array([[[80, 0], [20, 0]]] * 2)
    assert breaking_point(constant, 0).shift == np.inf
    assert np.isnan(four_fifths_point(constant, 1).shift)


def test_groups_without_positives_are_unmeasured():
    counts = np.array([EQUAL_COUNTS[0], [[82, 18], [0, 0]], [[0, 0], [0, 0]]])
    point = breaking_point(counts, 0, tolerance=0.02)
    assert point.unmeasured_groups == (1, 2)
    assert point.shift == pytest.approx(0.05)


def test_percentages_raise_input_error():
    with pytest.raises(InputError, match="fraction"):
        breaking_point(EQUAL_COUNTS, 0, tolerance=5)
    with pytest.raises(InputError, match="between 0 and 1"):
        compute_shifted_counts(EQUAL_COUNTS, [20, 30])
