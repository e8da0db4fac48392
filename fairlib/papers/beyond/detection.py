"""Accuracy and failure modes of the label-free estimate of the focus group's base rate."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from fairlib.errors import InputError
from fairlib.metrics.prevalence import assess_calibration, estimate_base_rates
from fairlib.papers.beyond.split_half import SplitExperiment, SplitScores

BASELINE_ROWS = 2000
BATCH_ROWS = (200, 500, 2000)
MIN_GROUP_ROWS = BASELINE_ROWS + round(1.5 * BATCH_ROWS[-1])
# Pairs of shift type and intended change in the batch's base rate.
SHIFT_CASES = (
    ("base rate", -0.1),
    ("base rate", 0.0),
    ("base rate", 0.05),
    ("base rate", 0.1),
    ("labels", 0.1),
    ("features", 0.0),
)


def _evaluate_detection(split: SplitScores, draws: int) -> pd.DataFrame:
    """Return means over draws by shift case and batch size. Baseline and batch are disjoint."""
    rng, indices = np.random.default_rng(split.seed), np.flatnonzero(split.groups)
    if len(indices) < MIN_GROUP_ROWS:
        raise InputError(
            f"The focus group has too few rows: got {len(indices):,}, expected {MIN_GROUP_ROWS:,}."
        )
    records = []
    for _, (kind, delta), size in product(range(draws), SHIFT_CASES, BATCH_ROWS):
        labelled, pool = np.split(rng.permutation(indices), [BASELINE_ROWS])
        baseline = (split.scores[labelled], split.y[labelled], np.zeros(BASELINE_ROWS))
        scores, y = _draw_batch(rng, split.scores[pool], split.y[pool], kind, delta, size)
        result = estimate_base_rates(*baseline, scores, np.zeros(size)).iloc[0]
        metrics = {
            "truth": y.mean(),
            "estimate": result.estimate,
            "error": abs(result.estimate - y.mean()),
            "width": result.high - result.low,
            "covered": result.low <= y.mean() <= result.high,
            "noticed": result.change_low > 0 or result.change_high < 0,
            "doubted": not result.fits,
            "calibrated": assess_calibration(*baseline).calibrated.all(),
        }
        records.append({"kind": kind, "move": delta, "rows": size} | metrics)
    return pd.DataFrame(records).groupby(["kind", "move", "rows"], sort=False).mean().reset_index()


def _draw_batch(
    rng: np.random.Generator, scores: np.ndarray, y: np.ndarray, kind: str, delta: float, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Sample the scores and labels of a shifted batch without replacement."""
    if kind == "base rate":
        positives = rng.binomial(size, y.mean() + delta)
        class_sizes = enumerate((size - positives, positives))
        rows = np.concatenate(
            [rng.choice(np.flatnonzero(y == k), n, False) for k, n in class_sizes]
        )
        return scores[rows], y[rows]
    # Covariate shift: the sampling probability increases with the rank of the score.
    weights = rankdata(scores) if kind == "features" else np.ones(len(y))
    rows = rng.choice(len(y), size, replace=False, p=weights / weights.sum())
    return scores[rows], y[rows] | (rng.random(size) < delta / (1 - y.mean()))


DETECTION_EXPERIMENT = SplitExperiment(
    "detecting", _evaluate_detection, revision=1, cost=0.2, tolerance=0.001
)
