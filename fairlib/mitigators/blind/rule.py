"""An attribute-blind decision rule on given scores, subject to a limit on a disparity."""

import warnings
from collections.abc import Iterator
from copy import copy
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from fairlib.data.align import check_aligned
from fairlib.data.columns.numbers import widen_floats
from fairlib.errors import InputError, validate_integer
from fairlib.metrics.registry import get_metric
from fairlib.metrics.scores import validate_scores
from fairlib.mitigators.blind.disparities import (
    DisparityEvaluator,
    RuleMetrics,
    check_linear_metric,
)
from fairlib.mitigators.blind.membership import ScoreAdjustment, append_score, fit_membership
from fairlib.mitigators.blind.multipliers import FrontierPoint, MultiplierSolver
from fairlib.mitigators.blind.sample import LabelledSample, validate_sample
from fairlib.mitigators.design import check_predictors
from fairlib.mitigators.fair_linear import BoundWarning
from fairlib.models.encoding import fit_encoder, validate_features
from fairlib.models.scoring import MIN_TIE_COUNT

_GRID_SIZE = 16

_MIGRATED_NAMES = {
    "_curve": "_calibration",
    "cut_": "threshold_",
    "_prices": "_coefficients",
    "_levies": "_intercepts",
    "_figures": "_records",
}


