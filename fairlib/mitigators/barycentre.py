"""Give every group the same distribution of scores, without labels.

Each score becomes its rank within its group, and that rank becomes the groups' average score at
that rank: their Wasserstein barycentre (Chzhen et al. 2020).
"""

import warnings
from collections.abc import Callable, Sequence
from copy import copy
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairlib.data.align import check_aligned, validate_sample_weight
from fairlib.data.groups import encode_groups
from fairlib.errors import InputError, validate_choice
from fairlib.metrics.scores import get_group_indices, validate_scores
from fairlib.mitigators.distribution import Distribution, Sample, compute_knot_ranks

SMALL_BATCH_SIZE = 20


ScoresByGroup = dict[str, Sample]
GroupIndices = dict[str, np.ndarray]  # each group's row indices
GroupRanks = dict[str, tuple[np.ndarray, np.ndarray]]  # the same, with those rows' ranks


class ParityMap:
    """Map scores so that their distribution is the same in every group.

    It takes probabilities or a regression's predictions, and never reverses the order of two
    scores within a group. Any threshold on the result selects the same share of each group.
    Every method takes a ``sample_weight``, by which a row of weight 3 counts as three rows.

    Parameters
    ----------
    strength : float, default 1.0
        How far a score moves, from 0 (not at all) to 1 (full parity).
    ties : {"split", "keep"}, default "split"
        "split" spreads a group's equal scores over the ranks that they share, in a seeded order;
        parity needs that when scores take few values. "keep" leaves them equal.
    min_rows : int, default 20
        With fewer rows, a group keeps the distribution that `fit` found. If it has none, its
        scores are returned unchanged, with a warning.
    memory : int, default 10000
        Pooled adapting forgets a batch once this many newer rows have arrived.
    random_state : int, default 0
        Seeds the splitting of ties.

    Examples
    --------
    >>> from fairlib.mitigators.barycentre import ParityMap
    >>> scores, groups = [1, 2, 3, 5, 6, 7], list("aaabbb")
    >>> ParityMap(min_rows=3).fit(scores, groups).transform(scores, groups).tolist()
    [3.0, 4.0, 5.0, 3.0, 4.0, 5.0]
    """

    def __init__(
        self,
        *,
        strength: float = 1.0,
        ties: str = "split",
        min_rows: int = 20,
        memory: int = 10_000,
        random_state: int = 0,
    ) -> None:
        if not 0 <= strength <= 1:
            raise InputError(f"strength must be between 0 and 1; got {strength}.")
        validate_choice(ties, ("split", "keep"), "rule for ties")
        self.strength, self.ties, self.random_state = strength, ties, random_state
        self.min_rows, self.memory = max(min_rows, 1), memory

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Load a saved mapping, migrating an attribute name of fairlib 0.1.0."""
        vars(self).update(state)
        if "_lots" in state:
            self._offset_rng = vars(self).pop("_lots")

    def fit(
        self, scores: ArrayLike, groups: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Estimate each group's score distribution, and discard any earlier adaptation.

        Parameters
        ----------
        scores : array-like of shape (n_samples,)
            The scores.
        groups : array-like of shape (n_samples,)
            Each row's group.
        sample_weight : array-like of shape (n_samples,), optional
            Frequency weights.
        """
        batch = _split_by_group(*_validate_inputs(scores, groups, sample_weight))
        fitted = self._estimate_distributions([batch])
        if not fitted:
            raise InputError(f"No group has the {self.min_rows} rows that parity needs.")
        self._fitted, self._fitted_rows = fitted, batch
        self._pool: list[ScoresByGroup] = []
        # Not the seed's own stream, from which a simulation may well have drawn the groups.
        self._offset_rng = np.random.default_rng([self.random_state or 0, 1])
        return self._set_barycentre(fitted, [batch])

    def adapt(
        self,
        scores: ArrayLike,
        groups: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        pool: bool = False,
    ) -> Self:
        """Update the mapping from a new batch.

        Parameters
        ----------
        scores : array-like of shape (n_samples,)
            The scores.
        groups : array-like of shape (n_samples,)
            Each row's group.
        sample_weight : array-like of shape (n_samples,), optional
            Frequency weights.
        pool : bool, default False
            False replaces the fitted rows by the batch, which gives parity on that batch. True
            suits later rows: it pools recent batches and shrinks their distribution towards the
            fitted one, which has a much lower variance.
        """
        self._pool.append(_split_by_group(*_validate_inputs(scores, groups, sample_weight)))
        while len(self._pool) > 1 and _count_rows(self._pool[1:]) >= self.memory:
            del self._pool[0]
        batches = self._pool if pool else self._pool[-1:]
        new = self._estimate_distributions(batches)
        if pool:
            new |= {
                group: old.blend_with(new[group])
                for group, old in self._fitted.items()
                if group in new
            }
        if pool or not new:
            batches = [self._fitted_rows, *batches]
        return self._set_barycentre(self._fitted | new, batches)

    def transform(
        self,
        scores: ArrayLike,
        groups: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: float | None = None,
    ) -> np.ndarray:
        """Return the mapped scores, in the input order.

        Parameters
        ----------
        scores : array-like of shape (n_samples,)
            The scores.
        groups : array-like of shape (n_samples,)
            Each row's group.
        sample_weight : array-like of shape (n_samples,), optional
            Frequency weights.
        offset : float, optional
            Tied scores divide their ranks in proportion to weight; ``offset``, from 0 to 1, is a
            row's position within its part. The default is 0.5 for the fitted batch. Otherwise it
            is a seeded draw, which gives parity in expectation for any batching. Equal batches
            get equal draws, unless they have under 20 rows and could be different people.
        """
        values, weights, group_indices = _validate_inputs(scores, groups, sample_weight)
        for group in group_indices:
            if group not in self._distributions:
                warnings.warn(
                    f"The scores of group {group!r} are unchanged: parity needs at least "
                    f"{self.min_rows} of its rows to learn from.",
                    stacklevel=2,
                )
        return self._map_scores(values, self._rank_by_group(values, weights, group_indices, offset))

    def _rank_by_group(
        self,
        values: np.ndarray,
        weights: np.ndarray,
        group_indices: GroupIndices,
        offset: float | None = None,
    ) -> GroupRanks:
        ranked, is_small_batch = {}, len(values) < SMALL_BATCH_SIZE
        get_batch_offset = cache(
            lambda: generate_offset(pd.util.hash_array(values), self.random_state)
        )
        for group, rows in group_indices.items():
            if group not in self._distributions:
                continue
            rows = rows[np.argsort(values[rows])]  # searching in order is several times faster
            group_scores, group_offset = values[rows], offset
            if group_offset is None and is_small_batch:
                group_offset = self._offset_rng.random()
            elif group_offset is None:
                group_offset = (
                    0.5 if self._is_fitted_batch(group, group_scores) else get_batch_offset()
                )
            tie_position = (
                self._compute_tie_positions(group_scores, rows, weights[rows], group_offset)
                if self.ties == "split"
                else 0.5
            )
            ranked[group] = (
                rows,
                self._distributions[group].compute_ranks(group_scores, tie_position),
            )
        return ranked

    def _map_scores(self, values: np.ndarray, ranked: GroupRanks) -> np.ndarray:
        mapped = values.copy()
        for rows, ranks in ranked.values():
            target = np.interp(ranks, *self._barycentre)
            mapped[rows] = (1 - self.strength) * values[rows] + self.strength * target
        return mapped

    def _is_fitted_batch(self, group: str, ordered: np.ndarray) -> bool:
        learnt = self._batches[-1].get(group)
        if learnt is None or learnt.size < self.min_rows:
            return False
        return np.array_equal(ordered, np.sort(learnt.scores))

    def _estimate_distributions(self, batches: Sequence[ScoresByGroup]) -> dict[str, Distribution]:
        joined = _concatenate_batches(batches).items()
        return {
            group: Distribution.from_scores(rows)
            for group, rows in joined
            if rows.size >= self.min_rows
        }

    def _set_barycentre(
        self, distributions: dict[str, Distribution], batches: list[ScoresByGroup]
    ) -> Self:
        """Average the groups' quantiles, each weighted by its rows in `batches`."""
        joined = _concatenate_batches(batches).items()
        sizes = {group: rows.weights.sum() for group, rows in joined if group in distributions}
        largest = distributions[max(sizes, key=sizes.__getitem__)]
        ranks = largest.ranks
        if any((rows.weights != 1).any() for _, rows in joined):
            ranks = compute_knot_ranks([distributions[group] for group in sizes], largest.count)
        total = sum(
            size * np.interp(ranks, distributions[group].ranks, distributions[group].values)
            for group, size in sizes.items()
        )
        self._distributions, self._batches = distributions, list(batches)
        self._barycentre = (ranks, np.asarray(total) / sum(sizes.values()))
        return self

    def _compute_tie_positions(
        self, ordered: np.ndarray, rows: np.ndarray, weights: np.ndarray, offset: float
    ) -> np.ndarray:
        """Spread each run of equal scores over (0, 1) by weight, in a shuffled order of rows."""
        starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf))
        lengths = np.diff(starts, append=len(ordered))
        first, tied = np.repeat(starts, lengths), np.flatnonzero(np.repeat(lengths, lengths) > 1)
        # Drawn by row number, because a fast sort leaves equal scores in a machine's own order.
        tie_breakers = np.random.default_rng(self.random_state).random(len(tied))
        tie_breakers = tie_breakers[np.argsort(np.argsort(rows[tied]))]
        order = np.arange(len(ordered))
        order[tied] = tied[np.argsort(first[tied] + tie_breakers)]
        weights = weights[order]
        preceding_weight = np.cumsum(weights) - weights
        tie_weight = np.repeat(np.add.reduceat(weights, starts), lengths)
        tie_positions = np.empty(len(ordered))
        tie_positions[order] = (
            preceding_weight - preceding_weight[first] + offset * weights
        ) / np.where(tie_weight > 0, tie_weight, 1)
        return tie_positions


