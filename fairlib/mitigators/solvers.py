"""Losses of the fair linear models, and the search for the least constrained feasible fit.

A design matrix is a column of ones followed by standardised columns. A loss is a weighted mean
over rows, with weights that sum to one.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.optimize import brentq, nnls
from scipy.special import expit

from fairlib.errors import RunError

# On standardised columns, a smaller variance is rounding error. As a ridge penalty it does not
# affect predictions, but keeps the optimum finite and unique under separation or collinearity.
EPSILON = 1e-10
BOUND_TOLERANCE = 1.5e-8  # fairml treats a smaller bound as zero.
MAX_NEWTON_STEPS = 200
NEWTON_TOLERANCE = 1e-13


@dataclass(frozen=True)
class CovarianceConstraint:
    """The constraint ``|matrix @ coefficients| <= bound``, which leaves the intercept free."""

    matrix: np.ndarray
    bound: float

    def shrink_slopes(self, coefficients: np.ndarray) -> np.ndarray:
        """Return a feasible point, by scaling the slopes down as far as necessary."""
        largest = np.abs(self.matrix @ coefficients).max()
        factor = self.bound / largest if largest > self.bound else 1.0
        return np.r_[coefficients[0], factor * coefficients[1:]]

    def project_point(self, point: np.ndarray, factor: np.ndarray) -> np.ndarray:
        """Return the feasible point nearest to ``point`` in the norm ``|factor @ difference|``."""
        rows = np.vstack([self.matrix, -self.matrix])
        violation = rows @ point - self.bound
        if violation.max() <= 0:
            return point
        # Lawson and Hanson's least distance programming, scaled to a solution of norm at most 1.
        scale = np.linalg.norm(factor @ point)
        system = np.vstack([-solve_triangular(factor, rows.T, trans="T"), violation / scale])
        system /= np.linalg.norm(system, axis=0).clip(np.finfo(float).tiny)
        target = np.r_[np.zeros(len(point)), 1.0]
        residual = system @ nnls(system, target, maxiter=30 * len(rows))[0] - target
        return point - solve_triangular(factor, scale * residual[:-1] / residual[-1])


class SquaredLoss:
    """Half the mean squared error, computed from the moments of the design matrix."""

    def __init__(self, design: np.ndarray, y: np.ndarray, weights: np.ndarray) -> None:
        self.gram = (design.T * weights) @ design
        self.moments = design.T @ (weights * y)
        self.mean_square = weights @ y**2

    def __call__(self, coefficients: np.ndarray) -> float:
        quadratic_term = coefficients @ self.gram @ coefficients
        return float((self.mean_square + quadratic_term) / 2 - coefficients @ self.moments)

    def select_columns(self, columns: np.ndarray) -> SquaredLoss:
        """Return the loss of the submodel on ``columns`` of the design matrix."""
        loss = copy(self)
        loss.gram, loss.moments = self.gram[np.ix_(columns, columns)], self.moments[columns]
        return loss

    def minimise(
        self, *, penalty: np.ndarray | float = 0.0, constraint: CovarianceConstraint | None = None
    ) -> np.ndarray:
        """Return the optimal coefficients under a ridge ``penalty`` and a ``constraint``."""
        ridge = np.full(len(self.gram), EPSILON) + penalty
        return _minimise_quadratic(self.gram + np.diag(ridge), self.moments, constraint)


class LogisticLoss:
    """Half the mean binomial deviance. Each minimisation is warm-started from the previous one."""

    def __init__(self, design: np.ndarray, y: np.ndarray, weights: np.ndarray) -> None:
        # Census tables repeat most rows: keep each once, with its total weight and mean label.
        hashes = pd.util.hash_pandas_object(pd.DataFrame(design, copy=False), index=False)
        _, first_indices, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        self.design = design[first_indices]
        self.weights = np.bincount(inverse, weights)
        self.y = np.bincount(inverse, weights * y) / self.weights
        self.start = np.zeros(design.shape[1])

    def __call__(self, coefficients: np.ndarray) -> float:
        score = self.design @ coefficients
        softplus = np.maximum(score, 0) + np.log1p(np.exp(-np.abs(score)))
        return float(self.weights @ (softplus - self.y * score))

    def select_columns(self, columns: np.ndarray) -> LogisticLoss:
        """Return the loss of the submodel on ``columns`` of the design matrix."""
        return LogisticLoss(self.design[:, columns], self.y, self.weights)

    def minimise(
        self, *, penalty: np.ndarray | float = 0.0, constraint: CovarianceConstraint | None = None
    ) -> np.ndarray:
        """Return the optimal coefficients, by Newton's method with feasible steps."""
        ridge = np.full(len(self.start), EPSILON) + penalty

        def compute_objective(coefficients: np.ndarray) -> float:
            return self(coefficients) + ridge @ coefficients**2 / 2

        point = self.start if constraint is None else constraint.shrink_slopes(self.start)
        objective = compute_objective(point)
        for _ in range(MAX_NEWTON_STEPS):
            probability = expit(self.design @ point)
            gradient = self.design.T @ (self.weights * (probability - self.y)) + ridge * point
            curvature = probability * (1 - probability)
            weighted = self.design * np.sqrt(self.weights * curvature)[:, None]
            hessian = weighted.T @ weighted + np.diag(ridge)
            step = _minimise_quadratic(hessian, hessian @ point - gradient, constraint) - point
            while step @ hessian @ step > NEWTON_TOLERANCE:
                if (new_objective := compute_objective(point + step)) < objective:
                    break
                step /= 2
            else:
                self.start = point + step
                return self.start
            point, objective = point + step, new_objective
        raise RunError(f"Logistic regression did not converge in {MAX_NEWTON_STEPS} Newton steps.")


