import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from fairlib.errors import InputError
from fairlib.mitigators.barycentre import (
    ParityMap,
    make_reweighted_transform,
    transform_without_warning,
)


def simulate_scores(rng, rows, means=(0.0, 1.0), shares=None):
    groups = rng.choice(len(means), rows, p=shares)
    return rng.normal(np.asarray(means)[groups]), groups


def compute_selection_rates(mapped, groups, threshold):
    return pd.Series(mapped > threshold).groupby(groups).mean().to_numpy()


def test_normal_groups_match_closed_form_barycentre():
    grid = [norm.ppf((np.arange(n) + 0.5) / n) for n in (3000, 1000)]
    scores = np.concatenate([grid[0], 4 + 3 * grid[1]])
    fitted = ParityMap().fit(scores, np.repeat(["a", "b"], [3000, 1000]))
    # Weights 3/4 and 1/4 give mean 1 and standard deviation 1.5.
    mapped = fitted.transform([0, 1, 4, 1], list("aabb"))
    np.testing.assert_allclose(mapped, [1, 2.5, 1, -0.5], atol=1e-3)


@pytest.mark.parametrize("decimals", [0, 1, 9])
@pytest.mark.parametrize("seed", range(3))
def test_parity_and_monotonicity(seed, decimals):
    rng = np.random.default_rng(seed)
    scores, groups = simulate_scores(rng, 2000, (0, 1, -1, 2), (0.5, 0.3, 0.15, 0.05))
    scores = scores.round(decimals)
    fitted = ParityMap().fit(scores, groups)
    mapped = fitted.transform(scores, groups)
    for threshold in (-0.7, 0.33, 1.2):
        assert (
            np.ptp(compute_selection_rates(mapped, groups, threshold))
            <= 1 / np.bincount(groups).min()
        )
    later = np.concatenate([scores, scores + rng.normal(0, 0.01, 2000)])
    frame = pd.DataFrame({"score": later, "group": np.tile(groups, 2)})
    frame["mapped"] = fitted.transform(frame.score, frame.group)
    for _, group_rows in frame.sort_values(["score", "mapped"]).groupby("group"):
        assert group_rows.mapped.is_monotonic_increasing


def test_tie_breaking():
    scores, groups = np.repeat([0, 1, 0, 1], [800, 200, 200, 300]), np.repeat([0, 1], [1000, 500])

    def mapped(**options):
        return ParityMap(**options).fit(scores, groups).transform(scores, groups)

    np.testing.assert_array_equal(mapped(), mapped())
    assert (mapped() != mapped(random_state=1)).any()
    first, second = (mapped()[1200:] > 0.5).reshape(2, -1).mean(axis=1)
    assert first == pytest.approx(second, abs=0.15)
    assert len(set(mapped(ties="keep")[1200:])) == 1


def test_strength_interpolates_linearly():
    scores, groups = simulate_scores(np.random.default_rng(0), 500)
    none, half, full = (
        ParityMap(strength=s).fit(scores, groups).transform(scores, groups) for s in (0, 0.5, 1)
    )
    np.testing.assert_array_equal(none, scores)
    np.testing.assert_allclose(half, (scores + full) / 2)


def test_unseen_group_is_unchanged_until_adapted():
    rng = np.random.default_rng(0)
    fitted = ParityMap().fit(*simulate_scores(rng, 500))
    with pytest.warns(UserWarning, match="group '2' are unchanged"):
        assert fitted.transform([9.0], [2]) == [9.0]
    scores, groups = simulate_scores(rng, 900, (0, 1, 5))
    assert (
        np.ptp(
            compute_selection_rates(
                fitted.adapt(scores, groups).transform(scores, groups), groups, 2
            )
        )
        < 0.01
    )


@pytest.mark.parametrize("pool", [False, True])
def test_tiny_batch_has_negligible_effect(pool):
    scores, groups = simulate_scores(np.random.default_rng(0), 2000)
    fitted = ParityMap().fit(scores, groups)
    before = fitted.transform(scores, groups)
    after = fitted.adapt([50.0, -50.0], [0, 1], pool=pool).transform(scores, groups)
    np.testing.assert_allclose(after, before, atol=1e-3)


