"""Adapter from any estimator whose ``fit`` takes ``sensitive_features`` to a mitigator."""

from functools import partial
from inspect import Parameter, signature
from typing import Any

from sklearn.base import clone, is_regressor
from sklearn.pipeline import Pipeline, make_pipeline

from fairlib.errors import InputError
from fairlib.mitigators.stages import InProcessor
from fairlib.models.classifiers import clone_with_seed, resolve_classifier
from fairlib.models.encoding import make_encoder
from fairlib.models.identity import hash_estimator


def wrap_estimator(estimator: Any, name: str | None = None) -> InProcessor:
    """An estimator as a mitigator, which is compared with the classifier that it wraps.

    One that wraps none is compared with logistic regression. One that could, and has ``None``
    there, gets each of the study's classifiers in turn.
    """
    class_name = type(estimator).__name__
    if isinstance(estimator, type) or not all(
        hasattr(estimator, method) for method in ("fit", "predict")
    ):
        raise InputError(f"A mitigator is a name or an estimator object; {estimator!r} is neither.")
    parameters = estimator.get_params(deep=False) if hasattr(estimator, "get_params") else {}
    base_estimator = parameters.get("estimator", "lr")
    if (
        base_estimator is not None
        and hasattr(estimator, "__sklearn_tags__")
        and is_regressor(estimator)
    ):
        raise InputError(f"{class_name} is a regressor, and this study needs a classifier.")
    selects_columns = "sensitive" in parameters
    if not (selects_columns or has_parameter(estimator.fit, "sensitive_features", or_any=True)):
        raise InputError(
            f"The fit of {class_name} takes no sensitive_features: name it as a classifier."
        )
    gives_scores = base_estimator is None and hasattr(type(estimator), "predict_proba")
    gives_scores |= any(
        hasattr(estimator, method) for method in ("predict_proba", "decision_function")
    )
    return InProcessor(
        name or class_name,
        partial(
            _build_estimator,
            clone(estimator, safe=False),
            "estimator" in parameters,
            selects_columns,
        ),
        classifier=None if base_estimator is None else resolve_classifier(base_estimator),
        is_user_estimator=True,
        takes_frame=selects_columns,
        takes_threshold="threshold" in parameters,
        revision=hash_estimator(estimator),
        needs_group=getattr(
            estimator, "needs_group", has_parameter(estimator.predict, "sensitive_features")
        ),
        infers_group=getattr(estimator, "infers_group", False),
        follows_batch=getattr(estimator, "follows_batch", False),
        selects_threshold=not gives_scores or parameters.get("selection_rate") is not None,
    )


def has_parameter(method: Any, name: str, *, or_any: bool = False) -> bool:
    """Return whether ``method`` has the parameter ``name`` or, with ``or_any``, ``**kwargs``."""
    parameters = signature(method).parameters
    has_keywords = any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values())
    return name in parameters or (or_any and has_keywords)


def _build_estimator(
    estimator: Any, wraps: bool, selects_columns: bool, classifier: Any, seed: int
) -> Any:
    model = clone_with_seed(estimator, seed)
    if not wraps:
        return model
    # One that finds its groups by column gets the frame, so its classifier must do the encoding.
    if selects_columns and not isinstance(classifier, Pipeline):
        classifier = make_pipeline(make_encoder(), classifier)
    return model.set_params(estimator=classifier)
