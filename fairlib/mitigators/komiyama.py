"""Least squares under statistical parity (Komiyama and others 2018): fairml's ``nclm``."""

from math import sqrt

import numpy as np

from fairlib.mitigators.design import DesignMatrix
from fairlib.mitigators.fair_linear import FairRegressor
from fairlib.mitigators.solvers import EPSILON, Loss


class KomiyamaRegressor(FairRegressor):
    """Least squares in which the sensitive attributes explain a bounded share of the variance.

    The form, the bound and the fitted attributes (except ``penalty_``) are those of
    `FairRidgeRegressor` with ``definition="sp-komiyama"``. The training error is never larger,
    because the predictors' coefficients are rescaled too. The optimum has a closed form, which
    fairml only approximates. Prediction requires ``sensitive_features``.

    Parameters
    ----------
    unfairness : float, default 0.1
        The maximum share of the predictions' variance that the attributes may explain.

    Examples
    --------
    >>> from fairlib import KomiyamaRegressor
    >>> X, y, sex = [[1], [2], [3], [4]], [1.0, 4.0, 3.0, 7.0], ["f", "m", "f", "m"]
    >>> model = KomiyamaRegressor(unfairness=0.1).fit(X, y, sensitive_features=sex)
    >>> model.predict(X, sensitive_features=sex).round(2)
    array([1.55, 2.65, 4.85, 5.95])
    """

    def _solve_coefficients(
        self, design: DesignMatrix, loss: Loss, y: np.ndarray, y_scale: float
    ) -> np.ndarray:
        coefficients, bound = loss.minimise(), self.unfairness
        if design.compute_attribute_share(coefficients) <= bound:
            return coefficients
        attribute_variance, predictor_variance = design.decompose_variance(coefficients)
        if predictor_variance <= EPSILON:  # All variance would be due to the attributes.
            return np.zeros_like(coefficients)
        # The two components are uncorrelated, so each keeps its direction and is only rescaled.
        deviation = sqrt(bound * attribute_variance) + sqrt((1 - bound) * predictor_variance)
        coefficients[design.attributes] *= deviation * sqrt(bound / attribute_variance)
        coefficients[design.predictors] *= deviation * sqrt((1 - bound) / predictor_variance)
        return coefficients
