"""scikit-learn's own checks, all of them, over every estimator.

They pass no sensitive features, so each row gets a group that follows from its first feature.
"""

import inspect
from functools import wraps

import numpy as np
import pytest
from scipy.sparse import issparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.estimator_checks import check_estimator

import fairlib

# The checks' tables are tiny, hence the small min_rows and k.
ESTIMATORS = [
    fairlib.Reweighing(LogisticRegression(tol=1e-10)),
    fairlib.Massaging(LogisticRegression(tol=1e-10)),
    fairlib.AdversarialDebiasing(epochs=100, hidden_units=32),
    fairlib.AdaptiveParity(LogisticRegression(tol=1e-10), min_rows=1, cv=None),
    fairlib.AdaptiveParity(Ridge(), min_rows=1, cv=None),
    fairlib.BlindParity(LogisticRegression(), limit=0.5, confidence=0),
    fairlib.FairRidgeClassifier(),
    fairlib.FairRidgeRegressor(),
    fairlib.KomiyamaRegressor(),
    fairlib.ZafarClassifier(unfairness=0.3),
    fairlib.ZafarRegressor(unfairness=0.3),
    fairlib.TowerDebias(LogisticRegression(), sensitive=[0], k=2),
    fairlib.TowerDebias(Ridge(), sensitive=[0], k=2),
]
LINEAR = "FairRidgeClassifier FairRidgeRegressor KomiyamaRegressor ZafarClassifier ZafarRegressor"
WORDING = "It is refused, in other words than the check expects."
# (check, estimators, reason)
EXEMPT = [
    (
        "estimators_empty_data_messages",
        f"{LINEAR} AdversarialDebiasing BlindParity Massaging TowerDebias",
        WORDING,
    ),
    (
        "fit2d_1sample",
        "AdaptiveParity(Ridge) FairRidgeRegressor KomiyamaRegressor ZafarRegressor TowerDebias",
        "One row is refused for being one group, or fewer than k.",
    ),
    ("fit2d_1feature", "TowerDebias", "The only feature is the sensitive one, which is refused."),
    ("complex_data", "TowerDebias", "The only feature is the sensitive one, which is refused."),
    ("n_features_in_after_fitting", "TowerDebias", WORDING),
    ("estimators_nan_inf", "TowerDebias", "New rows need no sensitive value, and may have gaps."),
    ("supervised_y_2d", LINEAR, "A target that is a table of one column needs no warning."),
    (
        "sample_weight_equivalence_on_dense_data",
        "AdversarialDebiasing",
        "Repeated rows make other batches, and more steps.",
    ),
    ("sample_weight_equivalence_on_dense_data", "TowerDebias", "Every row is one neighbour."),
    (
        "sample_weight_equivalence_on_dense_data",
        "BlindParity",
        "Repeated rows would fall in several folds, and narrow the margin for chance.",
    ),
]


def derive_groups(X):
    """Two groups; for all but the oddest tables, a row's group depends on that row alone."""
    table = np.asarray(X.toarray() if issparse(X) else X)
    by_position = np.arange(len(np.atleast_1d(table))) % 2
    try:
        groups = np.nan_to_num(table[:, 0].astype(float) * 1009, posinf=0).astype(int) % 2
    except IndexError, TypeError, ValueError:
        return by_position
    return groups if len(groups) < 8 or np.ptp(groups) else by_position


def inject_groups(method):
    @wraps(method)
    def call(self, X, *arguments, **options):
        return method(self, X, *arguments, **{"sensitive_features": derive_groups(X)} | options)

    return call


def test_every_public_estimator_is_checked():
    public = {name for name in fairlib.__all__ if hasattr(getattr(fairlib, name), "fit")}
    assert public == {type(estimator).__name__ for estimator in ESTIMATORS}


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_only_the_exempt_checks_fail(estimator, monkeypatch):
    estimator_class = type(estimator)
    if estimator_class is fairlib.AdversarialDebiasing:
        pytest.importorskip("tensorflow")
    for name in ("fit", "predict", "predict_proba", "decision_function", "score"):
        if not hasattr(estimator, name):
            continue
        method = inspect.unwrap(getattr(estimator_class, name))
        if "sensitive_features" in inspect.signature(method).parameters:
            monkeypatch.setattr(estimator_class, name, inject_groups(method))
    results = check_estimator(estimator, on_fail=None)
    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    inner = type(getattr(estimator, "estimator", None)).__name__
    estimator_names = {estimator_class.__name__, f"{estimator_class.__name__}({inner})"}
    exempt = {
        f"check_{check}" for check, names, _ in EXEMPT if estimator_names & set(names.split())
    }
    assert len(results) > 50
    assert {check: error for check, error in failed.items() if check not in exempt} == {}
    assert not exempt - set(failed), "an exemption is no longer needed"
