"""Validation of a study's data and models, before any fit starts."""

from collections.abc import Sequence
from typing import Any

from fairlib.errors import InputError
from fairlib.mitigators.adapter import has_parameter
from fairlib.mitigators.stages import NONE, InProcessor, Mitigator, PostProcessor, PreProcessor
from fairlib.models.classifiers import DEPLOYED, Classifier
from fairlib.models.training import get_sample_weight_parameter

Summary = dict[str, Any]


def check_data(summary: Summary, other: Summary | None, folds: int) -> None:
    """Raise `InputError` if the metrics would be undefined on these datasets."""
    if summary["labels"] is None or (other and other["labels"] is None):
        raise InputError("A sensitivity study needs a target with two labels, not a number.")
    if any(
        sum(map(sum, dataset["crosstab"])) < dataset["rows"]
        for dataset in (summary, other)
        if dataset
    ):
        raise InputError("A sensitivity study needs every row's outcome, but some are missing.")
    if len(summary["groups"]) < 2:
        raise InputError(f"There is only one group, {summary['groups'][0]!r}: nothing to compare.")
    for group, cells in zip(summary["groups"], summary["crosstab"], strict=True):
        for label, size in zip(summary["labels"], cells, strict=True):
            if size < folds:
                raise InputError(
                    f"Group {group!r} has {size} rows with the label {label!r}, too few for "
                    f"{folds} folds: merge it with another group or leave it out."
                )
    if other is None:
        return
    if other["labels"] != summary["labels"]:
        raise InputError(f"The periods' labels differ: {summary['labels']}, {other['labels']}.")
    if new_groups := set(other["groups"]) - set(summary["groups"]):
        raise InputError(f"Only the second period has the groups {sorted(new_groups)}.")
    check_same_features(summary, other)


def check_same_features(summary: Summary, other: Summary) -> None:
    """Raise `InputError` if the two datasets' features differ."""
    if differing := dict(summary["features"].items() ^ other["features"].items()):
        raise InputError(f"These features differ between the periods: {sorted(differing)}.")


def check_model(
    mitigator: Mitigator, classifier: Classifier, summaries: list[Summary], *, shifts_training: bool
) -> None:
    """Raise `InputError` if ``mitigator`` and ``classifier`` cannot be fitted on these data."""
    first = summaries[0]
    if classifier is DEPLOYED:
        if not all(summary["has_scores"] for summary in summaries):
            raise InputError("The classifier 'deployed' needs data with a column of predictions.")
        if shifts_training or not (mitigator is NONE or isinstance(mitigator, PostProcessor)):
            operation = "Shifting the training data" if shifts_training else repr(mitigator.name)
            raise InputError(
                f"{operation} needs a model to train, and a deployed one cannot be retrained."
            )
    elif not first["features"]:
        raise InputError("The data have no features to fit a classifier on.")
    elif first.get("weighted"):
        get_sample_weight_parameter(classifier.build(0))
        preprocess = mitigator.preprocess if isinstance(mitigator, PreProcessor) else None
        if preprocess and not has_parameter(preprocess, "weights"):
            raise InputError(f"The mitigator {mitigator.name!r} takes no sample weights.")


def check_takes_threshold(
    models: Sequence[tuple[Mitigator, Classifier]], threshold: float | str | None
) -> None:
    """Raise `InputError` if ``threshold`` is a number and a classifier has no probabilities."""
    for _, classifier in models if isinstance(threshold, float) else []:
        if classifier.is_user_estimator and not hasattr(classifier.build(0), "predict_proba"):
            raise InputError(
                f"{classifier.name} gives no probabilities, so a threshold of {threshold:g} means "
                "nothing to it: give none, or f1."
            )


def check_reweighing_support(mitigator: Mitigator, classifier: Classifier) -> None:
    """Raise `InputError` if ``mitigator`` needs sample weights that ``classifier`` lacks."""
    reweighs = isinstance(mitigator, PreProcessor) and mitigator.weighs
    reweighs |= isinstance(mitigator, InProcessor) and not mitigator.is_user_estimator
    if reweighs and not classifier.grid:
        get_sample_weight_parameter(classifier.build(0))
