from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from pandas.testing import assert_frame_equal
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import fairlib
from fairlib.evaluation.confusion_table import extract_counts
from fairlib.experiments import sensitivity as module
from fairlib.experiments.confusion_counts import draw_test_sets
from fairlib.experiments.fit import FitSpec
from fairlib.experiments.sensitivity import Sensitivity
from fairlib.mitigators.registry import MITIGATORS
from fairlib.models.classifiers import build_logistic_regression
from fairlib.models.encoding import make_encoder
from fairlib.papers.thesis.leak import LeakageStudy

QUICK = {"classifiers": ["lr"], "candidates": 0, "folds": 3, "jobs": 1}


def make_study(data, shift="test", **changes):
    return Sensitivity(data, shift, **QUICK | changes)


def get_task_keys(*arguments, **changes):
    return {task.key for task in make_study(*arguments, **changes).plan.tasks}


def test_results_have_row_per_fold_scenario_model_and_group(make_loans):
    results = fairlib.sensitivity(make_loans(groups="abc"), "train", **QUICK)
    first = ["fold", "scenario", "mitigator", "classifier", "group"]
    assert list(results)[:9] == [*first, "spd", "aod", "recall", "accuracy"]
    assert len(results) == len(results.drop_duplicates(first)) == 3 * 10 * 2 * 2
    counts, names = extract_counts(results.query("scenario == 'A' and mitigator == 'none'"))
    assert (counts.sum(), names) == (1500, ["a", "b", "c"])


@pytest.mark.parametrize("name", ["Reweighing", "Massaging"])
@pytest.mark.parametrize(("shift", "scenario"), [("test", "E"), ("train", "A"), ("train", "J")])
def test_fit_matches_public_estimator(loans, name, shift, scenario):
    study = make_study(loans, shift, mitigators=[name.lower()])
    splits, training_set = study.plan.load_shared(), scenario if shift == "train" else "original"
    split, job = splits.get_split(1, training_set), FitSpec(1, training_set, *study.models[0])
    train = loans.take(split.training.rows)
    test_rows = split.test_sets["original"].rows[
        draw_test_sets(splits, job)[scenario if shift == "test" else "original"][1]
    ]
    test = loans.take(test_rows)
    assert not set(test_rows) & set(split.training.rows)
    model = getattr(fairlib, name)(make_pipeline(make_encoder(), build_logistic_regression()))
    model.fit(train.X, split.training.y, sensitive_features=train.sensitive)
    expected = fairlib.fairness_report(
        test.y, model.predict(test.X), sensitive_features=test.sensitive, reference="a", draws=0
    )["value"].droplevel("group")
    row = (
        study.get_results()
        .set_index(["fold", "scenario", "mitigator"])
        .loc[1, scenario, name.lower()]
    )
    assert row[expected.index].to_dict() == pytest.approx(expected.to_dict())


@pytest.mark.parametrize("classifier", ["lr", "rf"])
def test_decisions_ignore_test_labels(make_loans, classifier):
    data, other = make_loans(400), make_loans(400, seed=1)
    options = {"classifiers": [classifier], "candidates": 2, "folds": 2, "cache": False}
    options["mitigators"] = ["massaging", "adaptive"]
    studies = [
        make_study(data, variant, **options) for variant in (other, replace(other, y=1 - other.y))
    ]
    original, flipped = (variant.get_results().query("scenario == 'other'") for variant in studies)
    assert (original["tp"] == flipped["fp"]).all()
    assert (original["reference_fn"] == flipped["reference_tn"]).all()
    assert studies[0].get_fit_table()["threshold"].equals(studies[1].get_fit_table()["threshold"])
    assert (studies[0].get_fit_table()["threshold"] != 0.5).all()


def test_threshold_leak_only_raises_f1(make_loans):
    periods = LeakageStudy(make_loans(600), make_loans(600, seed=1), **QUICK)
    gain = periods.get_leaked_results()["f1"] - periods.get_results()["f1"]
    assert gain.min() >= 0
    assert gain.max() > 0


def test_results_invariant_to_worker_count_and_model_order(loans):
    models = {"classifiers": ["dt", "xgb"], "mitigators": ["massaging", "tower"]}
    options = {"candidates": 2, "cache": False, "folds": 2}
    one = make_study(loans, **models, **options).get_results()
    two = make_study(
        loans, **{key: names[::-1] for key, names in models.items()}, **options, jobs=2
    )
    order = list(one)[:5]
    assert_frame_equal(
        *(results.set_index(order).sort_index() for results in (one, two.get_results()))
    )


@pytest.mark.parametrize("with_networks", [False, pytest.param(True, marks=pytest.mark.tensorflow)])
def test_every_mitigator_runs_with_its_classifier(make_loans, with_networks):
    data = make_loans(600)
    networks = {"adversarial": {"nn"}, "aif360-adversarial": {"nn"}}
    expected = {name: {"lr"} for name in MITIGATORS if name not in networks}
    if with_networks:
        expected |= networks | {"none": {"lr", "nn"}}
    results = make_study(data, mitigators=list(expected), folds=2).get_results()
    assert results.groupby("mitigator")["classifier"].agg(set).to_dict() == expected
    accuracy = results.groupby("mitigator")["accuracy"].mean()
    # Only blind parity removes a 45-point disparity without the group, at a large loss of accuracy.
    assert accuracy.pop("blind-parity") > 0.5
    assert accuracy.min() > 1 - data.y.mean()
    spd = results.query("classifier == 'lr'").groupby("mitigator")["spd"].mean()
    assert spd.idxmax() == "none"


