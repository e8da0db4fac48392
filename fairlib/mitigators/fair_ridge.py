"""Fair ridge regression (Scutari, Panero and Proissl 2022): fairml's ``frrm`` and ``fgrrm``."""

import numpy as np

from fairlib.errors import validate_choice
from fairlib.mitigators.design import DesignMatrix
from fairlib.mitigators.fair_linear import FairClassifier, FairLinearModel, FairRegressor
from fairlib.mitigators.solvers import Loss, compute_fraction, find_largest_slack

DEFINITIONS = ("sp-komiyama", "eo-komiyama")


class _FairRidge(FairLinearModel):
    def __init__(self, *, unfairness: float = 0.1, definition: str = "sp-komiyama") -> None:
        self.unfairness = unfairness
        self.definition = definition

    def _solve_coefficients(
        self, design: DesignMatrix, loss: Loss, y: np.ndarray, y_scale: float
    ) -> np.ndarray:
        validate_choice(self.definition, DEFINITIONS, "definition")
        is_penalised = np.zeros(design.matrix.shape[1], dtype=bool)
        is_penalised[design.attributes] = True

        def fit_with_slack(slack: float) -> np.ndarray:
            if slack:
                return loss.minimise(penalty=is_penalised * (1 / slack - 1))
            coefficients = np.zeros(len(is_penalised))
            coefficients[~is_penalised] = loss.select_columns(~is_penalised).minimise()
            return coefficients

        slack, coefficients = find_largest_slack(
            fit_with_slack,
            lambda candidate: self._measure_unfairness(design, loss, y, candidate),
            self.unfairness,
        )
        self.penalty_ = float(y_scale * (1 / slack - 1)) if slack else np.inf
        return coefficients

    def _measure_unfairness(
        self, design: DesignMatrix, loss: Loss, y: np.ndarray, coefficients: np.ndarray
    ) -> float:
        if self.definition == "sp-komiyama":
            return self._measure_parity(design, loss, coefficients)
        score = design.matrix @ coefficients
        y_pred = (score > 0).astype(float) if isinstance(self, FairClassifier) else score
        if np.ptp(y_pred) == 0:
            return 0.0
        # The attributes' share of the variation in y_pred that they and y explain together.
        columns = np.column_stack([np.ones(len(y)), design.sensitive, y])
        nested_losses = (
            self._loss_class(columns[:, :stop], y_pred, design.weights) for stop in (1, -1, None)
        )
        null_loss, attribute_loss, full_loss = (model(model.minimise()) for model in nested_losses)
        return compute_fraction(null_loss - attribute_loss, null_loss - full_loss)

    def _measure_parity(self, design: DesignMatrix, loss: Loss, coefficients: np.ndarray) -> float:
        return design.compute_attribute_share(coefficients)


class FairRidgeRegressor(_FairRidge, FairRegressor):
    """Linear regression with a ridge penalty on the sensitive attributes only.

    The predictors are replaced by their residuals on the attributes. The penalty is then raised
    until the bound holds on the training rows. Prediction requires ``sensitive_features``.

    Parameters
    ----------
    unfairness : float, default 0.1
        The bound, from 0 (zero coefficients for the attributes) to 1 (ordinary least squares).
    definition : {"sp-komiyama", "eo-komiyama"}, default "sp-komiyama"
        The bounded quantity: the attributes' share of the predictions' variance (statistical
        parity), or of the variance that they and the target explain together (equal opportunity).

    Attributes
    ----------
    unfairness_ : float
        The bounded quantity on the training rows.
    bound_met_ : bool
        Whether ``unfairness_`` is within the bound.
    penalty_ : float
        The ridge penalty, on fairml's scale.
    intercept_ : float
        The constant term.
    coef_ : ndarray
        The coefficients of the encoded predictors, named by ``encoder_.get_feature_names_out()``.
    sensitive_coef_ : ndarray
        The coefficients of the attributes: one for a numeric attribute, and one for every level
        but the first of a categorical attribute.

    Examples
    --------
    >>> from fairlib import FairRidgeRegressor
    >>> X, y, sex = [[1], [2], [3], [4]], [1.0, 4.0, 3.0, 7.0], ["f", "m", "f", "m"]
    >>> model = FairRidgeRegressor(unfairness=0.1).fit(X, y, sensitive_features=sex)
    >>> round(model.unfairness_, 4)
    0.1
    >>> model.predict(X, sensitive_features=sex).round(2)
    array([2.08, 2.92, 4.58, 5.42])
    """


class FairRidgeClassifier(_FairRidge, FairClassifier):
    """Logistic regression with a ridge penalty on the sensitive attributes only.

    The method and fitted attributes are those of `FairRidgeRegressor`, with deviance in place of
    variance. ``outliers_`` is as for `ZafarClassifier`.

    Parameters
    ----------
    unfairness : float, default 0.1
        The bound, from 0 (zero coefficients for the attributes) to 1 (no constraint).
    definition : {"sp-komiyama", "eo-komiyama"}, default "sp-komiyama"
        As in fairml, "sp-komiyama" depends on the reference level of a categorical attribute and
        on the origin of a numeric one. "eo-komiyama" is measured on predicted classes, so it is a
        step function, is 0 for constant predictions, and can exceed the bound at every penalty.
        In that case ``fit`` sets the attributes' coefficients to zero and warns.

    Examples
    --------
    >>> import fairlib
    >>> data = fairlib.load("taiwan").blind()
    >>> model = fairlib.FairRidgeClassifier(unfairness=0.005)
    >>> model.fit(data.X, data.y, sensitive_features=data.sensitive).bound_met_
    True
    >>> model.predict_proba(data.X, sensitive_features=data.sensitive).shape
    (30000, 2)
    """

    def _measure_parity(self, design: DesignMatrix, loss: Loss, coefficients: np.ndarray) -> float:
        # fairml zeroes the attributes before centring, which shifts the intercept.
        reduced = coefficients.copy()
        reduced[0] -= coefficients[design.attributes] @ (design.s_mean / design.s_scale)
        reduced[design.attributes] = 0
        intercept_only = np.r_[reduced[0], np.zeros(len(reduced) - 1)]
        full_loss = loss(coefficients)
        return compute_fraction(loss(reduced) - full_loss, loss(intercept_only) - full_loss)
