"""`fairlib debias`, against brute force and SciPy."""

from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import kendalltau

import fairlib

DEBIAS_WITHOUT_TARGET = "debias loans.csv --prediction score --sensitive sex --out fair.csv"
DEBIAS = f"{DEBIAS_WITHOUT_TARGET} --target late"


def test_tower_matches_brute_force_neighbours(command, make_loans, tmp_path):
    loans = make_loans(rows=300, debt=np.random.default_rng(1).random(300))
    result = command(DEBIAS, "--target", "late", "--k", "7", "--json").json
    assert result["neighbour_columns"] == ["age", "debt", "height"]
    X = loans[result["neighbour_columns"]]
    nearest = cdist(*[X / X.std()] * 2).argsort(axis=1)[:, :7]
    expected = loans["score"].to_numpy()[nearest].mean(axis=1)
    np.testing.assert_allclose(pd.read_csv("fair.csv")["score_debiased"], expected)
    for column, scores in [("before", loans["score"]), ("after", expected)]:
        tau = kendalltau(scores, loans["sex"] == "male").statistic
        assert result["tau"][0][column] == pytest.approx(tau, abs=1e-4)
        is_error = (scores >= 0.5) != (loans["late"] == "yes")
        assert result["error"][column] == pytest.approx(is_error.mean())
    old, new = ((tmp_path / name).read_text().splitlines() for name in ("loans.csv", "fair.csv"))
    assert [line.rpartition(",")[0] for line in new] == old


def test_parity_removes_dependence(command, make_loans):
    make_loans()
    (tau,) = command(DEBIAS_WITHOUT_TARGET, "--method", "parity", "--json").json["tau"]
    assert tau["attribute"] == "sex: male"
    assert abs(tau["after"]) < 0.01 < 0.15 < tau["before"]


def test_text_lists_neighbour_columns_and_target_is_required(command, make_loans):
    make_loans(rows=200)
    text = command(DEBIAS, "--sensitive", "age").out
    assert "Neighbours are defined by: debt, height." in text
    assert command(DEBIAS_WITHOUT_TARGET).is_input_error("give --target or --no-target")
    assert "Tau with age" in text


def test_numeric_target_gives_mean_absolute_error(command, make_loans):
    loans = make_loans(rows=200)
    error = command(DEBIAS_WITHOUT_TARGET, "--target", "debt", "--json").json["error"]
    assert error["before"] == pytest.approx((loans["score"] - loans["debt"]).abs().mean())


def test_rows_with_missing_values_keep_their_index(command, make_loans):
    make_loans(
        rows=200,
        score=lambda loans: loans["score"].mask(loans.index == 3),
        sex=lambda loans: loans["sex"].mask(loans.index == 5),
    )
    assert command(DEBIAS).status == 0
    assert pd.read_csv("fair.csv")["score_debiased"].isna().to_numpy().nonzero()[0].tolist() == [3]


def test_decisions_become_fractions(command, make_loans):
    loans = make_loans(rows=200, score=lambda loans: np.where(loans["debt"] > 1, "deny", "grant"))
    assert (
        "share of 'grant'"
        in command(DEBIAS_WITHOUT_TARGET, "--no-target", "--positive", "GRANT", "--k", "200").out
    )
    np.testing.assert_allclose(pd.read_csv("fair.csv").iloc[:, -1], (loans["debt"] <= 1).mean())


def test_only_previous_output_is_overwritten(command, make_loans, tmp_path):
    make_loans(rows=200)
    assert [command(DEBIAS, "--k", k).status for k in "57"] == [0, 0]
    assert command(DEBIAS, "--out", "loans.csv").is_input_error("would replace the input")
    assert command(DEBIAS.replace("fair", "b").replace("loans", "fair")).is_input_error(
        "already has"
    )
    (tmp_path / "fair.csv").write_text("mine")
    assert command(DEBIAS).is_input_error("fairlib did not write it")
    assert (tmp_path / "fair.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--k 201", "larger than the 200"),
        ("--prediction id --categorical scor", "Did you mean 'score'"),
        ("--ignore age debt height late", "No column is left"),
        ("--method parity --sensitive age", "--cut"),
        ("--out fair.xls", "cannot be written"),
        ("--out fair.dta", "cannot be written"),
        ("--out .", "is a directory"),
    ],
)
def test_invalid_input_is_rejected(command, make_loans, tmp_path, arguments, cause):
    make_loans(rows=200)
    assert command(DEBIAS, *arguments.split()).is_input_error(cause)
    assert not (tmp_path / "fair.csv").exists()


def test_debias_and_read_use_same_data(make_loans, tmp_path):
    loans = make_loans(rows=300, w=np.arange(300) % 3 + 1).set_index("id")
    roles = {"prediction": "score", "sensitive": "sex", "target": "late", "weights": "w"}
    data = fairlib.read(tmp_path / "loans.csv", **roles).blind()
    result = fairlib.debias(loans, **roles)
    assert result.column.index.equals(loans.index)
    np.testing.assert_array_equal(result.column, fairlib.tower_debias(data.X, data.scores))


def test_weights_equal_repeated_rows(make_loans):
    loans = make_loans(rows=400, w=lambda loans: np.where(loans["debt"] > 1, 4, 1))
    roles = {"prediction": "score", "sensitive": "sex", "target": "late", "method": "parity"}
    weighted = fairlib.debias(loans, weights="w", **roles)
    repeated = fairlib.debias(loans.loc[loans.index.repeat(loans["w"])], **roles)
    assert weighted.error["before"] == pytest.approx(repeated.error["before"])
    pd.testing.assert_frame_equal(weighted.tau, repeated.tau, atol=0.003)
    means = repeated.column.groupby(level=0).mean()
    np.testing.assert_allclose(weighted.column, means, atol=0.02)


def test_missing_value_code_is_not_averaged(command, make_loans):
    make_loans(rows=200, score=lambda loans: loans["score"].mask(loans.index < 5, -999))
    assert command(DEBIAS).is_input_error("--missing -999")
    result = command(DEBIAS, "--missing", "-999", "--json").json
    assert sum(record["rows"] for record in result["left_out"]) == 5
    assert pd.read_csv("fair.csv")["score_debiased"].min() > 0


def test_copy_keeps_permissions_and_reports_lost_content(command, make_loans, tmp_path):
    make_loans(rows=200).to_excel(tmp_path / "loans.xlsx", index=False)
    (tmp_path / "loans.xlsx").chmod(0o600)
    assert "The copy lacks the workbook's" in command(DEBIAS.replace("loans.csv", "loans.xlsx")).out
    assert (tmp_path / "fair.csv").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (MemoryError(), "out of memory"),
        (OSError(28, "No space"), "No space"),
        (KeyError("a\nb"), "Key"),
    ],
)
def test_unexpected_error_gives_one_line_and_status_2(command, monkeypatch, error, cause):
    monkeypatch.setattr("fairlib.remediation.debias.open_table", Mock(side_effect=error))
    assert command(DEBIAS).is_input_error(cause)