def transform_without_warning(
    mapping: ParityMap,
    scores: ArrayLike,
    groups: ArrayLike,
    weights: ArrayLike | None,
    **options: Any,
) -> np.ndarray:
    """Call ``mapping.transform`` without the warning about groups below ``min_rows``."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The scores of group")
        return mapping.transform(scores, groups, weights, **options)


def make_reweighted_transform(
    adapted: ParityMap, scores: ArrayLike, groups: ArrayLike, sample_weight: ArrayLike | None
) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from new weights to the mapped scores of the adapted batch.

    Only groups whose weights changed are ranked again, so a shift of one group is fast.
    """
    values, weights, group_indices = _validate_inputs(scores, groups, sample_weight)
    ranked, (*earlier, batch) = (
        adapted._rank_by_group(values, weights, group_indices),
        adapted._batches,
    )

    def transform_reweighted(new_weights: np.ndarray) -> np.ndarray:
        differs = new_weights != weights
        changed_groups = {
            group: rows for group, rows in group_indices.items() if differs[rows].any()
        }
        new = _split_by_group(values, new_weights, changed_groups)
        distributions = adapted._distributions | adapted._estimate_distributions([new])
        mapping = copy(adapted)._set_barycentre(distributions, [*earlier, batch | new])
        return mapping._map_scores(
            values, ranked | mapping._rank_by_group(values, new_weights, changed_groups)
        )

    return transform_reweighted


