"""Check the stored counts against the published values, and the code that runs on any versions."""

import re
import subprocess
import sys

import numpy as np
import pytest

from replay import ROOT, boosting, compare, fit, models, records, sampling


@pytest.fixture(scope="module")
def replayed():
    return [cell for cell in compare.cells() if cell.replayed is not None]


@pytest.fixture(scope="module")
def fold():
    return next(sampling.generate_splits("test")).train


@pytest.mark.parametrize(("model", "cell_count"), [("data", 30), ("lr", 120), ("dt", 120)])
def test_cells_without_massaging_match_published_values(replayed, model, cell_count):
    cells = [cell for cell in replayed if cell.model == model and cell.mitigator != "massaging"]
    assert len(cells) == cell_count
    assert [cell for cell in cells if not cell.equal] == []


def test_unmitigated_xgboost_matches_published_values(replayed):
    cells = [cell for cell in replayed if (cell.model, cell.mitigator) == ("xgb", "none")]
    assert [cell.equal for cell in cells if cell.study == "test"] == [True] * 20


@pytest.mark.parametrize(("model", "study"), [("lr", "test"), ("lr", "train"), ("nn", "test")])
def test_smooth_models_differ_by_at_most_one_in_last_digit(replayed, model, study):
    cells = [cell for cell in replayed if (cell.model, cell.study) == (model, study)]
    assert max(abs(round(1000 * cell.replayed) - round(1000 * cell.printed)) for cell in cells) <= 1


def test_cell_requires_all_five_folds(tmp_path):
    records.write_records(
        tmp_path, "test", "lr", records.read_records(records.RESULTS_DIRECTORY, "test", "lr")[:-5]
    )
    cells = [cell for cell in compare.cells(tmp_path) if cell.replayed is not None]
    assert {cell.mitigator for cell in cells} == {"none", "reweighing"}


@pytest.mark.parametrize("study", ["test", "train"])
def test_drawn_sets_match_stored_counts(study, tmp_path):
    fit.fit_missing(tmp_path, study, "data")
    drawn, stored = (
        [
            [int(row[name]) for name in records.COUNT_COLUMNS]
            for row in records.read_records(directory, study, "data")
        ]
        for directory in (tmp_path, records.RESULTS_DIRECTORY)
    )
    assert drawn == stored
    assert {sum(counts) for counts in drawn} == {4800 if study == "test" else 19200}


def test_interrupted_run_resumes_at_incomplete_fit(tmp_path, monkeypatch):
    fit.fit_missing(tmp_path / "whole", "test", "data")
    original_fit, folds = fit._fit_split, []

    def interrupt_third_fit(model, mitigator, split, variant):
        folds.append(split.fold)
        if len(folds) == 3:
            raise KeyboardInterrupt
        return original_fit(model, mitigator, split, variant)

    monkeypatch.setattr(fit, "_fit_split", interrupt_third_fit)
    with pytest.raises(KeyboardInterrupt):
        fit.fit_missing(tmp_path, "test", "data")
    fit.fit_missing(tmp_path, "test", "data")
    assert folds == [1, 2, 3, 3, 4, 5]
    assert (tmp_path / "test-data.csv").read_text() == (
        tmp_path / "whole/test-data.csv"
    ).read_text()


def test_unpinned_versions_are_rejected(tmp_path):
    with pytest.raises(SystemExit, match="make replay"):
        fit.fit_missing(tmp_path, "test", "dt")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["A", "E"])  # women default more in A, men in E
def test_mitigators_equalize_base_rates(fold, name):
    rows, _ = sampling.draw_set(fold, name)
    men, weights, labels = rows.male == 1, models.compute_weights(rows), models.massage(rows)
    assert np.average(rows.y[men], weights=weights[men]) == pytest.approx(rows.y.mean())
    assert np.average(rows.y[~men], weights=weights[~men]) == pytest.approx(rows.y.mean())
    assert labels[men].mean() == pytest.approx(labels[~men].mean(), abs=0.0005)


def test_today_variant_searches_logistic_regression_on_installed_versions():
    split = next(sampling.generate_splits("test"))
    split = split._replace(train=split.train.select_rows(np.arange(500)))
    predictions, best_params = models.fit_predict("lr", "none", split, "today")
    assert best_params["alpha"] in (0, 100, 5, 1, 0.1, 0.01)
    assert np.mean(predictions[2] == split.tests["C"].y) > 0.78  # the majority class rate


def test_replay_does_not_import_fairlib():
    code = "import sys, replay.fit, replay.__main__; sys.exit('fairlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


def test_xgboost_uses_windows_column_sampling():
    # The C++ standard specifies the 10,000th output of a default-seeded mt19937.
    assert boosting.generate_mt19937(5489, 10000)[-1] == 4123659995
    X = np.random.default_rng(0).normal(size=(500, 26))
    model = boosting.WindowsXGBoost(colsample_bytree=0.3).fit(X, X.sum(axis=1) > 0)
    for tree, seed in zip(
        model.booster_.get_dump()[:10], boosting.generate_mt19937(42, 10), strict=True
    ):
        used = {int(column) for column in re.findall(r"\[f(\d+)", tree)}
        assert used
        assert used <= set(boosting.shuffle_indices(26, seed)[:7])
