"""`fairlib stress`, from a file to the table, the gate and the report."""

import numpy as np
import pandas as pd
import pytest

import fairlib

STRESS = "stress loans.csv --target late --sensitive sex --out out --jobs 1"
FITTED = f"{STRESS} --ignore score --classifier lr --mitigator reweighing"
QUICK = f"{FITTED} --quick --no-report"
DEPLOYED = f"{STRESS} --prediction score --no-report"


def test_csv_files_match_python_tables(command, make_loans):
    make_loans()
    make_loans("later.csv", rows=500, late_men=0.6, seed=1)
    outcome = command(FITTED, "--no-report", "--later", "later.csv", "--json")
    assert outcome.json["best"] == {"mitigator": "reweighing", "classifier": "lr"}
    assert outcome.json["features"] == ["age", "debt", "height"]
    data = fairlib.read("loans.csv", target="late", sensitive="sex", ignore=["score"])
    options = {"classifiers": ["lr"], "mitigators": ["reweighing"], "cache": False}
    audit = fairlib.stress(data, "later.csv", **options)
    results, groups = pd.read_csv("out/results.csv"), pd.read_csv("out/groups.csv")
    pd.testing.assert_frame_equal(results, audit.table(), check_dtype=False)
    np.testing.assert_allclose(groups["spd_high"], audit.groups()["spd_high"])
    metrics = pd.read_csv("out/metrics.csv")
    pd.testing.assert_frame_equal(metrics, audit.metrics(), check_dtype=False)
    assert {"original", "male up", "A"} < set(metrics.query("metric == 'precision'")["scenario"])
    assert results["study"].unique().tolist() == ["test", "train", "periods"]
    assert groups["period"].unique().tolist() == ["now", "later"]

    by_fold = fairlib.sensitivity(data, "train", candidates=0, **options)
    assert list(results) == ["study", *by_fold]
    by_fold = by_fold[by_fold["scenario"].isin(list("ACEFJ"))]
    keys, cells = ["mitigator", "scenario"], ["tp", "fp", "reference_tn"]
    trained = results.query("study == 'train'").groupby(keys)[cells].sum()
    pd.testing.assert_frame_equal(trained, by_fold.groupby(keys)[cells].sum(), check_dtype=False)


@pytest.mark.parametrize("metric", ["spd", "aod"])
def test_zero_confidence_gate_uses_largest_disparity(command, make_loans, metric):
    make_loans()
    line = f"{QUICK} --sensitive age --cut age=50 --metric {metric} --confidence 0 --reference"
    reference = "female & under 50"
    assert command(line, reference).status == 0
    results = pd.read_csv("out/results.csv").query("mitigator == 'reweighing'")
    assert results["group"].nunique() == 3
    limit = results[metric].abs().max()
    assert command(line, reference, "--fail-above", str(limit + 1e-6)).status == 0
    assert command(line, reference, "--fail-above", str(limit - 1e-6)).status == 1


def test_deployed_scores_on_any_scale(command, make_loans):
    loans = make_loans(score=lambda loans: (loans["score"] * 1000).round())
    assert command(DEPLOYED).is_input_error("--threshold")
    result = command(DEPLOYED, "--threshold", "400", "--fail-above", "0.05", "--json")
    baseline, *processed = result.json["models"]
    is_correct = (loans["score"] >= 400) == (loans["late"] == "yes")
    assert baseline["accuracy"] == pytest.approx(is_correct.mean())
    assert [model["mitigator"] for model in processed] == ["adaptive", "tower"]
    assert (result.status, result.json["gate"]["mitigator"]) == (1, "none")


def test_constant_model_is_flagged_and_not_recommended(command, make_loans):
    make_loans(debt=1)
    result = command(QUICK, "--threshold", "0.9", "--json").json
    assert result["best"] is None
    assert "same decision" in result["warnings"][0]


def test_default_mitigators_accept_precision(command, make_loans):
    make_loans()
    line = f"{STRESS} --ignore score --classifier lr --quick --no-report --folds 2 --json"
    record = command(line, "--metric", "precision").json
    assert "precision" in [verdict["metric"] for verdict in record["verdicts"]]
    assert [model["mitigator"] for model in record["models"]] == ["none", "reweighing", "massaging"]


def test_no_cache_creates_no_cache_directory(command, make_loans, tmp_path):
    make_loans()
    assert command(QUICK, "--no-cache").status == 0
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{QUICK} --target age", "needs two values"),
        (f"{QUICK} --folds 400", "too few for 400 folds"),
        (f"{QUICK} --fail-below 0.8", "give --favourable"),
        (f"{QUICK} --fail-below 80 --favourable no", "such as 0.8"),
        (f"{QUICK} --metric impact_ratio --fail-above 0.2", "its gate is --fail-below"),
        (f"{QUICK} --confidence 95", "such as 0.95"),
        (f"{QUICK} --mitigator sklearn.svm:SVC", "name it as a classifier"),
        (f"{QUICK} --mitigator fairlib:ZafarRegressor", "is a regressor"),
        (f"{QUICK} --scheduler nonsense://127.0.0.1:0", "No Dask scheduler answers"),
        (f"{QUICK} --mitigator massaging --fail-above 0.1", "exactly one model"),
        (f"{QUICK} --mitigator reweighting", "Did you mean 'reweighing'"),
        (f"{QUICK} --classifier absent:model", "No module named 'absent'"),
        (f"{QUICK} --classifier sklearn.neighbors:KNeighborsClassifier", "weight"),
        (f"{QUICK} --threshold 50", "must be a probability"),
        (f"{QUICK} --later absent.csv", "no file 'absent.csv'"),
        (f"{DEPLOYED} --classifier lr", "takes no --classifier"),
        (f"{DEPLOYED} --mitigator massaging", "cannot be retrained"),
    ],
)
def test_invalid_input_prints_one_line_and_writes_nothing(
    command, make_loans, tmp_path, line, cause
):
    make_loans()
    assert command(line).is_input_error(cause)
    assert not (tmp_path / "out").exists()


def test_interrupted_run_preserves_previous_outputs(command, make_loans, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    make_loans()
    command(QUICK)
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    monkeypatch.setattr("fairlib.evaluation.tables.build_groups_table", interrupt)
    assert command(FITTED, "--quick", "--seed", "1").status == 130
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before