Loss = SquaredLoss | LogisticLoss


def _minimise_quadratic(
    hessian: np.ndarray, linear_term: np.ndarray, constraint: CovarianceConstraint | None
) -> np.ndarray:
    factor = cholesky(hessian)
    optimum = cho_solve((factor, False), linear_term)
    return optimum if constraint is None else constraint.project_point(optimum, factor)


def compute_fraction(part: float, total: float) -> float:
    """Return ``part / total`` clipped to [0, 1], or 0 if ``total`` is negligible."""
    return float(np.clip(part / total, 0, 1)) if total > EPSILON else 0.0


def find_largest_slack(
    fit: Callable[[float], np.ndarray], measure: Callable[[np.ndarray], float], bound: float
) -> tuple[float, np.ndarray]:
    """Return the largest slack found with ``measure(fit(slack)) <= bound``, and its coefficients.

    A slack of 1 is unconstrained, and 0, the fallback, is the tightest constraint. ``measure`` may
    be discontinuous and non-monotonic, so the result is always a fit that was itself evaluated.
    """
    trials: dict[float, tuple[float, np.ndarray]] = {}

    def compute_violation(slack: float) -> float:
        if slack not in trials:
            coefficients = fit(slack)
            trials[slack] = measure(coefficients) - bound, coefficients
        return trials[slack][0]

    # Halve first. If that fails, a linear grid looks for a feasible interval that it skipped.
    grid = [*0.5 ** np.arange(30), *np.linspace(1, 0, 100, endpoint=False)]
    feasible_slacks = (slack for slack in grid if compute_violation(slack) <= 0)
    if bound <= BOUND_TOLERANCE or (feasible := next(feasible_slacks, None)) is None:
        return 0.0, fit(0.0)
    if feasible < 1:
        infeasible = min(slack for slack in trials if slack > feasible)
        brentq(compute_violation, feasible, infeasible, xtol=feasible * 1e-7)
    best = max(slack for slack, (violation, _) in trials.items() if violation <= 0)
    return best, trials[best][1]
