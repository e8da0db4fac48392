"""Feature selection: ranges, dates, sentinel values, identifiers and leaks."""

import ast
import re

import numpy as np
import pandas as pd
import pytest

from fairlib.data.checks import check_trainable
from fairlib.errors import InputError


@pytest.mark.parametrize(
    "cells",
    [
        ["< 1 year", "1 year", "2 years", "3 years", "10+ years"],
        ["36", "37", "41", "49", "20%-<30%", "Exempt"],
        ["9999", "9999", "9999", "25-34", ">74"],
        ["1", "1", "2", "3 or more"],
        ["100xx", "946xx"],
    ],
)
def test_ranges_are_categories(scored_loans, read_loans, cells):
    data = read_loans(scored_loans.assign(x=np.resize(cells, len(scored_loans))), prediction=None)
    assert set(data.X["x"].cat.categories) == set(cells)


@pytest.mark.parametrize(
    "cells",
    [
        ["2013-08-14 06:03:42", ""],
        ["01/02/2024", "03/04/2024"],
        ["Dec-2015", "Mar-16"],
        [20240131, 20231201],
        pd.to_datetime(["2024-01-31", "2024-03-01"]),
    ],
)
def test_date_columns_are_excluded_with_note(scored_loans, read_loans, cells):
    data = read_loans(scored_loans.assign(x=np.resize(cells, len(scored_loans))))
    assert "x" not in data.X
    assert re.search("as dates.*'x'", data.notes[-1])


def test_kept_date_column_allows_year_9999(scored_loans, read_loans):
    data = read_loans(scored_loans.assign(x=["1970-01-31", "9999-12-31"] * 300), keep="x")
    assert data.X["x"][:2].tolist() == [30, np.datetime64("9999-12-31").astype(int)]


@pytest.mark.parametrize(
    ("name", "codes"),
    [
        *[("risk", [-999]), ("risk", [-1]), ("risk", [9]), ("income", [-999])],
        *[("income", [9999999]), ("age", [998, 999]), ("age", [-1, 999]), ("debt", [365243])],
    ],
)
def test_sentinel_raises_and_advised_option_masks_it(scored_loans, read_loans, name, codes):
    with_sentinels = scored_loans.copy()
    with_sentinels.loc[:11, name] = np.resize(codes, 12)
    with pytest.raises(InputError, match=f"'{name}' runs from .* in 12 of its rows") as error:
        check_trainable(read_loans(with_sentinels))
    advice = ast.literal_eval(re.search("missing=(.*?) if", str(error.value))[1])
    scored_loans[name] = scored_loans[name].mask(scored_loans.index < 12)
    assert (
        read_loans(with_sentinels, missing=advice).fingerprint()
        == read_loans(scored_loans).fingerprint()
    )
    assert len(read_loans(with_sentinels, keep=name)) == len(with_sentinels)


def test_sentinel_in_binned_column_and_in_scores_raises(scored_loans, read_loans):
    with pytest.raises(InputError, match=r"missing=\['age=999'\]"):
        read_loans(scored_loans.replace({"age": {20: 999}}), sensitive="age", cut={"age": [40]})
    with pytest.raises(InputError, match=r"missing=\['risk=0'\]"):
        read_loans(
            scored_loans.assign(
                risk=(850 - 550 * scored_loans["risk"]).round().mask(scored_loans.index < 9, 0)
            )
        )


@pytest.mark.parametrize("seed", range(3))
def test_valid_numbers_are_not_sentinels(scored_loans, read_loans, seed):
    rng, rows = np.random.default_rng(seed), len(scored_loans)
    columns = {
        "steps": rng.integers(-3, 11, rows),
        "percent": rng.integers(0, 100, rows),
        "wealth": rng.lognormal(10, 2.5, rows).round(),
        "gains": rng.choice([0, *range(5000, 5100)], rows, p=[0.9, *[0.001] * 100]),
        "price": rng.choice([9.99, 19.99, 49.99, 99.99], rows),
        "body mass index": rng.normal(25, 4, rows).round(1),
    }
    assert set(columns) <= set(read_loans(scored_loans.assign(**columns), prediction=None).X)


