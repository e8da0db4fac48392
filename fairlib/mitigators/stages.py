"""The three points at which a mitigator can act in a study: before, during or after fitting."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

if TYPE_CHECKING:  # An audit that fits nothing need not wait for scikit-learn.
    from fairlib.models.classifiers import Classifier
    from fairlib.models.training import LabelsAndWeights


@dataclass(frozen=True)
class _Stage:
    """What every mitigator declares.

    Parameters
    ----------
    name : str
        The name in results and cache keys.
    revision : int or str, optional
        Part of every stored fit's key: raise it when the results change. Without one, nothing
        is stored, because a change to the code would go undetected.
    tolerance : float
        The maximum difference in its rates between CPUs, if above its classifier's.
    requires : pairs of (module, extra)
        Optional modules that it needs, each with the extra that installs it.
    needs_group, infers_group : bool
        Whether it takes each person's group when it decides, or works by estimating it.
    follows_batch : bool
        Whether a person's decision depends on who else is decided with them.
    selects_threshold : bool
        Whether it chooses how many to select, whatever the study's threshold.
    blind : bool
        Hide the sensitive columns from the classifier.
    shifts_training : bool
        Whether a stress test refits it on shifted training sets (five of every six fits).
    """

    name: str
    _: KW_ONLY
    revision: int | str | None = None
    tolerance: float = 0.0
    requires: tuple[tuple[str, str], ...] = ()
    needs_group: bool = False
    infers_group: bool = False
    follows_batch: bool = False
    selects_threshold: bool = False
    blind: bool = False
    shifts_training: bool = True

    @property
    def rescores(self) -> bool:
        """Whether it only maps its baseline's scores, and so has no fit of its own."""
        return False


@dataclass(frozen=True)
class PreProcessor(_Stage):
    """Changes the training data, anew in each inner fold.

    Parameters
    ----------
    preprocess : callable, optional
        ``treat(X, y, groups) -> (labels, weights or None)``, on encoded features, 0/1 labels and
        group codes. For weighted rows it also gets ``weights=``, and returns them included.
    weighs : bool
        Whether the classifier must take weights.
    scaled : bool
        Whether ``treat`` sees standardised features.
    before_search : bool
        Preprocess the labels once, so that the search also validates on them.
    """

    preprocess: Callable[..., LabelsAndWeights] | None = None
    _: KW_ONLY
    weighs: bool = False
    scaled: bool = True
    before_search: bool = False


@dataclass(frozen=True)
class InProcessor(_Stage):
    """Trains the model its own way.

    Parameters
    ----------
    wrap : callable
        ``wrap(estimator, seed)`` gives an estimator whose ``fit`` takes ``sensitive_features``.
    classifier : str or Classifier, optional
        The only classifier that it runs with, whatever others a study lists.
    cost_factor : float
        Its cost as a multiple of the plain classifier's.
    is_user_estimator : bool
        Whether it is a user's estimator: it gets the groups' names, not their codes, and decides
        as its own ``predict`` does.
    takes_frame : bool
        Whether it finds the groups among the features' columns, and so gets them unencoded.
    takes_threshold : bool
        Whether it has a parameter ``threshold``, at which alone its fairness may hold.
    """

    wrap: Callable[[Any, int], Any]
    _: KW_ONLY
    classifier: str | Classifier | None = None
    cost_factor: float = 1.0
    is_user_estimator: bool = False
    takes_frame: bool = False
    takes_threshold: bool = False


@dataclass(frozen=True)
class Batch:
    """Scored rows. There are no labels here, so a post-processor cannot see a test set's.

    ``features`` leaves out the sensitive columns, and ``groups`` holds codes.
    """

    scores: np.ndarray
    groups: np.ndarray
    features: pd.DataFrame
    weights: np.ndarray | None = None


@dataclass(frozen=True)
class PostProcessor(_Stage):
    """Turns the unmitigated model's scores into decisions, with no refit.

    Parameters
    ----------
    decide : callable
        ``decide(training, training_labels, batches, threshold, seed)`` gives 0/1 decisions for
        each batch. The unmitigated model decides ``scores > threshold``.
    rescore : callable, optional
        See `from_rescorer`.
    rescore_from_reference : callable, optional
        The same rule fitted on the reference rows only, which is applied to later periods.
    make_reweighted_rescorer : callable, optional
        For a rule that gives parity on the weighted batch that it decides, by construction.
        It takes the arguments of ``rescore``, and returns a function from other weights to the
        result of ``rescore`` with those weights. That is called once for each shift.
    uses_features : bool
        False lets it run on a file whose feature columns have not been validated.
    """

    decide: Callable[[Batch, np.ndarray, Sequence[Batch], float, int], Sequence[np.ndarray]]
    _: KW_ONLY
    rescore: Rescore | None = None
    rescore_from_reference: Rescore | None = None
    make_reweighted_rescorer: (
        Callable[[Batch, Batch, int], Callable[[np.ndarray], np.ndarray]] | None
    ) = None
    uses_features: bool = True
    cost: ClassVar[float] = 0.05

    @property
    def rescores(self) -> bool:
        return self.rescore is not None

    @property
    def by_construction(self) -> bool:
        """Whether it gives parity on any weighted batch that it decides."""
        return self.make_reweighted_rescorer is not None

    @classmethod
    def from_rescorer(cls, name: str, rescore: Rescore, **properties: Any) -> PostProcessor:
        """A rule that needs no labels: ``rescore(known, batch, seed)`` gives the batch's scores."""
        decide = partial(_threshold_rescored, rescore)
        return cls(name, decide, rescore=rescore, follows_batch=True, **properties)


def _threshold_rescored(
    rescore: Rescore, known: Batch, _: Any, batches: Sequence[Batch], threshold: float, seed: int
) -> list[np.ndarray]:
    return [rescore(known, batch, seed) > threshold for batch in batches]


Rescore = Callable[[Batch, Batch, int], np.ndarray]
Mitigator = PreProcessor | InProcessor | PostProcessor

NONE = PreProcessor("none", revision=1)
UNAWARE = PreProcessor("unaware", blind=True, revision=1)
