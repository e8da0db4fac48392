import numpy as np
import pytest

from fairlib.data.dataset import compute_cell_sizes
from fairlib.shifts.resampling import (
    LABEL_BIAS,
    SAMPLE_BIAS,
    SCENARIOS,
    choose_focus,
    compute_base_rate_difference,
    draw_shifted_sample,
)


def make_population(rows, focus_share, rates, seed=0):
    rng = np.random.default_rng(seed)
    in_focus = rng.random(rows) < focus_share
    return (rng.random(rows) < np.array(rates)[in_focus * 1]).astype(int), in_focus


def compute_shifted_gap(name, y, in_focus, **options):
    sample = draw_shifted_sample(name, y, in_focus, **options)
    return compute_base_rate_difference(
        compute_cell_sizes(sample.get_labels(y), in_focus[sample.rows], 2)
    )


@pytest.mark.parametrize(
    ("name", "published"),
    [*zip("ABCDEFGHIJ", [-2.7, -0.2, 3.3, 6.9, 10.2, -1.9, 0.7, 3.6, 6.1, 8.9], strict=True)],
)
def test_preset_matches_tables_16_and_17(taiwan, name, published):
    y, male = taiwan.y.to_numpy(), (taiwan.sensitive == "male").to_numpy()
    gaps = [compute_shifted_gap(name, y, male, seed=seed, preset=True) for seed in range(10)]
    assert 100 * np.mean(gaps) == pytest.approx(published, abs=0.6)


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.parametrize("preset", [False, True])
def test_sets_are_well_formed(seed, preset):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(20, 500))
    y, in_focus = make_population(rows, rng.uniform(0.05, 0.95), rng.uniform(0.02, 0.98, 2), seed)
    sets = {
        name: draw_shifted_sample(name, y, in_focus, seed=seed, preset=preset) for name in SCENARIOS
    }
    for name, sample in sets.items():
        assert abs(len(sample.rows) - 0.8 * rows) <= 1
        assert len(set(sample.rows)) == len(sample.rows)
        changed = sample.rows[sample.get_labels(y) != y[sample.rows]]
        allowed = {SCENARIOS[name].cell} if name in LABEL_BIAS else set()
        assert set(zip(in_focus[changed], y[changed], strict=True)) <= allowed
    assert len(set.intersection(*(set(sets[name].rows) for name in SAMPLE_BIAS))) >= rows // 2
    assert all(np.array_equal(sets[name].rows, sets["H"].rows) for name in LABEL_BIAS)


@pytest.mark.parametrize("name", SCENARIOS)
def test_solved_share_gives_requested_label_shift(name):
    y, in_focus = make_population(200_000, 0.4, (0.35, 0.45))
    moved = compute_shifted_gap(name, y, in_focus, seed=1) - compute_base_rate_difference(
        compute_cell_sizes(y, in_focus)
    )
    assert moved == pytest.approx(SCENARIOS[name].label_shift, abs=0.003)


def test_unreachable_shift_is_clipped():
    y, in_focus = make_population(100_000, 0.5, (0.02, 0.02))
    sample = draw_shifted_sample("D", y, in_focus, seed=0)
    assert set(np.flatnonzero(in_focus & (y == 1))) <= set(sample.rows)
    assert 0 < compute_shifted_gap("D", y, in_focus, seed=0) < 0.01


def test_focus_is_most_different_large_group():
    assert choose_focus(np.array([[800, 200], [2, 18], [300, 200], [400, 110]]), 0) == 2
    assert choose_focus(np.array([[80, 20], [2, 18]]), 0) == 1
