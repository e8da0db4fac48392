"""Network scores after a few training steps, as regression checks for ``fairlib verify``.

Long training amplifies float32 rounding until a different CPU changes a fit as much as a changed
hyperparameter does. Training on a single batch keeps that error below `TOLERANCE`.
"""

import numpy as np

from fairlib.errors import TENSORFLOW
from fairlib.experiments.tradeoff_models import MODELS
from fairlib.mitigators.adversarial import ADVERSARIAL
from fairlib.models.classifiers import NETWORK
from fairlib.models.keras_network import fit_network
from fairlib.runner.tasks import Plan, Result, Task

NETWORKS = ("the thesis's network", "the adversary", "TowerDebias's network")
ROW_COUNT = 128
TOLERANCE = 1e-4


def build_plans() -> list[Plan]:
    """Return the plans of ``fairlib reproduce probes``."""
    revisions = [NETWORK.revision, ADVERSARIAL.revision, MODELS["network"].revision]
    tasks = [
        Task(
            _compute_scores,
            {"network": name},
            {"probe": name, "rows": ROW_COUNT, "revisions": revisions},
            f"a few steps of {name}",
            family=(name,),
            tolerance=TOLERANCE,
            requires=(TENSORFLOW,),
        )
        for name in NETWORKS
    ]
    return [Plan(tasks)]


def _compute_scores(_shared: None, network: str) -> Result:
    rng = np.random.default_rng(0)
    groups = rng.integers(2, size=ROW_COUNT)
    X = np.column_stack([groups, rng.normal(size=(ROW_COUNT, 4))])
    y = (X[:, :2].sum(axis=1) + rng.normal(size=ROW_COUNT) > 0.5).astype(int)
    if network == "TowerDebias's network":
        scores = fit_network(X, y, classify=True, seed=0)(X)
    elif network == "the adversary":
        model = ADVERSARIAL.wrap(NETWORK.build(0), 0).fit(X, y, sensitive_features=groups)
        scores = model.predict_proba(X)[:, 1]
    else:
        scores = NETWORK.build(0).fit(X, y).predict_proba(X)[:, 1]
    return Result({"scores": scores.astype(float).round(7).tolist()})
