"""What every one of fairlib's estimators promises."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_validate
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import fairlib

ESTIMATORS = [
    fairlib.Reweighing(LogisticRegression()),
    fairlib.Massaging(LogisticRegression()),
    fairlib.AdversarialDebiasing(epochs=30),
    fairlib.AdaptiveParity(LogisticRegression()),
    fairlib.AdaptiveParity(LinearRegression()),
    fairlib.BlindParity(LogisticRegression(), limit=0.2),
    fairlib.FairRidgeClassifier(),
    fairlib.FairRidgeRegressor(),
    fairlib.KomiyamaRegressor(),
    fairlib.ZafarClassifier(unfairness=0.3),
    fairlib.ZafarRegressor(unfairness=0.3),
    fairlib.TowerDebias(LogisticRegression(), sensitive=[2]),
    fairlib.TowerDebias(LinearRegression(), sensitive=[2]),
]


def mark_tensorflow(estimator):
    marks = [pytest.mark.tensorflow] if isinstance(estimator, fairlib.AdversarialDebiasing) else []
    return pytest.param(estimator, marks=marks, id=type(estimator).__name__)


class EstimatorCase:
    """One estimator with data, called with sensitive features wherever it takes them."""

    def __init__(self, estimator, data):
        self.estimator = clone(estimator)
        self.X = data.X[["debt", "age", "group"]].to_numpy()
        self.y, self.groups = data.y.to_numpy(), data.sensitive.to_numpy()

    def get_group_arguments(self, method):
        parameters = inspect.signature(getattr(self.estimator, method)).parameters
        return {"sensitive_features": self.groups} if "sensitive_features" in parameters else {}

    def fit(self, y=None):
        return clone(self.estimator).fit(
            self.X, self.y if y is None else y, **self.get_group_arguments("fit")
        )

    def predict(self, model, method="predict"):
        return getattr(model, method)(self.X, **self.get_group_arguments(method))


@pytest.fixture(params=[*map(mark_tensorflow, ESTIMATORS)])
def case(request, loans):
    return EstimatorCase(request.param, loans)


def test_every_public_estimator_is_covered():
    public = {name for name in fairlib.__all__ if hasattr(getattr(fairlib, name), "fit")}
    assert public == {type(estimator).__name__ for estimator in ESTIMATORS}


def test_declared_prediction_requirements(case):
    model = case.fit()
    if model.needs_group:
        with pytest.raises(fairlib.InputError, match="sensitive_features is required"):
            model.predict(case.X)
    else:
        np.testing.assert_array_equal(model.predict(case.X), case.predict(model))
    if not model.follows_batch:
        separate = model.predict(
            case.X[:7], **{k: v[:7] for k, v in case.get_group_arguments("predict").items()}
        )
        np.testing.assert_allclose(separate, case.predict(model)[:7])
    assert model.infers_group == isinstance(model, fairlib.BlindParity)


def test_misaligned_index_error(case):
    X, y = pd.DataFrame(case.X), pd.Series(case.y)
    arguments = {"y": y, "sample_weight": y + 1.0}
    arguments |= {name: pd.Series(value) for name, value in case.get_group_arguments("fit").items()}
    for name, value in arguments.items():
        with pytest.raises(fairlib.InputError, match=f"X and {name} have the same index"):
            case.estimator.fit(X, **arguments | {name: value[::-1]})
    model = case.estimator.fit(X, **arguments)
    with pytest.raises(fairlib.InputError, match="X and y have the same index"):
        model.score(X, y[::-1], **case.get_group_arguments("score"))


def test_sample_weight_metadata_routing(case):
    weights, method = (
        1 + 4.0 * case.y,
        "predict_proba" if is_classifier(case.estimator) else "predict",
    )
    direct = clone(case.estimator).fit(
        case.X, case.y, sample_weight=weights, **case.get_group_arguments("fit")
    )
    with config_context(enable_metadata_routing=True):
        pipeline = Pipeline([("model", clone(case.estimator).set_fit_request(sample_weight=True))])
        routed = pipeline.fit(
            case.X, case.y, sample_weight=weights, **case.get_group_arguments("fit")
        )[-1]
    np.testing.assert_array_equal(case.predict(routed, method), case.predict(direct, method))
    assert np.abs(case.predict(direct, method) - case.predict(case.fit(), method)).mean() > 0.05


def test_score_exceeds_baseline(case):
    score = case.fit().score(case.X, case.y, **case.get_group_arguments("score"))
    assert score > (max(case.y.mean(), 1 - case.y.mean()) if is_classifier(case.estimator) else 0.1)


def test_predictions_are_reproducible_and_picklable(case):
    model = case.fit()
    first = case.predict(model)
    for other_model in (model, case.fit(), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(case.predict(other_model), first)


def test_clone_is_unfitted(case):
    with pytest.raises(NotFittedError):
        case.predict(clone(case.fit()))


def test_fit_does_not_mutate_inputs(case):
    before = pickle.dumps((case.X, case.y, case.groups)), repr(case.estimator)
    model = case.fit()
    assert (pickle.dumps((case.X, case.y, case.groups)), repr(model)) == before
    assert not hasattr(getattr(model, "estimator", None), "coef_")


def test_cross_validation_in_pipeline(case):
    with config_context(enable_metadata_routing=True):
        pipeline = Pipeline([("scale", StandardScaler()), ("model", case.estimator)])
        scores = cross_validate(
            pipeline,
            case.X,
            case.y,
            cv=2,
            params=case.get_group_arguments("fit"),
            error_score="raise",
        )
    assert (scores["test_score"] > 0.1).all()


def test_inconsistent_length_error(case):
    with pytest.raises(ValueError, match=r"1,?499"):
        case.fit(case.y[1:])


@pytest.mark.parametrize(
    "case", [*map(mark_tensorflow, filter(is_classifier, ESTIMATORS))], indirect=True
)
def test_string_labels_and_probabilities(case):
    words = np.array(["no", "yes"])
    model = case.fit(words[case.y])
    probabilities = case.predict(model, "predict_proba")
    assert list(model.classes_) == ["no", "yes"]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(case.predict(model), words[case.predict(case.fit())])
    np.testing.assert_array_equal(case.predict(model), words[probabilities.argmax(axis=1)])
