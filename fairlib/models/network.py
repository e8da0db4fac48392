"""The thesis's network: one hidden layer, trained with or without an adversary."""

from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted

from fairlib.data.align import check_aligned, validate_sample_weight
from fairlib.errors import import_optional, validate_integer
from fairlib.models.encoding import make_encoder, validate_features
from fairlib.models.labels import BinaryClassifier, encode_binary_labels

_CHUNK_ROW_COUNT = 16_384


class NeuralNetwork(BinaryClassifier, BaseEstimator):
    """`AdversarialDebiasing` without the adversary, and so its baseline.

    TensorFlow trains it. The fitted weights are plain arrays, so it predicts without.
    """

    needs_group = follows_batch = infers_group = False

    def __init__(
        self,
        *,
        hidden_units: int = 200,
        epochs: int = 50,
        batch_size: int = 128,
        random_state: Any = 0,
    ) -> None:
        self.hidden_units = hidden_units
        self.epochs = epochs
        self.batch_size = batch_size
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Encode and standardise the features, and train."""
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        return self._fit(X, y, weights=sample_weight)

    def decision_function(self, X: Any) -> np.ndarray:
        """The log-odds of the second class."""
        check_is_fitted(self)
        features = self.encoder_.transform(validate_features(X))
        hidden, hidden_bias, output, output_bias = self.layers_
        # In steps, as the hidden layer is many times the size of the features.
        parts = np.array_split(features, -(-len(features) // _CHUNK_ROW_COUNT))
        logits = [np.maximum(part @ hidden + hidden_bias, 0) @ output for part in parts]
        return np.concatenate(logits).ravel() + output_bias

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability."""
        probability = expit(self.decision_function(X))
        return np.column_stack([1 - probability, probability])

    def predict(self, X: Any) -> np.ndarray:
        """The more probable class."""
        is_positive = self.decision_function(X) > 0
        return self.classes_[is_positive.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _fit(
        self,
        X: Any,
        y: Any,
        *,
        weights: Any = None,
        groups: np.ndarray | None = None,
        adversary_weight: float = 0.0,
    ) -> Self:
        self.classes_, labels = encode_binary_labels(y)
        check_consistent_length(X, labels, groups)
        weights = validate_sample_weight(weights, len(labels))
        self.encoder_ = make_encoder()
        features = self.encoder_.fit_transform(validate_features(X))
        self.n_features_in_ = self.encoder_.n_features_in_
        self.layers_ = self._train(features, labels, weights, groups, adversary_weight)
        return self

    def _train(self, *data: Any) -> list[np.ndarray]:
        import_optional("tensorflow", "tensorflow")
        from fairlib.models.network_training import train

        sizes: dict[str, Any] = {
            name: validate_integer(getattr(self, name), name, minimum=1)
            for name in ("hidden_units", "epochs", "batch_size")
        }
        return train(*data, seed=check_random_state(self.random_state).randint(2**31), **sizes)
