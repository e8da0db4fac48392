"""Do the intervals cover a known truth, and does a model at the limit pass or fail too often?

The true rates put the largest disparity exactly at the tolerance. The verdict under label shift is
judged against the true worst-case disparity.

    python benchmarks/coverage.py [RUNS]
"""

import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import fairlib
from fairlib.evaluation.results import ModelKey
from fairlib.metrics.disparities import ORIGINAL_SCENARIO, GroupComparison, ScenarioResult
from fairlib.metrics.rates import MISSING_OUTCOME, EvaluationData
from fairlib.metrics.verdict import Tolerance, Verdict, VerdictStatus
from fairlib.shifts.label_shift import build_label_shifts

LIMIT, SHIFT = 0.05, 0.04


class Design(NamedTuple):
    sizes: list[int]
    base: float = 0.3
    tpr: float = 0.6
    fpr: float = 0.15
    weighted: bool = False
    repeats: int = 1
    labelled: tuple[float, float] = (1, 1)  # the share with an outcome, by decision


DESIGNS = {
    "2 groups of 30": Design([30, 30]),
    "2 groups of 300": Design([300, 300]),
    "2 groups of 15,000": Design([15_000, 15_000]),
    "30 against 3,000": Design([3000, 30]),
    "8 groups of 1,000": Design([1000] * 8),
    "8 groups, 30 to 15,000": Design([15_000, 5000, 2000, 1000, 300, 100, 50, 30]),
    "Rare outcome (2%), groups of 200": Design([200, 200], base=0.02, fpr=0.005),
    "Rare outcome (2%), groups of 5,000": Design([5000, 5000], base=0.02, fpr=0.005),
    "Weights, groups of 60": Design([60, 60], weighted=True),
    "Weights, groups of 2,000": Design([2000, 2000], weighted=True),
    "30 people a group, 8 rows each": Design([30, 30], repeats=8),
    "500 people a group, 8 rows each": Design([500, 500], repeats=8),
}
MISSING_OUTCOME_DESIGNS = {
    "Outcomes for 90% and 30%, groups of 100": Design([100, 100], labelled=(0.9, 0.3)),
    "Outcomes for 100% and 1%, groups of 3,000": Design([3000, 3000], labelled=(1, 0.01)),
    "Outcomes for 5% and 100%, groups of 500": Design([500, 500], labelled=(0.05, 1)),
    "Outcomes for 80% and 20%, groups of 15,000": Design([15_000] * 2, labelled=(0.8, 0.2)),
    "Outcomes for 80% and 20%, weights, 8 rows each": Design(
        [500, 500], weighted=True, repeats=8, labelled=(0.8, 0.2)
    ),
}


def simulate_deployed_model(design: Design, rng: np.random.Generator) -> dict[str, float]:
    """Evaluate one sample, in which odd groups have error rates that are higher by `LIMIT`."""
    group_count = len(design.sizes)
    cluster_ids = np.repeat(np.arange(sum(design.sizes)), design.repeats)
    groups = np.repeat(np.arange(group_count), design.sizes)[cluster_ids]
    # A person's rows mostly share their random draws.
    person_draws, row_draws = (
        rng.random((2, cluster_ids[-1] + 1))[:, cluster_ids],
        rng.random((2, len(cluster_ids))),
    )
    draws = np.where(rng.random(len(cluster_ids)) < 0.8, person_draws, row_draws)
    y = draws[0] < design.base
    y_pred = draws[1] < np.where(y, design.tpr, design.fpr) + LIMIT * (groups % 2)
    weights = rng.lognormal(sigma=0.8, size=len(y)) if design.weighted else None
    if min(design.labelled) < 1:
        is_labelled = rng.random(len(y)) < np.take(design.labelled, y_pred.astype(int))
        y = np.where(is_labelled, y, MISSING_OUTCOME)
    evaluation_data = EvaluationData(
        groups, group_count, y, weights, cluster_ids if design.repeats > 1 else None
    )
    rates, expected = evaluation_data.compute_rates(y_pred), np.ones(group_count, bool)

    rate = design.base * design.tpr + (1 - design.base) * design.fpr
    shift, slope = min(SHIFT, design.base / 4), design.tpr - design.fpr
    cases = [ScenarioResult("test", ORIGINAL_SCENARIO, rates, expected)]
    cases += [
        label_shift.transform_case(cases[0]) for label_shift in build_label_shifts(rates, shift)
    ]
    pair = np.array([group_count - 1]), np.array([0])
    truths = {
        "SPD": (rates.estimate_disparity("spd", *pair), LIMIT),
        "Shifted SPD": (cases[-1].rates.estimate_disparity("spd", *pair), LIMIT + shift * slope),
        "AOD": (rates.estimate_disparity("aod", *pair), LIMIT),
        "TPR": (rates.estimate_disparity("equal_opportunity", *pair), LIMIT),
        "Precision": (
            rates.estimate_disparity("precision", *pair),
            _compute_precision(design, 0, LIMIT) - _compute_precision(design, 0, 0),
        ),
        "Shifted precision": (
            cases[-1].rates.estimate_disparity("precision", *pair),
            _compute_precision(design, shift, LIMIT) - _compute_precision(design, 0, 0),
        ),
        "Ratio": (
            rates.selection_rate[pair[1]] / rates.selection_rate[pair[0]],
            rate / (rate + LIMIT),
        ),
    }
    results = {
        name: _check_coverage(*estimate.compute_bounds(), truth)
        for name, (estimate, truth) in truths.items()
    }
    comparison = GroupComparison(list(map(str, range(group_count))), 0)
    now = Verdict(cases[:1], comparison, Tolerance("spd", LIMIT)).outcome
    worst = Verdict(cases, comparison, Tolerance("spd", LIMIT + shift * slope)).outcome
    results |= {"Passes": now == VerdictStatus.PASSES, "Fails": now == VerdictStatus.FAILS}
    results |= {
        "Passes, shifted": worst == VerdictStatus.PASSES,
        "Fails, shifted": worst == VerdictStatus.FAILS,
    }
    if not design.weighted and design.repeats == 1:
        shares, sizes = rates.selection_rate.value[[0, -1]], rates.row_counts[[0, -1]]
        normal_width = 2 * 1.96 * np.sqrt((shares * (1 - shares) / sizes).sum())
        results["Width"] = (
            float(np.ptp(truths["SPD"][0].compute_bounds()) / normal_width)
            if normal_width
            else np.nan
        )
    return results


