"""Validation and encoding of binary targets."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import column_or_1d

from fairlib.data.align import check_aligned
from fairlib.errors import InputError


class BinaryClassifier(ClassifierMixin):
    """A classifier of two classes."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def encode_binary_labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the two sorted classes of ``y``, and each row's label as 0 or 1."""
    if y is None:
        raise InputError("Fitting requires y to be passed, but the target y is None.")
    labels, classes = pd.factorize(column_or_1d(y, warn=True), sort=True)
    if (labels < 0).any():
        raise InputError(f"y is missing in {np.count_nonzero(labels < 0):,} rows.")
    if len(classes) != 2:
        is_continuous = classes.dtype.kind == "f" and np.any(classes != classes.round())
        description = (
            f"{len(classes):,} continuous values" if is_continuous else f"{len(classes):,}"
        )
        raise InputError(
            "Only binary classification is supported. y must have exactly two classes, but it "
            f"has {'one class' if len(classes) == 1 else description}."
        )
    return classes, labels