class BlindRule:
    """The method of `BlindParity` for given scores, such as those of a deployed model.

    The scores must be out of sample, and higher for the second class. If any is outside [0, 1],
    they are calibrated by logistic regression, and ``threshold`` or ``selection_rate`` is required.
    The attributes ``frontier_``, ``point_`` and ``limit_met_`` are those of `BlindParity`.

    Parameters
    ----------
    metric : str
        A registered metric that is linear in the selection rate or in the error rates.
    limit : float
        The largest difference, or the lowest ratio, between two groups.
    favourable : label, optional
        The favourable outcome, which "impact_ratio" requires.
    confidence : float
        The one-sided level of the margin for sampling error. 0 gives no margin.
    shift : float or array of shape (n_groups,)
        The change in one group's base rate under which the limit must hold.
    threshold : float, optional
        The lowest positive score, on the scale of the scores.
    selection_rate : float, optional
        The fraction of rows to predict positive, in place of ``threshold``.
    random_state : int
        The seed of the membership model's subsamples.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> group = rng.integers(2, size=4000)
    >>> X = rng.normal(size=(4000, 2)) + np.outer(group, [1, 0])
    >>> scores = 600 + 50 * X.sum(axis=1)
    >>> y = scores + rng.normal(0, 50, 4000) > 620
    >>> rule = BlindRule(limit=0.05, threshold=620).fit(scores, X, y, group)
    >>> rates = pd.Series(rule.decide(scores, X)).groupby(group).mean()
    >>> rule.limit_met_, bool(np.ptp(rates) < 0.05)
    (True, True)
    """

    def __init__(
        self,
        metric: str = "spd",
        limit: float = 0.05,
        *,
        favourable: Any = None,
        confidence: float = 0.95,
        shift: Any = 0.0,
        threshold: float | None = None,
        selection_rate: float | None = None,
        random_state: int = 0,
    ) -> None:
        definition = get_metric(metric)
        check_linear_metric(definition)
        self.metric, self._is_ratio = metric, definition.is_ratio
        self.limit = _validate_fraction(limit, "limit")
        self.confidence = _validate_fraction(confidence, "confidence")
        self.favourable, self.threshold, self.selection_rate = favourable, threshold, selection_rate
        self.shift = [_validate_fraction(size, "shift") for size in np.atleast_1d(shift).tolist()]
        self.random_state = random_state
        if confidence == 1:
            raise InputError(f"confidence must be below 1; got {confidence}.")
        if definition.is_ratio and limit < 0.5:
            raise InputError(f"limit is the lowest ratio for {metric=}, from 0.5 up; got {limit}.")
        if definition.requires_favourable and favourable is None:
            raise InputError(f"{metric=} requires the label of the favourable outcome, favourable.")
        if threshold is not None and not (isinstance(threshold, Real) and np.isfinite(threshold)):
            raise InputError(f"threshold must be a finite number; got {threshold!r}.")
        if selection_rate is not None:
            if threshold is not None:
                raise InputError(f"Give either {threshold=} or {selection_rate=}, not both.")
            if _validate_fraction(selection_rate, "selection_rate") in (0, 1):
                raise InputError(f"{selection_rate=} gives every row the same decision.")

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Load a saved rule, migrating the attribute names of fairlib 0.1.0."""
        vars(self).update({_MIGRATED_NAMES.get(name, name): state[name] for name in state})
        if "_is_ratio" not in state:
            self._is_ratio = get_metric(self.metric).is_ratio

    def fit(
        self, scores: Any, X: Any, y: Any, groups: Any, sample_weight: Any = None, ids: Any = None
    ) -> Self:
        """Compute the frontier, and select its first point that satisfies the limit.

        Parameters
        ----------
        scores : array of shape (n_samples,)
            Out-of-sample scores.
        X : array or DataFrame of shape (n_samples, n_features)
            The features from which group membership is estimated.
        y : array of shape (n_samples,)
            The true labels, of two classes.
        groups : array, Series or DataFrame
            The sensitive features.
        sample_weight : array of shape (n_samples,), optional
            Sampling weights.
        ids : array of shape (n_samples,), optional
            Rows with equal values count as one cluster.
        """
        self.fit_transform(scores, X, y, groups, sample_weight, ids)
        return self

    def fit_transform(
        self, scores: Any, X: Any, y: Any, groups: Any, sample_weight: Any = None, ids: Any = None
    ) -> Iterator[np.ndarray]:
        """Run `fit`, and yield each point's out-of-sample scores for rows of positive weight."""
        check_aligned(scores=scores, X=X, y=y, groups=groups, sample_weight=sample_weight, ids=ids)
        scores, X = _validate_inputs(scores, X)
        self.classes_, sample, mask = validate_sample(len(X), y, groups, sample_weight, ids)
        scores, X, shift = scores[mask], X[mask], np.array(self.shift)
        if len(shift) not in (1, group_count := len(sample.group_names)):
            raise InputError(f"shift needs 1 value or {group_count}, one per group; got {shift}.")
        metric, favourable = get_metric(self.metric), self._encode_favourable()
        evaluator = DisparityEvaluator(sample, metric, favourable, self.confidence, shift)

        self._calibration = _fit_calibration(scores, sample)
        y_score = self._calibrate_scores(scores)
        self.threshold_ = self._compute_threshold(y_score, sample.sample_weight)
        self._encoder = fit_encoder(X, None, scale=False)
        features = append_score(self._encoder.transform(X), y_score)
        membership, probabilities = fit_membership(
            features, y_score, sample, self.random_state, evaluator.by_outcome
        )
        # Duplicate rows get one decision, but their out-of-sample probabilities differ.
        hashes = pd.util.hash_pandas_object(pd.DataFrame(features), index=False)
        _, inverse, counts = np.unique(hashes, return_inverse=True, return_counts=True)
        if (is_tied := counts[inverse] >= MIN_TIE_COUNT).any():
            probabilities[is_tied] = membership.predict_proba(features[is_tied], y_score[is_tied])

        margins = y_score - self.threshold_
        solver = MultiplierSolver(evaluator, margins, probabilities, self.selection_rate)
        points = self._compute_frontier(solver)
        multipliers = np.array([point.multipliers for point in points])
        self._coefficients = evaluator.compute_contributions(multipliers[:, :-1])
        self._membership, self._intercepts = membership, multipliers[:, -1].tolist()
        self._records = [self._build_record(point.metrics) for point in points]
        self.point_ = self._select_point()
        for message in self._iterate_warnings():
            warnings.warn(message, BoundWarning, stacklevel=3)
        adjustments = map(self.get_adjustment, range(len(points)))
        return (adjustment.adjust_scores(y_score, probabilities) for adjustment in adjustments)

    def get_adjustment(self, point: int) -> ScoreAdjustment:
        """Return the score adjustment of the row ``point`` of ``frontier_``."""
        return ScoreAdjustment(self._membership, self._coefficients[point], self._intercepts[point])

    @property
    def frontier_(self) -> pd.DataFrame:
        """A row for each rule, from the unconstrained model to the smallest disparity."""
        return pd.DataFrame(self._records).rename_axis("point")

    @property
    def limit_met_(self) -> bool:
        """Whether the rule is not degenerate, and satisfies the limit with both margins."""
        return self._satisfies_limit(self._records[self.point_], "shifted_bound")

    def at(self, point: int) -> Self:
        """Return a copy that uses the row ``point`` of ``frontier_``."""
        if validate_integer(point, "point", minimum=0) >= len(self._records):
            raise InputError(f"point must be below {len(self._records)}; got {point}.")
        rule = copy(self)
        rule.point_ = point
        return rule

    def transform(self, scores: Any, X: Any) -> np.ndarray:
        """Return the adjusted ``scores`` of the rows ``X``, positive from ``threshold_`` up."""
        check_aligned(scores=scores, X=X)
        scores, X = _validate_inputs(scores, X)
        if self._calibration is None and not _are_probabilities(scores):
            raise InputError("scores were probabilities in fit, but these are outside [0, 1].")
        adjustment = self.get_adjustment(self.point_)
        return adjustment(self._calibrate_scores(scores), self._encoder.transform(X))

    def decide(self, scores: Any, X: Any) -> np.ndarray:
        """Return each row's class, which depends on no other row.

        Parameters
        ----------
        scores : array of shape (n_samples,)
            On the same scale as in `fit`.
        X : array or DataFrame of shape (n_samples, n_features)
            The same features as in `fit`.
        """
        return self.classes_[(self.transform(scores, X) >= self.threshold_).astype(int)]

    def _encode_favourable(self) -> int:
        labels = self.classes_.tolist()
        if self.favourable is not None and self.favourable not in labels:
            raise InputError(f"favourable={self.favourable!r} is not one of the labels, {labels}.")
        return 1 if self.favourable is None else labels.index(self.favourable)

    def _calibrate_scores(self, scores: np.ndarray) -> np.ndarray:
        if self._calibration is None:
            return scores
        intercept, slope = self._calibration
        return expit(intercept + slope * scores)

    def _compute_threshold(self, y_score: np.ndarray, weights: np.ndarray) -> float:
        threshold, rate = self.threshold, self.selection_rate
        if rate is not None:
            return -float(np.quantile(-y_score, rate, weights=weights, method="inverted_cdf"))
        if threshold is None and self._calibration is not None:
            raise InputError("scores are not probabilities: give threshold or selection_rate.")
        if threshold is None:
            return float(np.nextafter(0.5, 1))  # scikit-learn predicts the first class at 0.5
        if self._calibration is None and not 0 <= threshold <= 1:
            raise InputError(f"The scores are probabilities, but {threshold=}.")
        return float(self._calibrate_scores(np.array([threshold]))[0])

    def _compute_frontier(self, solver: MultiplierSolver) -> list[FrontierPoint]:
        """Solve for a grid of limits, and for ``limit`` with and without the shift margin."""
        start, limit = solver.unconstrained, self._convert_ratio(self.limit)
        ends = start.metrics.compute_bound(), start.metrics.sampling_margins.min()
        targets = [(value, False) for value in np.linspace(*ends, _GRID_SIZE)[1:-1]]
        targets += [(limit, False), (0.0, False), *([(limit, True)] if any(self.shift) else [])]
        points = [start]
        for value, with_shift in sorted(targets, key=lambda target: -target[0]):
            if start.metrics.compute_bound(with_shift=with_shift) > value:
                points.append(solver.solve_for_limit(value, points[-1], with_shift))
        distinct = {point.metrics.disparities.tobytes(): point for point in points[::-1]}
        constrained = [point for point in distinct.values() if point is not start]
        return [start, *sorted(constrained, key=lambda point: -point.metrics.compute_bound())]

    def _convert_ratio(self, value: float) -> float:
        """Convert a ratio to its distance from 1, or back. A difference is unchanged."""
        return float(1 - value if self._is_ratio else value)

    def _build_record(self, metrics: RuleMetrics) -> dict[str, float]:
        slack = self._convert_ratio(self.limit) - metrics.disparities - metrics.sampling_margins
        with np.errstate(divide="ignore", invalid="ignore"):
            max_shift = np.fmin.reduce(slack / metrics.shift_slopes, initial=1)
        return {
            "gap": self._convert_ratio(metrics.disparities.max()),
            "bound": self._convert_ratio(metrics.compute_bound()),
            "shifted_bound": self._convert_ratio(metrics.compute_bound(with_shift=True)),
            "shift_borne": float(max_shift) if slack.min() >= 0 else np.nan,
            "accuracy": float(metrics.accuracy),
            "skill": float(metrics.youden_j),
            "selection_rate": float(metrics.selection_rate),
        }

    def _satisfies_limit(self, record: dict[str, float], column: str) -> bool:
        is_within = self._convert_ratio(record[column]) <= self._convert_ratio(self.limit)
        return is_within and self._is_usable(record)

    def _is_usable(self, record: dict[str, float]) -> bool:
        """Whether a rule is not constant, meets ``selection_rate`` and keeps Youden's J above 0."""
        rate, target = record["selection_rate"], self.selection_rate
        tolerance = 0 if target is None else max(0.01, 0.05 * min(target, 1 - target))
        is_on_target = target is None or abs(rate - target) <= tolerance
        is_uninformative = record["skill"] <= 0 < self._records[0]["skill"]
        return is_on_target and not is_uninformative and 1e-9 < rate < 1 - 1e-9

    def _select_point(self) -> int:
        """Return the least constrained feasible point: selecting on accuracy would fit noise."""
        for column in ("shifted_bound", "bound"):
            for point, record in enumerate(self._records):
                if self._satisfies_limit(record, column):
                    return point
        bounds = [self._convert_ratio(record["bound"]) for record in self._records]
        return int(np.where(list(map(self._is_usable, self._records)), bounds, np.inf).argmin())

    def _iterate_warnings(self) -> Iterator[str]:
        start, record = self._records[0], self._records[self.point_]
        infeasible = f"No rule satisfies limit={self.limit} on metric={self.metric!r}"
        if not self._is_usable(record):
            yield (
                "Every rule is constant or uninformative, or misses selection_rate. The model is "
                f"unchanged, and selects {record['selection_rate']:.1%} of the rows."
            )
        elif not self._satisfies_limit(record, "bound"):
            yield (
                f"{infeasible} at confidence={self.confidence}. The nearest is used: its estimate "
                f"is {record['gap']:.4f}, and its confidence bound {record['bound']:.4f}."
            )
        elif not self.limit_met_:
            yield (
                f"{infeasible} under shift={max(self.shift):g}. This one satisfies it under a "
                f"label shift of up to {record['shift_borne']:.3f}."
            )
        if self.point_ and record["skill"] < start["skill"] / 2:
            yield (
                f"limit={self.limit} more than halves Youden's J (TPR - FPR), from "
                f"{start['skill']:.2f} to {record['skill']:.2f}."
            )


