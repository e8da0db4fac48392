"""Group membership probabilities from the features, and the score adjustment that uses them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairlib.mitigators.blind.sample import LabelledSample
from fairlib.models.portable import load_booster

_MAX_MODEL_COUNT, _BOOSTING_ROUNDS, _MAX_BIN = 8, 25, 64
_MIN_CLUSTERS_PER_MODEL = 250  # Trees underfit on fewer.
_PARAMETERS = {"eta": 0.4, "max_depth": 4, "min_child_weight": 3, "reg_lambda": 5}
_PARAMETERS |= {"max_bin": _MAX_BIN, "nthread": 1}


@dataclass(frozen=True)
class Membership:
    """An ensemble of boosted trees for P(group) or, with ``by_outcome``, P(group, label).

    Each of ``models`` is XGBoost's JSON, trained on a disjoint subsample. A training row's
    out-of-sample probabilities average all models but one, so they are distributed almost as a new
    row's. Cross-validation and a refit differ enough for a rule to exceed its limit on new rows.
    """

    models: list[str]
    by_outcome: bool

    def predict_proba(self, features: np.ndarray, y_score: np.ndarray) -> np.ndarray:
        """Return a column for each stratum. ``y_score`` is P(y = 1)."""
        boosters = map(load_booster, self.models)
        predictions = [_predict_strata(b, features, y_score, self.by_outcome) for b in boosters]
        return np.mean(predictions, axis=0)


@dataclass(frozen=True, eq=False)
class ScoreAdjustment:
    """A linear function of the membership probabilities, which is subtracted from a score."""

    membership: Membership
    coefficients: np.ndarray
    intercept: float

    def __call__(self, y_score: np.ndarray, encoded: np.ndarray) -> np.ndarray:
        probabilities = self.membership.predict_proba(append_score(encoded, y_score), y_score)
        return self.adjust_scores(y_score, probabilities)

    def adjust_scores(self, y_score: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """Return the adjusted scores of rows with given membership ``probabilities``."""
        # Not a matrix product, whose last bits can depend on the number of rows.
        return y_score - (probabilities * self.coefficients).sum(axis=1) - self.intercept


def append_score(encoded: np.ndarray, y_score: np.ndarray) -> np.ndarray:
    """Append ``y_score`` as a feature, because its model may have used other columns."""
    return np.column_stack([encoded, y_score]).astype(np.float32)


def fit_membership(
    features: np.ndarray, y_score: np.ndarray, sample: LabelledSample, seed: int, by_outcome: bool
) -> tuple[Membership, np.ndarray]:
    """Return the fitted ensemble, and each row's out-of-sample membership probabilities."""
    import xgboost

    group_count = len(sample.group_names)
    multiclass = {"objective": "multi:softprob", "num_class": group_count}
    multiclass |= {"multi_strategy": "multi_output_tree"}
    parameters = _PARAMETERS | (multiclass if group_count > 2 else {"objective": "binary:logistic"})
    # The label is a feature in training, and is marginalised with y_score in prediction.
    inputs = np.column_stack([features, sample.y]) if by_outcome else features

    clusters, cluster_index = np.unique(sample.cluster_ids, return_inverse=True)
    model_count = int(np.clip(len(clusters) // _MIN_CLUSTERS_PER_MODEL, 2, _MAX_MODEL_COUNT))
    permutation = np.random.default_rng([seed or 0, 1]).permutation(len(clusters))
    model_index = permutation[cluster_index] % model_count

    models, probabilities = [], np.zeros((len(features), group_count * (1 + by_outcome)))
    for mask in (model_index == index for index in range(model_count)):
        groups, weights = sample.group_index[mask], sample.sample_weight[mask]
        matrix = xgboost.QuantileDMatrix(
            inputs[mask], groups, weight=weights, max_bin=_MAX_BIN, nthread=1
        )
        booster = xgboost.train(parameters, matrix, _BOOSTING_ROUNDS)
        predictions = _predict_strata(booster, features[~mask], y_score[~mask], by_outcome)
        probabilities[~mask] += predictions / (model_count - 1)
        models.append(booster.save_raw("json").decode())
    return Membership(models, by_outcome), probabilities


def _predict_strata(
    booster: Any, features: np.ndarray, y_score: np.ndarray, by_outcome: bool
) -> np.ndarray:
    def predict_groups(inputs: np.ndarray) -> np.ndarray:
        output = booster.inplace_predict(inputs).astype(float)
        return np.column_stack([1 - output, output]) if output.ndim == 1 else output

    if not by_outcome:
        return predict_groups(features)
    joint_probabilities = [
        predict_groups(np.column_stack([features, np.full(len(features), label)])) * prior[:, None]
        for label, prior in enumerate([1 - y_score, y_score])
    ]
    return np.stack(joint_probabilities, axis=2).reshape(len(features), -1)