def generate_offset(hashes: np.ndarray, seed: int | None) -> float:
    """Return a uniform number in [0, 1) that depends on ``hashes``, but not on their order."""
    return np.random.default_rng([int(hashes.sum()), seed or 0]).random()


def _validate_inputs(
    scores: ArrayLike, groups: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, GroupIndices]:
    """The scores, their weights, and each group's row indices."""
    check_aligned(scores=scores, groups=groups, sample_weight=sample_weight)
    values = validate_scores(scores)
    weights = validate_sample_weight(sample_weight, len(values))
    group_indices = get_group_indices(encode_groups(groups), len(values))
    return values, np.ones(len(values)) if weights is None else weights, group_indices


def _split_by_group(
    values: np.ndarray, weights: np.ndarray, group_indices: GroupIndices
) -> ScoresByGroup:
    counted = {group: rows[weights[rows] > 0] for group, rows in group_indices.items()}
    return {
        group: Sample(values[rows], weights[rows]) for group, rows in counted.items() if len(rows)
    }


def _concatenate_batches(batches: Sequence[ScoresByGroup]) -> ScoresByGroup:
    if len(batches) == 1:
        return batches[0]
    groups = dict.fromkeys(group for batch in batches for group in batch)
    parts = {group: [batch[group] for batch in batches if group in batch] for group in groups}
    return {
        group: Sample(*map(np.concatenate, zip(*group_scores, strict=True)))
        for group, group_scores in parts.items()
    }


def _count_rows(batches: Sequence[ScoresByGroup]) -> float:
    return sum(rows.size for batch in batches for rows in batch.values())
