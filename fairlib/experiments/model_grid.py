"""The models of a study: each mitigator with each classifier that it runs with."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from fairlib.errors import InputError
from fairlib.mitigators.registry import resolve_mitigator
from fairlib.mitigators.stages import NONE, InProcessor, Mitigator
from fairlib.models.classifiers import Classifier, resolve_classifier


def build_model_grid(mitigators: Any, classifiers: Any) -> list[tuple[Mitigator, Classifier]]:
    """Return an unmitigated baseline for each classifier, followed by the mitigated models."""
    unique_mitigators = _deduplicate_names(map(resolve_mitigator, as_unique_list(mitigators)))
    given_classifiers = list(map(resolve_classifier, as_unique_list(classifiers)))
    pairs = []
    for mitigator in unique_mitigators.values() or [NONE]:
        wrapped_classifier = mitigator.classifier if isinstance(mitigator, InProcessor) else None
        pairs += [
            (mitigator, classifier)
            for classifier in (
                [resolve_classifier(wrapped_classifier)]
                if wrapped_classifier
                else given_classifiers
            )
        ]
    if not pairs:
        raise InputError("Name at least one classifier.")
    unique_classifiers = _deduplicate_names(classifier for _, classifier in pairs)
    keys = dict.fromkeys(
        (_get_key(mitigator), _get_key(classifier)) for mitigator, classifier in pairs
    )
    by_key = {_get_key(mitigator): mitigator for mitigator, _ in pairs}
    mitigated = [
        (by_key[first], unique_classifiers[second])
        for first, second in keys
        if first != _get_key(NONE)
    ]
    return [*((NONE, classifier) for classifier in unique_classifiers.values()), *mitigated]


def configure_thresholds(
    pairs: list[tuple[Mitigator, Classifier]], threshold: float | str | None
) -> list[tuple[Mitigator, Classifier]]:
    """Let in-processors that need a threshold to fit keep their own if ``threshold`` is "f1"."""
    return [
        (replace(mitigator, selects_threshold=True), classifier)
        if threshold == "f1" and isinstance(mitigator, InProcessor) and mitigator.takes_threshold
        else (mitigator, classifier)
        for mitigator, classifier in pairs
    ]


def as_unique_list(items: Any) -> list[Any]:
    """Return one item or several as a list without duplicates."""
    is_single = isinstance(items, str | Mitigator) or hasattr(items, "fit")
    item_list = [items] if is_single else items
    return list({item if isinstance(item, str) else id(item): item for item in item_list}.values())


def _get_key(item: Mitigator | Classifier) -> tuple[str, object]:
    return item.name, id(item) if item.revision is None else item.revision


def _deduplicate_names[Named: Mitigator | Classifier](
    items: Iterable[Named],
) -> dict[tuple[str, object], Named]:
    """Drop duplicates, and add a numeric suffix to distinct items that share a name."""
    unique = {_get_key(item): item for item in list(items)}
    name_counts: Counter[str] = Counter()
    for key, item in unique.items():
        name_counts[item.name] += 1
        if name_counts[item.name] > 1:
            unique[key] = replace(item, name=f"{item.name}-{name_counts[item.name]}")  # type: ignore[type-var]
    return unique