def test_pooling_reduces_variance_and_tracks_shift():
    rng = np.random.default_rng(0)
    grid = norm.ppf((np.arange(2000) + 0.5) / 2000)

    def compute_disparity(mean, rows, pool):
        fitted = ParityMap().fit(*simulate_scores(rng, 6000))
        fitted.adapt(*simulate_scores(rng, rows, (0, mean)), pool=pool)
        groups = np.repeat([0, 1], 2000)
        return np.ptp(
            compute_selection_rates(fitted.transform(np.r_[grid, mean + grid], groups), groups, 1)
        )

    separate, pooled = (
        np.mean([compute_disparity(1, 200, pool) for _ in range(60)]) for pool in (False, True)
    )
    assert pooled < 0.6 * separate
    assert (
        np.mean([compute_disparity(1.5, 4000, True) for _ in range(10)]) < 0.025
    )  # 0.17 without adapting


def test_pooling_accumulates_and_discards_batches():
    rng = np.random.default_rng(0)
    train, stale = simulate_scores(rng, 1000), simulate_scores(rng, 400, (3, -3))
    scores, groups = simulate_scores(rng, 800, (0, 2))
    at_once = ParityMap().fit(*train).adapt(scores, groups, pool=True)
    in_turn = ParityMap(memory=800).fit(*train).adapt(*stale, pool=True)
    for half in (slice(400), slice(400, None)):
        in_turn.adapt(scores[half], groups[half], pool=True)
    np.testing.assert_allclose(in_turn.transform(*train), at_once.transform(*train))


@pytest.mark.parametrize(
    ("scores", "groups", "cause"),
    [
        ([0.1, np.nan], ["a", "b"], "missing or infinite"),
        (["high", "low"], ["a", "b"], "must be numbers"),
        ([[0.1, 0.9]], ["a"], "one number per row"),
        ([0.1, 0.2], ["a"], "2 scores but 1 group"),
        ([0.1, 0.2], ["a", None], "group is missing"),
        ([0.1, 0.2], ["a", "b"], "No group has the 20 rows"),
    ],
)
def test_invalid_input_error(scores, groups, cause):
    with pytest.raises(InputError, match=cause):
        ParityMap().fit(scores, groups)


@pytest.mark.parametrize("decimals", [0, 9])
def test_sample_weight_equals_repeated_rows(decimals):
    rng = np.random.default_rng(0)
    scores, groups = simulate_scores(rng, 600, (0, 1, -1))
    scores, weights, new = (
        scores.round(decimals),
        rng.integers(0, 6, 600),
        simulate_scores(rng, 300),
    )
    repeated = ParityMap().fit(scores.repeat(weights), groups.repeat(weights))
    weighted = ParityMap().fit(scores, groups, weights)
    np.testing.assert_allclose(weighted.transform(*new), repeated.transform(*new), atol=1e-8)


def test_weighted_parity_with_ties():
    rng = np.random.default_rng(0)
    scores, groups = simulate_scores(rng, 3000)
    scores, weights = scores.round(), rng.exponential(size=3000) * np.exp(scores * groups / 2)
    fitted = ParityMap().fit(*simulate_scores(rng, 100)).adapt(scores, groups, weights)
    selected, totals = fitted.transform(scores, groups, weights) > 0.5, np.bincount(groups, weights)
    assert np.ptp(np.bincount(groups, weights * selected) / totals) < weights.max() / totals.min()


@pytest.mark.parametrize("size", [1, 3, 20])
def test_tied_score_parity_for_any_batch_size(size):
    rng = np.random.default_rng(0)
    groups = (rng.random(1500 * min(size, 6)) < 1 / max(size, 2)).astype(int)
    scores = (rng.random(len(groups)) < np.where(groups, 0.3, 0.7)).astype(float)
    fitted = ParityMap().fit(scores, groups)
    batches = np.arange(len(scores)).reshape(-1, size)
    mapped = np.concatenate([fitted.transform(scores[rows], groups[rows]) for rows in batches])
    assert (
        np.ptp(compute_selection_rates(mapped, groups, 0.5)) < 0.07
    )  # three standard errors; unmapped, 0.4


@pytest.mark.parametrize("digits", [1, 6])
def test_reweighted_transform_matches_adapt(digits):
    random = np.random.default_rng(0)
    groups = np.repeat(["a", "b", "c", "too small"], [300, 200, 100, 5])
    scores = (random.random(605) + 0.3 * (groups == "b")).round(digits)
    fitted = ParityMap().fit(scores + 0.1, groups)
    mapped = make_reweighted_transform(fitted.adapt(scores, groups), scores, groups, None)
    for group in np.unique(groups):
        weights = np.where(groups == group, random.choice([0.5, 1.5], 605), 1.0)
        refitted = ParityMap().fit(scores + 0.1, groups).adapt(scores, groups, weights)
        expected = transform_without_warning(refitted, scores, groups, weights)
        np.testing.assert_allclose(mapped(weights), expected, rtol=1e-12)
