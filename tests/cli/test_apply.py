"""`fairlib apply` and the file that it reads."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.linear_model import LogisticRegression

import fairlib
from fairlib.errors import InputError
from fairlib.remediation.saved_model import SavedModel
from tests.data.format_writers import WRITERS

FORMAT_1 = Path(__file__).with_name("model-format-1")
EXPECTED = pd.read_csv(FORMAT_1 / "expected.csv", index_col="model")


@pytest.mark.parametrize("name", EXPECTED.index.unique())
def test_format_1_model_gives_released_decisions(name):
    actual = fairlib.apply(FORMAT_1 / f"{name}.skops", FORMAT_1 / "batch.csv").columns
    assert actual["decision"].tolist() == EXPECTED.loc[name, "decision"].tolist()
    np.testing.assert_allclose(actual["score"], EXPECTED.loc[name, "score"], atol=1e-6)


def make_applicants(row_count, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": rng.lognormal(10.8, 0.6, row_count).round() * (rng.random(row_count) > 0.03),
            "ratio": np.where(
                rng.random(row_count) < 0.1, np.nan, rng.integers(1, 9, row_count) / 10
            ),
            "balance": np.where(
                rng.random(row_count) < 0.03, 99_999, rng.integers(0, 500, row_count)
            ),
            "owner": rng.random(row_count) < 0.5,
            "insured": rng.integers(0, 2, row_count),
            "zip": rng.choice(["01001", "01002", "20003"], row_count),
            "term": rng.choice(["12 months", "36 months", "60 months"], row_count),
            "region": rng.choice(["north", "south", "süd-ost", None], row_count),
            "opened": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(0, 900, row_count), "D"),
        }
    )


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Boosted trees that use every feature, trained on a CSV file with day-first dates."""
    X = make_applicants(2000, seed=0)
    terms = [X["income"] > 50_000, X["ratio"] > 0.35, X["balance"] > 250, X["owner"], X["insured"]]
    terms += [X["zip"] == "01002", X["term"] == "60 months", X["region"] == "süd-ost"]
    terms += [X["opened"] > "2021-03-01"]
    rng = np.random.default_rng(1)
    y = 2 * np.sum(terms, axis=0) + rng.logistic(size=len(X)) > 8.5
    path = tmp_path_factory.mktemp("model") / "train.csv"
    X.assign(y=y, sex=rng.choice(["f", "m"], len(X))).to_csv(
        path, index=False, date_format="%d/%m/%Y"
    )
    options = {"categorical": "zip", "keep": ["opened", "balance"], "limit": 0.3, "shift": 0}
    result = fairlib.improve(
        path, target="y", sensitive="sex", classifier="xgb", mitigators=[], **options
    )
    result.model.save(path.with_name("model.skops"))
    return SavedModel.load(path.with_name("model.skops"))


@pytest.fixture(params=["current", "0.1.0"])
def any_model(request, model):
    """The model, with and without the keys that fairlib 0.1.0 did not save."""
    if request.param == "current":
        return model
    return replace(
        model, reading={key: model.reading[key] for key in ("features", "missing", "shown")}
    )


@pytest.mark.parametrize("file_name", WRITERS)
def test_round_trip_gives_same_scores(model, tmp_path, file_name):
    for seed in (2, 3):
        batch = make_applicants(100, seed)
        expected = fairlib.apply(model, batch).columns
        if seed % 2:
            types = {"ratio": "float32", "insured": bool, "zip": int, "region": "category"}
            batch = batch.astype(types).iloc[:, ::-1]
        WRITERS[file_name](batch, tmp_path / file_name)
        actual = fairlib.apply(model, tmp_path / file_name).columns
        assert actual.to_dict("list") == expected.to_dict("list")


def test_every_feature_affects_scores(model):
    batch = make_applicants(100, seed=2)
    scores = fairlib.apply(model, batch).columns["score"]
    for name in batch:
        shuffled = batch.assign(**{name: batch[name].to_numpy()[::-1]})
        assert not fairlib.apply(model, shuffled).columns["score"].equals(scores), name


