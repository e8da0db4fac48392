"""The models that the TowerDebias study compares, with a common interface."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from fairlib.data.dataset import Dataset
from fairlib.errors import TENSORFLOW
from fairlib.mitigators.fair_ridge import FairRidgeClassifier, FairRidgeRegressor
from fairlib.mitigators.zafar import ZafarClassifier, ZafarRegressor
from fairlib.models.conventional import Predict, fit_boosting, fit_encoding, fit_knn, fit_linear
from fairlib.models.keras_network import fit_network

UNFAIRNESS = 0.1

PredictFunction = Callable[[Dataset], np.ndarray]


@dataclass(frozen=True)
class TradeoffModel:
    """A model of the study.

    Parameters
    ----------
    fit : callable
        ``fit(training_data, seed)`` returns a function from a Dataset to predictions.
    fair : bool
        A fair linear model. Without the sensitive attributes, it is the plain linear model.
    overfits : bool
        It nearly interpolates its training rows, so parity is fitted on out-of-fold predictions.
    cost : float
        The estimated CPU seconds for 10,000 rows.
    tolerance : float
        The largest accepted difference between recomputed and stored figures.
    revision : int
        Raise it whenever the predictions change, so that stored results are computed again.
    requires : tuple of (module, extra)
        The optional modules that it needs, each with the extra that installs it.
    """

    name: str
    fit: Callable[[Dataset, int], PredictFunction]
    fair: bool = False
    overfits: bool = False
    cost: float = 0.1
    tolerance: float = 0.002
    revision: int = 1
    requires: tuple[tuple[str, str], ...] = ()


def make_conventional_model(
    name: str, fit: Callable[..., Predict], **options: Any
) -> TradeoffModel:
    """Return a model that uses every feature, sensitive ones included."""
    return TradeoffModel(name, partial(_fit_conventional, fit), **options)


def make_fair_ridge_model(
    name: str, definition: str, unfairness: float = UNFAIRNESS
) -> TradeoffModel:
    """Return a fair ridge model, which needs the sensitive attributes to predict."""
    options: dict[str, Any] = {"unfairness": unfairness, "definition": definition}
    fit = partial(_fit_fair, FairRidgeRegressor(**options), FairRidgeClassifier(**options))
    return TradeoffModel(name, fit, fair=True, revision=3)


def get_normalised_weights(data: Dataset) -> np.ndarray | None:
    """Return the sampling weights, normalised to a mean of 1."""
    return None if data.weights is None else (data.weights / data.weights.mean()).to_numpy(float)


def _fit_conventional(fit: Callable[..., Predict], train: Dataset, seed: int) -> PredictFunction:
    encode, y = fit_encoding(train.X), train.y.to_numpy(float)
    predict = fit(
        encode(train.X),
        y,
        classify=train.labels is not None,
        seed=seed,
        weights=get_normalised_weights(train),
    )
    return lambda data: predict(encode(data.X))


def _fit_fair(regressor: Any, classifier: Any, train: Dataset, seed: int) -> PredictFunction:
    model = clone(regressor if train.labels is None else classifier)
    model.fit(
        train.blind().X,
        train.y,
        sensitive_features=train.sensitive,
        sample_weight=get_normalised_weights(train),
    )

    def predict(data: Dataset) -> np.ndarray:
        if train.labels is None:
            return model.predict(data.blind().X, sensitive_features=data.sensitive)
        return model.predict_proba(data.blind().X, sensitive_features=data.sensitive)[:, 1]

    return predict


_ZAFAR = ZafarRegressor(unfairness=UNFAIRNESS), ZafarClassifier(unfairness=UNFAIRNESS)

MODELS = {
    model.name: model
    for model in [
        make_conventional_model("linear", fit_linear),
        make_conventional_model("knn", fit_knn, cost=0.6),
        make_conventional_model("boosting", fit_boosting, overfits=True, cost=0.4),
        make_conventional_model(
            "network", fit_network, cost=0.3, tolerance=0.05, requires=(TENSORFLOW,)
        ),
        make_fair_ridge_model("ridge-sp", "sp-komiyama"),
        make_fair_ridge_model("ridge-eo", "eo-komiyama"),
        TradeoffModel("zafar", partial(_fit_fair, *_ZAFAR), fair=True, revision=3),
    ]
}
