"""scikit-learn's scorers, for estimators that need each row's group to predict."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, update_wrapper
from typing import Any

from sklearn.metrics import get_scorer
from sklearn.utils.metadata_routing import MetadataRequest

from fairlib.errors import InputError

_PREDICTION_METHODS = ("predict", "predict_proba", "decision_function")


def scorer_with_groups(scoring: str | Callable[..., float]) -> Callable[..., float]:
    """A scorer that hands ``sensitive_features`` on to the estimator, which scikit-learn's do not.

    Searches and cross-validation need it for `AdaptiveParity` and the fair ridge and Komiyama
    models, with any ``scoring`` but the estimator's own. Metadata routing must be on.

    Parameters
    ----------
    scoring : str or callable
        A scorer's name, such as "roc_auc", or the result of ``make_scorer``. It gets any
        ``sample_weight`` too.

    Examples
    --------
    >>> import fairlib, sklearn
    >>> from sklearn.model_selection import cross_val_score
    >>> data = fairlib.load("taiwan").blind().take(slice(3000))
    >>> with sklearn.config_context(enable_metadata_routing=True):
    ...     areas = cross_val_score(
    ...         fairlib.FairRidgeClassifier(),
    ...         data.X,
    ...         data.y,
    ...         scoring=fairlib.scorer_with_groups("roc_auc"),
    ...         params={"sensitive_features": data.sensitive},
    ...     )
    >>> bool(areas.min() > 0.6)
    True
    """
    return _Scorer(get_scorer(scoring))


@dataclass(frozen=True)
class _Scorer:
    scorer: Callable[..., float]

    def __call__(
        self, estimator: Any, X: Any, y: Any, sensitive_features: Any = None, **weights: Any
    ) -> float:
        if sensitive_features is None:
            raise InputError(
                "The scorer got no sensitive_features: pass them to fit, after "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        return self.scorer(_GroupBoundEstimator(estimator, sensitive_features), X, y, **weights)

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner="scorer_with_groups")
        for name in ("sensitive_features", "sample_weight"):
            request.score.add_request(param=name, alias=True)
        return request


@dataclass(frozen=True)
class _GroupBoundEstimator:
    """A fitted estimator whose predicting methods already have their rows' groups."""

    estimator: Any
    groups: Any

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self.estimator, name)
        if name not in _PREDICTION_METHODS:
            return attribute
        return update_wrapper(partial(attribute, sensitive_features=self.groups), attribute)