def _compute_precision(design: Design, shift: float, offset: float) -> float:
    base_rate = design.base + shift
    true_positives = base_rate * (design.tpr + offset)
    return true_positives / (true_positives + (1 - base_rate) * (design.fpr + offset))


class Recorded(LogisticRegression):
    """Keeps every fit, so that each can be evaluated on the whole population."""

    fits: list = []  # noqa: RUF012

    def fit(self, X, y, sample_weight=None):
        self.fits.append(super().fit(X, y, sample_weight))
        return self


def simulate_fitted_model(
    rows: int, rng: np.random.Generator, population: pd.DataFrame
) -> dict[str, float]:
    """Run `fairlib.stress`. The truth is the five fitted models' disparity in the population."""
    sample = population.iloc[rng.choice(len(population), rows, replace=False)].reset_index(
        drop=True
    )
    features = ["debt", "income"]
    data = fairlib.Dataset("", sample[features], sample["y"], sample["group"], reference="0")
    Recorded.fits.clear()
    options = {"mitigators": ["none"], "quick": True, "shift": 0, "jobs": 1, "cache": False}
    audit = fairlib.stress(data, classifiers=[make_pipeline(Recorded())], **options)
    y_pred = np.mean([fit.predict(population[features]) for fit in Recorded.fits], axis=0)
    rates = pd.Series(y_pred).groupby(population["group"]).mean()
    errors = pd.Series(y_pred).groupby([population["group"], population["y"]]).mean()
    spd, aod = rates[1] - rates[0], (errors[1] - errors[0]).mean()
    row = audit.groups().iloc[1]
    outcome = audit.results.get_verdict(
        ModelKey("none", "Recorded"), Tolerance("spd", abs(spd))
    ).outcome
    return {
        "SPD": _check_coverage(row["spd_low"], row["spd_high"], spd),
        "AOD": _check_coverage(row["aod_low"], row["aod_high"], aod),
        "Passes": outcome == VerdictStatus.PASSES,
        "Fails": outcome == VerdictStatus.FAILS,
    }


def _check_coverage(low, high, truth: float) -> float:
    low, high = np.ravel(low)[0], np.ravel(high)[0]
    return np.nan if np.isnan(low) else float(low <= truth <= high)


def main(runs: int) -> None:
    rng, table = np.random.default_rng(0), {}
    for name, design in DESIGNS.items():
        table[name] = pd.DataFrame(
            [simulate_deployed_model(design, rng) for _ in range(runs)]
        ).mean()
    group = rng.integers(2, size=200_000)
    debt, income = rng.normal(size=(2, len(group))) + np.outer([0.3, 0], group)
    y = (rng.random(len(group)) < expit(1.2 * debt - 0.6 * income - 1)).astype(int)
    population = pd.DataFrame({"debt": debt, "income": income, "group": group, "y": y})
    for rows in (200, 4000):
        results = [simulate_fitted_model(rows, rng, population) for _ in range(runs // 4)]
        table[f"Fitted, {rows:,} rows"] = pd.DataFrame(results).mean()
    rng = np.random.default_rng(0)
    for name, design in MISSING_OUTCOME_DESIGNS.items():
        table[name] = pd.DataFrame(
            [simulate_deployed_model(design, rng) for _ in range(runs // 5)]
        ).mean()
    print(
        (100 * pd.DataFrame(table).T[list(next(iter(table.values())).index)]).round(1).to_string()
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
