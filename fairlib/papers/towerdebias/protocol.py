"""Plans for the book's part on TowerDebias: the paper's study and the COMPAS ablations."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, logit

from fairlib.experiments.lazy_dataset import build_summary_plan
from fairlib.experiments.tradeoff import Tradeoff
from fairlib.experiments.tradeoff_models import (
    TradeoffModel,
    make_conventional_model,
    make_fair_ridge_model,
)
from fairlib.models.conventional import Predict, fit_boosting, fit_linear
from fairlib.runner.tasks import Plan

PAPER_DATASETS = ("svcensus", "law", "compas", "churn", "dutch")
DATASETS = (*PAPER_DATASETS, "compas-no-dates")


def _fit_noisy_linear(
    X: np.ndarray, y: np.ndarray, *, seed: int, sd: float, **options: Any
) -> Predict:
    """Fit logistic regression, and add independent normal noise to its predicted log-odds."""
    predict, rng = fit_linear(X, y, seed=seed, **options), np.random.default_rng(seed)
    return lambda X_new: expit(logit(predict(X_new)) + rng.normal(0, sd, len(X_new)))


# Each ablation varies one suspected cause of the increase of tau on COMPAS.
ABLATIONS: dict[str, dict[float, TradeoffModel]] = {
    "noise": {
        sd: make_conventional_model(f"linear, noise {sd}", partial(_fit_noisy_linear, sd=sd))
        for sd in (0.5, 1, 2)
    },
    "rounds": {
        n: make_conventional_model(f"boosting, {n} rounds", partial(fit_boosting, rounds=n))
        for n in (3, 10, 50)
    },
    "bound": {
        r: make_fair_ridge_model(f"ridge-sp, bound {r}", "sp-komiyama", r) for r in (0.0, 0.3, 1.0)
    },
}


def build_ablation_study(*, template: Tradeoff) -> Tradeoff:
    """Return a study of the models in `ABLATIONS`.

    Parameters
    ----------
    template : Tradeoff
        Study whose data, holdouts and settings are reused.
    """
    models = [model for ablation in ABLATIONS.values() for model in ablation.values()]
    shared = {name: getattr(template, name) for name in ("ks", "holdouts", "seed", "jobs", "cache")}
    return Tradeoff(template.source, models=models, **shared)


def build_plans() -> list[Plan]:
    """Return the plans of ``fairlib reproduce towerdebias``."""
    studies = [*map(Tradeoff, DATASETS), build_ablation_study(template=Tradeoff("compas"))]
    return [*map(build_summary_plan, DATASETS), *(study.plan for study in studies)]