def _fit_calibration(scores: np.ndarray, sample: LabelledSample) -> tuple[float, float] | None:
    """Return the intercept and slope of the log-odds, or None if ``scores`` are probabilities."""
    mean, std = scores.mean(), scores.std() or 1.0
    standardised = ((scores - mean) / std)[:, None]
    model = LogisticRegression().fit(standardised, sample.y, sample_weight=sample.sample_weight)
    slope = float(model.coef_[0, 0])
    # The slope of an uninformative score has a standard error of about 2 / sqrt(n_samples).
    if slope < -max(0.2, 10 / np.sqrt(len(scores))):
        raise InputError("scores decrease with the probability of the second class: reverse them.")
    if _are_probabilities(scores):
        return None
    slope = max(slope, 0.01) / std
    return float(model.intercept_[0] - slope * mean), float(slope)


def _are_probabilities(scores: np.ndarray) -> bool:
    return bool(scores.min() >= 0 and scores.max() <= 1)


def _validate_inputs(scores: Any, X: Any) -> tuple[np.ndarray, pd.DataFrame]:
    values, X = validate_scores(scores), check_predictors(validate_features(X))
    if len(values) != len(X):
        raise InputError(f"scores has {len(values):,} rows, but X has {len(X):,}.")
    if (original := np.asarray(scores)).dtype.kind == "f":
        values = widen_floats(pd.Series(original)).to_numpy()
    return values, X


def _validate_fraction(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must be a number from 0 to 1; got {value!r}.")
    return float(value)