def test_one_error_lists_all_invalid_features_and_audit_skips_them(scored_loans, read_loans):
    exempt = scored_loans[["debt", "income"]].astype(str).mask(scored_loans["age"] < 22, "Exempt")
    rate = exempt["debt"].mask(scored_loans["late"] == 1, "NA")
    scored_loans = scored_loans.assign(
        **exempt, rate=rate, age=scored_loans["age"].replace(30, -999)
    )
    with pytest.raises(InputError) as error:
        read_loans(scored_loans, prediction=None)
    for part in ("'debt'", "'income'", "missing=['Exempt']", "read off 'rate'", "missing=['-999']"):
        assert part in str(error.value)
    data = read_loans(scored_loans)
    assert (len(data), data.X.shape[1]) == (len(scored_loans), 0)
    with pytest.raises(InputError, match=r"missing=\['Exempt'\]"):
        check_trainable(data)


def test_duplicate_column_names(scored_loans, read_loans):
    duplicated = pd.concat([scored_loans, scored_loans[["late", "debt"]]], axis=1)
    assert read_loans(duplicated).fingerprint() == read_loans(scored_loans).fingerprint()
    conflicting = pd.concat([scored_loans, -scored_loans["debt"]], axis=1)
    with pytest.raises(InputError, match=r"'debt \(1\)' differs"):
        read_loans(conflicting, prediction=None)
    assert read_loans(conflicting, ignore="debt (1)").X["debt (2)"].equals(-scored_loans["debt"])
    with pytest.raises(InputError, match=r"name one of 'risk \(1\)', 'risk \(2\)'"):
        read_loans(pd.concat([scored_loans, 1 - scored_loans["risk"]], axis=1))


def test_months_and_indices_are_not_identifiers(scored_loans, read_loans):
    months = pd.date_range("2000-01", periods=100, freq="MS").strftime("%b-%y")
    extended = scored_loans.assign(since=np.resize(months, 600), crime_index=np.arange(600) % 90)
    data = read_loans(extended, prediction=None)
    check_trainable(data)
    assert ("since" in data.X, "crime_index" in data.X) == (False, True)


@pytest.mark.parametrize(
    "mapping",
    [
        {"EU": 1, "APAC": 2, "US": 3},
        {"EU": "euro", "APAC": "yen", "US": "dollar"},
        {"EU": False, "APAC": False, "US": True},
    ],
    ids=["code", "text", "indicator"],
)
def test_group_copy_raises_before_training(scored_loans, read_loans, mapping):
    scored_loans["copy"] = scored_loans["region"].map(mapping).mask(scored_loans.index < 6)
    with pytest.raises(InputError, match="group 'region' can be read off 'copy'"):
        read_loans(scored_loans, prediction=None)
    with pytest.raises(InputError, match="group 'region' can be read off 'copy'"):
        check_trainable(read_loans(scored_loans))
    assert "copy" not in read_loans(scored_loans, prediction=None, ignore="copy").X
    kept = read_loans(scored_loans, prediction=None, keep="copy")
    assert "copy" in kept.X
    assert "leak the group, but are features as requested: 'copy'" in " ".join(kept.notes)
    aware = read_loans(scored_loans, prediction=None, use_sensitive=True)
    assert set(aware.X) - set(aware.blind().X) == {"region", "copy"}


def test_proxy_and_shared_missingness_are_not_group_copies(scored_loans, read_loans):
    scored_loans["proxy"] = np.random.default_rng(1).normal(2.0 * (scored_loans["region"] == "US"))
    scored_loans.loc[:39, ["region", "income"]] = np.nan
    assert {"proxy", "income"} <= set(read_loans(scored_loans, prediction=None).X)