@pytest.mark.parametrize(
    ("name", "transform"),
    [
        ("income", lambda column: column / 1000),
        ("income", lambda column: column * 100),
        ("income", lambda column: column.mask(column.index < 5, -999_999)),
        ("income", lambda column: column * np.nan),
        ("region", lambda column: column.str[0]),
        ("owner", lambda column: column.map({True: "own", False: "rent"})),
        ("owner", lambda column: 1 + (column & (column.index < 50))),
        ("term", lambda column: column.str[:2].astype(int) // 12),
        ("opened", lambda column: column + pd.Timedelta(days=3650)),
    ],
)
def test_drifted_feature_is_refused_unless_allowed(any_model, name, transform):
    batch = make_applicants(100, seed=2)
    batch[name] = transform(batch[name])
    with pytest.raises(InputError, match=f"'{name}'.*allow_drift=True"):
        fairlib.apply(any_model, batch)
    allowed = fairlib.apply(any_model, batch, allow_drift=True)
    assert allowed.columns["score"].notna().all()
    assert f"Scored despite drift: '{name}'" in " ".join(allowed.notes)


def test_batches_like_training_data_are_scored(any_model):
    for seed, row_count in enumerate([1, 2, 2, 3, 5, 10, 30, 100]):
        assert len(fairlib.apply(any_model, make_applicants(row_count, seed)).columns) == row_count
    training = make_applicants(2000, seed=0)
    assert (
        not fairlib.apply(any_model, training)
        .flags.drop(columns=["income", "balance"])
        .any(axis=None)
    )


def test_changed_unit_is_refused_even_within_range(model):
    with pytest.raises(InputError, match="'term' has the unit 'week', but 'month'"):
        fairlib.apply(model, make_applicants(1, seed=2).assign(term="36 weeks"))


def test_single_row_is_scored_and_flagged(command, model):
    model.save("model.skops")
    make_applicants(1, seed=2).assign(income=9e6, region="west").to_csv("row.csv", index=False)
    record = command("apply model.skops row.csv --out out.csv --json").json
    assert record["flagged_rows"] == {"income": [2], "region": [2]}
    assert "'income' is outside the training range" in " ".join(record["notes"])


def test_assumed_date_order_is_stated(model):
    batch = make_applicants(20, seed=2).assign(opened="03/04/2021")
    assert "day first" in " ".join(fairlib.apply(model, batch).notes)
    month_first = fairlib.apply(model, batch, dates="mdy").columns
    assert month_first.equals(fairlib.apply(model, batch.assign(opened="2021-03-04")).columns)


@pytest.mark.parametrize("cell", ["Exempt", "1.200,5", "inf", "-999999"])
def test_refusal_advises_only_options_of_apply(command, model, cell):
    model.save("model.skops")
    batch = make_applicants(50, seed=2).astype({"income": "str"})
    batch.loc[3, "income"] = cell
    batch.to_csv("batch.csv", index=False)
    outcome = command("apply model.skops batch.csv --out out.csv")
    assert outcome.is_input_error("'income'")
    assert set(re.findall(r"--[a-z-]+", outcome.err)) <= {"--missing", "--decimal", "--allow-drift"}


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("rule.cut", np.nan, "rule.cut is invalid"),
        ("rule.cut", "0.5", "rule.cut is invalid"),
        ("rule.classifier.layers", [np.full((15, 1), np.inf)], "rule.classifier is invalid"),
        ("rule.encoding.scale", np.ones(1), "a positive scale for each column"),
        ("reading.features.zip", "numbers", "disagree"),
        ("about.extra", LogisticRegression(), "LogisticRegression"),
        ("about.limit", None, "about.limit is invalid"),
        ("labels", ["yes"], "two different names"),
        ("format", 0, "format is invalid"),
    ],
)
def test_invalid_model_is_refused(command, key, value, cause):
    node = content = skops.io.load(FORMAT_1 / "lr-plain.skops")
    *parents, leaf = key.split(".")
    for parent in parents:
        node = node[parent]
    node[leaf] = value
    skops.io.dump(content, "model.skops")
    assert command("apply model.skops --out out.csv", str(FORMAT_1 / "batch.csv")).is_input_error(
        cause
    )


@pytest.mark.parametrize("name", ["xgb-blind-parity", "zafar"])
def test_saving_preserves_format_1_keys(tmp_path, name):
    SavedModel.load(FORMAT_1 / f"{name}.skops").save(tmp_path / "model.skops")
    np.testing.assert_equal(
        skops.io.load(tmp_path / "model.skops"), skops.io.load(FORMAT_1 / f"{name}.skops")
    )
