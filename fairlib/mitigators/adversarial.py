"""Adversarial debiasing (Zhang, Lemoine and Mitchell 2018), as aif360 defines the model."""

from typing import Any, ClassVar, Self

from fairlib.data.align import check_aligned
from fairlib.data.groups import encode_groups
from fairlib.errors import TENSORFLOW, InputError
from fairlib.mitigators.stages import InProcessor
from fairlib.models.network import NeuralNetwork


class AdversarialDebiasing(NeuralNetwork):
    """A network trained so that an adversary cannot tell the group from its score and the label.

    Features are encoded and standardised inside. Fitting needs the ``tensorflow`` extra;
    predicting does not. Results vary a good deal with the seed.

    Parameters
    ----------
    adversary_weight : float
        The weight of the adversary's loss in the gradient. The default is the thesis's.
    hidden_units : int
        The width of the one hidden layer.
    epochs : int
        Passes over the training rows.
    batch_size : int
        Rows per step.
    random_state : int, RandomState or None
        Seeds the initial weights, the shuffling and the dropout.

    Examples
    --------
    >>> import fairlib, pytest
    >>> _ = pytest.importorskip("tensorflow")
    >>> data = fairlib.load("taiwan").take(slice(1000))
    >>> model = fairlib.AdversarialDebiasing(epochs=2)
    >>> model.fit(data.X, data.y, sensitive_features=data.sensitive).predict(data.X).shape
    (1000,)
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"sensitive_features": True}

    def __init__(
        self,
        *,
        adversary_weight: float = 0.05,
        hidden_units: int = 200,
        epochs: int = 50,
        batch_size: int = 128,
        random_state: Any = 0,
    ) -> None:
        self.hidden_units = hidden_units
        self.epochs = epochs
        self.batch_size = batch_size
        self.random_state = random_state
        self.adversary_weight = adversary_weight

    def fit(  # type: ignore[override]
        self, X: Any, y: Any, *, sensitive_features: Any = None, sample_weight: Any = None
    ) -> Self:
        """Train the binary classifier and its adversary jointly.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,)
            The target.
        sensitive_features : array-like or DataFrame
            Each row's group. Several columns define intersectional groups.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row in both losses.
        """
        if not self.adversary_weight >= 0:
            raise InputError(f"adversary_weight must be at least 0; got {self.adversary_weight!r}.")
        check_aligned(X=X, y=y, sensitive_features=sensitive_features, sample_weight=sample_weight)
        groups = encode_groups(sensitive_features).codes
        return self._fit(
            X, y, weights=sample_weight, groups=groups, adversary_weight=self.adversary_weight
        )


def _add_adversary(network: NeuralNetwork, _seed: int) -> AdversarialDebiasing:
    return AdversarialDebiasing(**network.get_params())


ADVERSARIAL = InProcessor(
    "adversarial",
    _add_adversary,
    classifier="nn",
    cost_factor=1.5,
    revision=1,
    requires=(TENSORFLOW,),
)
