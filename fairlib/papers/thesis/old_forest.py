"""A random forest with the sample-weight semantics of scikit-learn in 2021."""

from typing import Any, Self

import numpy as np
from sklearn.ensemble import RandomForestClassifier


class UniformBootstrapForest(RandomForestClassifier):
    """A forest that bootstraps uniformly and applies `sample_weight` within each tree.

    From version 1.9, scikit-learn instead samples rows in proportion to their weights.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit unweighted to fix the bootstrap samples and seeds, then refit each tree weighted.

        Parameters
        ----------
        X : Any
            Feature matrix.
        y : Any
            Binary labels.
        sample_weight : Any
            Row weights, or None.
        """
        super().fit(X, y)
        if sample_weight is not None:
            for tree, indices in zip(self.estimators_, self.estimators_samples_, strict=True):
                tree.fit(X, y, sample_weight=np.bincount(indices, minlength=len(y)) * sample_weight)
        return self
