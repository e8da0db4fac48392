"""Regression under covariance constraints (Zafar and others 2019): fairml's ``zlm``, ``zlrm``."""

from math import sqrt

import numpy as np

from fairlib.mitigators.design import DesignMatrix
from fairlib.mitigators.fair_linear import FairClassifier, FairLinearModel, FairRegressor
from fairlib.mitigators.solvers import (
    CovarianceConstraint,
    Loss,
    compute_fraction,
    find_largest_slack,
)


class _Zafar(FairLinearModel):
    needs_group = False

    def _solve_coefficients(
        self, design: DesignMatrix, loss: Loss, y: np.ndarray, y_scale: float
    ) -> np.ndarray:
        # As in fairml, one covariance bound applies to all attributes, each in its own units.
        covariances = ((design.sensitive * design.s_scale).T * design.weights) @ design.matrix
        covariances[:, 0] = 0
        max_covariance = np.abs(covariances @ loss.minimise()).max()
        _, coefficients = find_largest_slack(
            lambda slack: loss.minimise(
                constraint=CovarianceConstraint(covariances, slack * max_covariance)
            ),
            lambda candidate: self._measure_unfairness(design, loss, y, candidate),
            self.unfairness,
        )
        return coefficients

    def _measure_unfairness(
        self, design: DesignMatrix, loss: Loss, y: np.ndarray, coefficients: np.ndarray
    ) -> float:
        score = design.matrix @ coefficients
        max_covariance = np.abs((design.weights * score) @ design.sensitive).max()
        return sqrt(compute_fraction(max_covariance**2, design.compute_variance(score)))


class ZafarRegressor(_Zafar, FairRegressor):
    """Least squares with a bound on the predictions' correlation with each sensitive attribute.

    A common bound on the covariances is tightened until the correlation bound holds on the
    training rows. Prediction ignores ``sensitive_features``, so exclude the attributes from ``X``
    if the model must not use them.

    Parameters
    ----------
    unfairness : float, default 0.1
        The maximum absolute correlation with a numeric attribute, or with the indicator of any
        level but the first. As in fairml, the first of three or more levels has no bound of its
        own. At 0 the result is the best uncorrelated fit, where fairml returns a constant.

    Notes
    -----
    The fitted attributes ``unfairness_``, ``bound_met_``, ``intercept_`` and ``coef_`` are those
    of `FairRidgeRegressor`.

    Examples
    --------
    >>> import numpy as np
    >>> from fairlib import ZafarRegressor
    >>> X, y = [[1, 0], [2, 1], [3, 1], [4, 0]], [1.0, 4.0, 3.0, 7.0]
    >>> model = ZafarRegressor(unfairness=0.1).fit(X, y, sensitive_features=list("fmfm"))
    >>> round(float(np.corrcoef(model.predict(X), [0, 1, 0, 1])[0, 1]), 4)
    0.1
    """


class ZafarClassifier(_Zafar, FairClassifier):
    """Logistic regression with a bound on the log-odds' correlation with each attribute.

    The method is that of `ZafarRegressor`. The bound applies to the log-odds, so the correlation
    of the probabilities can be slightly larger.

    Parameters
    ----------
    unfairness : float, default 0.1
        The maximum absolute correlation, from 0 to 1.

    Attributes
    ----------
    outliers_ : ndarray of bool
        The training rows that the fit and ``unfairness_`` exclude, because their extreme log-odds
        would satisfy the bound on behalf of the other rows. Usually there are none.

    Examples
    --------
    >>> import fairlib
    >>> data = fairlib.load("taiwan").blind()
    >>> model = fairlib.ZafarClassifier(unfairness=0.01)
    >>> round(model.fit(data.X, data.y, sensitive_features=data.sensitive).unfairness_, 4)
    0.01
    """