def test_fairlearn_adapter_matches_fairlearn(loans):
    study = make_study(loans, mitigators=["fairlearn-threshold"])
    split = study.plan.load_shared().get_split(0, "original")
    train, test = loans.take(split.training.rows), loans.take(split.test_sets["original"].rows)
    X, X_test = split.matrices
    model = ThresholdOptimizer(
        estimator=build_logistic_regression(), predict_method="predict_proba"
    )
    model.fit(X, train.y, sensitive_features=train.sensitive)
    seed = study.plan.tasks[1].arguments["job"].derive_seed(0)
    y_pred = model.predict(X_test, sensitive_features=test.sensitive, random_state=seed)
    assert study.get_unshifted_results()["accuracy"][1] == pytest.approx(np.mean(y_pred == test.y))


def test_post_processor_reuses_cached_scores(loans, monkeypatch):
    expected = make_study(loans, mitigators=["adaptive"], cache=False).get_results()
    make_study(loans, mitigators=[]).get_results()
    monkeypatch.setattr("fairlib.experiments.fit.fit_and_score", None)
    assert_frame_equal(make_study(loans, mitigators=["adaptive"]).get_results(), expected)


def test_deployed_score_at_threshold_is_positive(loans):
    data = replace(loans, scores=0.7 * loans.y)
    results = make_study(data, classifiers=["deployed"], mitigators=[], threshold=0.7).get_results()
    assert (results["accuracy"] == 1).all()


def test_constant_model_is_flagged(loans):
    assert make_study(loans, threshold=1).get_results()["constant"].all()
    assert not make_study(loans).get_results()["constant"].any()


def test_keys_differ_by_data_and_settings(loans, make_loans):
    variants = [
        get_task_keys(loans),
        get_task_keys(make_loans(seed=1)),
        get_task_keys(loans, "train"),
        get_task_keys(loans, make_loans(seed=1)),
        get_task_keys(loans, make_loans(seed=2)),
        get_task_keys(replace(loans, thesis_shifts=True)),
        get_task_keys(replace(loans, reference="b")),
        *(get_task_keys(loans, **{name: 4}) for name in ("seed", "folds", "candidates")),
        get_task_keys(loans, candidates=4, search="literal"),
        get_task_keys(loans, threshold=0.4),
        get_task_keys(loans, classifiers=[LogisticRegression(alpha=1)]),
        get_task_keys(loans, classifiers=[LogisticRegression(alpha=2)]),
    ]
    assert len(set().union(*variants)) == sum(map(len, variants))
    assert get_task_keys(loans, classifiers=[LogisticRegression(alpha=2)]) == variants[-1]


class OwnTree(DecisionTreeClassifier):
    pass


def test_user_estimator_is_seeded_and_not_cached(loans, cache_directory):
    pipeline = make_pipeline(make_encoder(), OwnTree(max_features=1))
    first, second = (
        make_study(loans, classifiers=[pipeline, OwnTree()]).get_results() for _ in range(2)
    )
    assert_frame_equal(first, second)
    assert set(first["classifier"]) == {"OwnTree", "OwnTree-2"}
    assert not list(cache_directory.rglob("*.npz"))


def test_default_study_loads_stored_results(taiwan, monkeypatch):
    monkeypatch.setattr(module.Sensitivity, "_load_splits", None)
    assert len(fairlib.sensitivity(taiwan)) == 5 * 5 * 2 * 2


def test_cache_false_writes_nothing(loans, cache_directory):
    make_study(loans, cache=False).get_results()
    assert not list(cache_directory.iterdir())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mitigators": ["reweighting"]}, r"Did you mean 'reweighing'\? Choose from: .*massaging"),
        ({"classifiers": ["lr", "svm"]}, "Choose from: lr, rf, dt, xgb"),
        ({"classifiers": [LogisticRegression]}, "estimator object"),
        ({"classifiers": []}, "at least one classifier"),
        ({"classifiers": ["lr", KNeighborsClassifier()]}, "takes no sample weights"),
        ({"classifiers": ["deployed"]}, "column of predictions"),
        ({"shift": "tset"}, "Choose from: test, train"),
        ({"shift": pd.DataFrame()}, "not DataFrame"),
        ({"folds": 1}, "folds must be a whole number of at least 2"),
        ({"folds": 400}, "too few for 400 folds"),
        ({"candidates": -1}, "candidates must be"),
        ({"jobs": 0}, "jobs"),
        ({"search": "quick"}, "Choose from: fast, literal"),
        ({"threshold": "F2"}, "finite number or 'f1'"),
    ],
)
def test_invalid_settings_raise_before_fitting(loans, cache_directory, changes, message):
    with pytest.raises(fairlib.InputError, match=message):
        fairlib.sensitivity(loans, **QUICK | changes)
    assert not list(cache_directory.iterdir())


def test_mismatched_periods_raise(loans, make_loans):
    with pytest.raises(fairlib.InputError, match=r"features differ .*'age'"):
        make_study(loans, replace(loans, X=loans.X.drop(columns="age")))
    with pytest.raises(fairlib.InputError, match=r"Only the second period has the groups \['c'\]"):
        make_study(loans, make_loans(groups="abc"))


def test_second_period_may_reorder_columns_and_lack_group(make_loans):
    data, other = make_loans(groups="abc"), make_loans(groups="ac", seed=1)
    results = make_study(data, other).get_results()
    assert_frame_equal(
        make_study(data, replace(other, X=other.X.iloc[:, ::-1])).get_results(), results
    )
    undefined = results.query("scenario == 'other'").groupby("group")["spd"].mean().isna()
    assert undefined.to_dict() == {"b": True, "c": False}
