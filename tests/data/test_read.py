"""`fairlib.read` converts a table to a Dataset."""

import inspect
import re
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

import fairlib
from fairlib.cli.main import main
from fairlib.data.schema import ReadOptions
from fairlib.errors import InputError

ROW_COUNT = 400


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    income = rng.normal(50, 10, ROW_COUNT).round(1)
    return pd.DataFrame(
        {
            "Sex": rng.choice(["Female", "Male"], ROW_COUNT, p=[0.6, 0.4]),
            "Age": rng.integers(18, 80, ROW_COUNT),
            "Income": income,
            "Late": np.where(income + rng.normal(0, 10, ROW_COUNT) < 42, "yes", "no"),
        }
    )


def read_frame(frame, **options):
    return fairlib.read(frame, **{"target": "late", "sensitive": "sex", **options})


def test_default_options(frame):
    data = read_frame(frame)
    assert list(data.X) == ["Age", "Income"]
    assert data.y.tolist() == (frame["Late"] == "yes").tolist()
    assert (data.labels, data.favourable) == (("no", "yes"), None)
    assert data.summary()["reference"] == "Female"


def test_formatting_variants_give_equal_fingerprint(frame, tmp_path):
    variant = frame.copy()
    variant.loc[::7, "Sex"] = variant["Sex"].str.upper() + " "
    variant.to_csv(tmp_path / "loans.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    assert read_frame(tmp_path / "loans.csv").fingerprint() == read_frame(frame).fingerprint()


@pytest.mark.parametrize("labels", [(False, True), ("FALSE", "TRUE"), (1, 2), (2.0, 1.0)])
def test_label_types_are_equivalent(frame, labels):
    relabelled = frame.assign(Late=frame["Late"].map(dict(zip(["no", "yes"], labels, strict=True))))
    assert read_frame(relabelled).y.equals(read_frame(frame).y)
    assert read_frame(relabelled, positive=labels[0]).y.equals(1 - read_frame(frame).y)


def test_options_are_case_insensitive(frame):
    data = read_frame(frame, favourable="NO", reference="male", use_sensitive=True, ignore="age")
    assert (data.favourable, data.reference, data.sensitive_columns) == (0, "Male", ("Sex",))
    assert list(data.X) == ["Sex", "Income"]


def test_binned_column_in_intersections(frame):
    data = read_frame(
        frame, sensitive=["sex", "age"], cut={"AGE": [60]}, reference=("male", "Under 60")
    )
    expected = frame["Sex"] + np.where(frame["Age"] < 60, " & under 60", " & 60 and over")
    assert list(data.groups) == expected.tolist()
    assert data.reference == "Male & under 60"
    bands = frame.assign(Age=pd.cut(frame["Age"], [0, 40, 99]))
    assert list(read_frame(bands, sensitive="age").groups) == bands["Age"].astype(str).tolist()


def test_min_group_excludes_small_groups(frame):
    frame.loc[:3, "Sex"] = "Other"
    data = read_frame(frame, min_group=10)
    assert (len(data), list(data.groups.categories)) == (ROW_COUNT - 4, ["Female", "Male"])


def test_identifiers_free_text_and_constants_are_excluded(frame):
    rows = np.arange(ROW_COUNT)
    extended = frame.assign(
        row=rows[::-1], customerId=rows // 2 * 37, remark=[f"called {n} times" for n in rows], k=1
    )
    data = read_frame(extended)
    assert list(data.X) == ["Age", "Income"]
    assert "identifiers or free text: 'row', 'customerId', 'remark'." in " ".join(data.notes)
    assert "row" in read_frame(extended, keep=["row"]).X


def test_kept_dates_become_days_and_rare_levels_are_pooled(frame):
    days = np.arange(ROW_COUNT) % 90
    opened = (pd.Timestamp("1970-01-01") + pd.to_timedelta(days, "D")).strftime("%d/%m/%Y")
    X = read_frame(
        frame.assign(opened=opened, branch=days), categorical=["branch"], keep="opened"
    ).X
    assert X["opened"].tolist() == days.tolist()
    assert (X["branch"].nunique(), X["branch"].isna().sum()) == (51, 0)


@pytest.mark.parametrize(
    "leak",
    [
        lambda late, noise: np.where(late, "chased", "paid"),
        lambda late, noise: late * 10 + noise,
        lambda late, noise: np.where(late, noise, np.nan),
    ],
)
def test_target_leak_raises_unless_kept_or_ignored(frame, leak):
    frame["fee"] = leak(frame["Late"] == "yes", np.random.default_rng(1).random(ROW_COUNT))
    with pytest.raises(InputError, match="read off 'fee' alone"):
        read_frame(frame)
    assert "fee" in read_frame(frame, keep="fee").X
    assert "fee" not in read_frame(frame, ignore="fee").X


def test_scores_determine_positive_label_and_are_not_features(frame):
    data = read_frame(frame, prediction="income")
    assert (data.labels[1], list(data.X)) == ("no", ["Age"])
    assert data.scores.tolist() == frame["Income"].tolist()
    with pytest.raises(InputError, match="High scores in 'Income' go with 'no'"):
        read_frame(frame, prediction="income", positive="yes")


@pytest.mark.parametrize(
    "words", [("NO", "YES"), (0, 1), (False, True), ("approve", "deny"), (2, 1)]
)
def test_decision_spellings_are_equivalent(frame, words):
    risky = frame["Income"] < 45
    frame["decision"] = risky.map({False: words[0], True: words[1]})
    assert read_frame(frame, prediction="decision").scores.tolist() == risky.tolist()
    assert (
        read_frame(frame, prediction="decision", positive="no").scores.tolist() == (~risky).tolist()
    )


def test_later_file_uses_first_schema(frame):
    frame["Home"] = np.where(frame["Age"] % 2, "Rent", "Own")
    first = read_frame(frame)
    later = frame.sort_values("Late").tail(150)  # "yes" is now the commoner label
    upper_case = (
        later.astype(str).apply(lambda column: column.str.upper()).rename(columns=str.upper)
    )
    second = read_frame(upper_case.iloc[:, ::-1].assign(extra=1), like=first)
    assert second.fingerprint() == first.take(later.index).fingerprint()


@pytest.mark.parametrize(
    ("change", "options", "expected_message"),
    [
        ({}, {"target": "lat"}, "Did you mean 'Late'"),
        ({}, {"ignore": ["incme"]}, "Did you mean 'Income'"),
        ({}, {"target": "age"}, "needs two values, but has 6"),
        ({}, {"sensitive": "late"}, "two roles"),
        ({}, {"sensitive": "age"}, "cut={'Age': "),
        ({}, {"positive": "maybe"}, "Unknown positive label 'maybe'"),
        ({}, {"ignore": ["age", "income"]}, "No column is left"),
        ({"Sex": "Male"}, {}, "only the group 'Male'"),
        ({"Sex": None}, {}, r"only the group '\(blank\)'"),
        ({"Sex": [f"p{n}" for n in range(ROW_COUNT)]}, {}, "400 groups, and the limit is 100"),
    ],
)
def test_invalid_input_error_names_cause(frame, change, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_frame(frame.assign(**change), **options)


def test_unknown_option_error_suggests_name(frame):
    with pytest.raises(InputError, match=r"Unknown option 'weight'\. Did you mean 'weights'"):
        read_frame(frame, weight="age")


def test_docstring_documents_every_option():
    documented = set(re.findall(r"(?m)^(\w+) : ", inspect.getdoc(fairlib.read)))
    assert documented == {"source", "like", *asdict(ReadOptions())}


def test_rules_keep_stored_keys(frame):
    rules = read_frame(frame, favourable="no", missing="n.v.").rules
    assert set(rules) - set(asdict(ReadOptions())) == {
        *("labels", "decisions", "score_range", "features", "units", "shown", "levels"),
        *("group_sizes", "group_copies", "identifiers", "repeating"),
    }
    assert (rules["target"], rules["favourable"], rules["missing"]) == ("Late", 0, ["n.v."])
    assert rules["features"] == {"Age": "numbers", "Income": "numbers"}


@pytest.mark.parametrize(
    ("arguments", "expected", "unexpected"),
    [
        ("stress --sensitive age", "--cut Age=", "cut={"),
        ("stress --sensitive sex --time season", "--time needs dates or numbers, and --by", "`"),
        ("monitor --sensitive sex --time season", "--time needs dates or numbers.", "--by"),
    ],
)
def test_command_error_names_only_its_flags(
    frame, tmp_path, capsys, arguments, expected, unexpected
):
    path = tmp_path / "loans.csv"
    frame.assign(season=["spring", "autumn"] * (ROW_COUNT // 2)).to_csv(path, index=False)
    command, *options = arguments.split()
    options += ["--out", str(tmp_path / "report")]
    assert main([command, str(path), "--target", "late", "--prediction", "income", *options]) == 2
    message = capsys.readouterr().err
    assert expected in message
    assert unexpected not in message
    with pytest.raises(InputError, match="`time` needs dates or numbers, and `by` takes"):
        read_frame(path, time="season")
