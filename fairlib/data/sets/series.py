"""Five datasets with natural distribution shift over periods or regions, each with two groups.

The features exclude the group, the date, and columns that leak the date or the outcome.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fairlib.data.dataset import Dataset
from fairlib.data.sets.download import RemoteDataset, RemoteFile
from fairlib.data.sets.papers import FAIRML, GITHUB, GSS, HIGH_INCOME


def _prepare_gss(table: pd.DataFrame) -> Dataset:
    table = table.dropna()
    years = table["year"].astype(int).groupby((table["year"] - 1974) // 4)
    first, last = (years.transform(end).astype(str) for end in ("min", "max"))
    return _build_dataset(
        "General Social Survey",
        table[["age", "occrecode", "prestg10", "childs", "wrkstat", "educcat", "maritalcat"]],
        (table["realrinc"] >= HIGH_INCOME).rename("high earner"),
        _build_groups(table["gender"] == "Male", "gender"),
        _order_periods(first.where(first == last, first + "-" + last), "years"),
    )


def _prepare_acs(table: pd.DataFrame, *, by_race: bool) -> Dataset:
    table = table[(table["AGEP"] > 16) & (table["PINCP"] > 100)]
    codes = ["MSP", "INDP_CAT", "HOUSING_TYPE", "OWN_RENT", "DREM", "DPHY", "DEYE", "DEAR"]
    features = table[["AGEP", "EDU", "NOC", "NPF", *codes]]
    by_sex = _build_groups(table["SEX"] == 1, "sex")
    return _build_dataset(
        "American Community Survey",
        features.astype(dict.fromkeys(codes, "category")),
        (table["PINCP"] > 50_000).rename("high earner"),
        _build_groups(table["RAC1P"] == 1, "race") if by_race else by_sex,
        table["PUMA"].str[:2].map(_STATES).astype("category").rename("state"),
        weights=table["PWGTP"].astype(float),
    )


def _prepare_nhanes(table: pd.DataFrame, *, by_race: bool) -> Dataset:
    features = ["demo_age_years", "cc_bmi", "cc_smoke", "bp_sys_mean", "bp_dia_mean", "bp_med_use"]
    features += ["htn_aware", "cc_egfr", "cc_acr", "cc_cvd_any"]
    is_white, is_man = table["demo_race"] == "Non-Hispanic White", table["demo_gender"] == "Men"
    return _build_dataset(
        "NHANES",
        table[features],
        (table["cc_diabetes"] == "Yes").rename("diabetes"),
        _build_groups(is_white, "race") if by_race else _build_groups(is_man, "sex"),
        _order_periods(table["svy_year"], "cycle"),
        weights=table["svy_weight_mec"],
    )


def _prepare_bank(table: pd.DataFrame, *, by_age: bool) -> Dataset:
    month = pd.to_datetime(table["month"].astype(str), format="%b").dt.month
    year = 2008 + (month.diff() < 0).cumsum()  # The rows are in time order, and have no year.
    features = ["job", "education", "default", "housing", "loan", "contact", "day_of_week"]
    features += ["campaign", "previous", "poutcome", "marital" if by_age else "age"]
    by_marriage = _build_groups(table["marital"] != "single", "marital status")
    return _build_dataset(
        "Bank marketing",
        table[features],
        (table["subscribed"] == "yes").rename("subscribed"),
        _build_groups(table["age"] >= 40, "age") if by_age else by_marriage,
        _order_periods(year.astype(str) + "-Q" + ((month + 2) // 3).astype(str), "quarter"),
    )


def _prepare_voting(table: pd.DataFrame, *, by_race: bool) -> Dataset:
    table = table[table["hurachen_turnout"].isin(["YES", "NO"])]
    by_sex = _build_groups(table["SEX"] == "MALE", "sex")
    return _build_dataset(
        "Current Population Survey",
        table[["AGE", "EDUCATION", "STATE"]],
        (table["hurachen_turnout"] == "YES").rename("voted"),
        _build_groups(table["RACE"] == "WHITE", "race") if by_race else by_sex,
        _order_periods(table["YEAR"].astype(int), "election"),
        weights=table["WEIGHT"],
    )


def _build_dataset(
    name: str,
    features: pd.DataFrame,
    y: pd.Series,
    groups: pd.Series,
    periods: pd.Series,
    **extra_fields: pd.Series,
) -> Dataset:
    fields = {"X": features, "y": y.astype(int), "sensitive": groups, "periods": periods}
    fields |= extra_fields
    parts: Any = {key: part.reset_index(drop=True) for key, part in fields.items()}
    return Dataset(name, **parts, reference=groups.cat.categories[0])


def _build_groups(is_reference: pd.Series, name: str) -> pd.Series:
    reference, other = _GROUP_LEVELS[name]
    groups = pd.Categorical(np.where(is_reference, reference, other), [reference, other])
    return pd.Series(groups, name=name)


def _order_periods(names: pd.Series, name: str) -> pd.Series:
    """Order period names lexically, which is chronological because each begins with its year."""
    return names.astype(str).astype("category").cat.as_ordered().rename(name)


_GROUP_LEVELS = {  # The reference group is first.
    **dict.fromkeys(["sex", "gender"], ("men", "women")),
    "race": ("White", "all others"),
    "age": ("40 or over", "under 40"),
    "marital status": ("not single", "single"),
}
_STATES = {
    **{"01": "Alabama", "06": "California", "08": "Colorado", "13": "Georgia", "17": "Illinois"},
    **{"19": "Iowa", "24": "Maryland", "25": "Massachusetts", "26": "Michigan"},
    **{"28": "Mississippi", "29": "Missouri", "30": "Montana", "32": "Nevada", "36": "New York"},
    **{"38": "North Dakota", "40": "Oklahoma", "48": "Texas", "51": "Virginia"},
}
_NIST = (
    f"{GITHUB}/usnistgov/SDNist/76b74a1ed2725f35980b786b8f00764117cd9bdb"
    "/BenchmarkData/ACSDataExcerpts"
)
_EXCERPTS = {
    "national/national2018": "d3f9b74f95d4bd55add179957812c3cd46756be1fd58f565a9ef53522cb4ce3a",
    "national/national2019": "9e039c8e47c9e998d60f66fd50ec620fc2d0703decdc21f3069c9844fbef979b",
    "massachusetts/ma2018": "067b99e8180a6b8149d03fa31b5a29aa6d9ff66a9173e6425915d46a4bb77cad",
    "massachusetts/ma2019": "5489f7d45bccad8ae591dfe9011638def521b3f8641edf169bb45fea2c62fb44",
    "texas/tx2018": "f6a6d7ba4f845b168a6e1d8ee869c11ea156abe4221f2abb1d2bddb50fe7d0fa",
    "texas/tx2019": "0dab7a8b745232c622d7d3bc0b7fdeaf7f8ecdb3a5653a73fd2867f5f116ed96",
}
_ACS = [RemoteFile(f"{_NIST}/{path}.csv", sha256) for path, sha256 in _EXCERPTS.items()]
_NHANES = RemoteFile(
    f"{GITHUB}/jhs-hwg/cardioStatsUSA/4416809deeee127e167c33cb20ee2c7216ef48a6"
    "/data/nhanes_data.rda",
    "8966e9a5e585c4e303bd91a42180c366dedc4fbdd307f2ef90318422aeeb9e2d",
)
_BANK = RemoteFile(
    f"{FAIRML}/bank.rda", "a7bfc5897d7e76eb0d5586906d0e43047d638d2093aea38aad142df370b6db61"
)
_VOTING = RemoteFile(
    f"{GITHUB}/cran/cpsvote/c2f0c52df371960dd9dc92640b9723d59e2a0041/data/cps_allyears_100k.rda",
    "5691853d1e995528937da035c4acb9933f1b1aab67a0bd00c6beacec50c0ff7a",
)

SERIES = {
    "gss": RemoteDataset([GSS], _prepare_gss),
    "acs": RemoteDataset(_ACS, partial(_prepare_acs, by_race=False)),
    "acs-race": RemoteDataset(_ACS, partial(_prepare_acs, by_race=True)),
    "nhanes": RemoteDataset([_NHANES], partial(_prepare_nhanes, by_race=False)),
    "nhanes-race": RemoteDataset([_NHANES], partial(_prepare_nhanes, by_race=True)),
    "bank": RemoteDataset([_BANK], partial(_prepare_bank, by_age=False)),
    "bank-age": RemoteDataset([_BANK], partial(_prepare_bank, by_age=True)),
    "voting": RemoteDataset([_VOTING], partial(_prepare_voting, by_race=False)),
    "voting-race": RemoteDataset([_VOTING], partial(_prepare_voting, by_race=True)),
}
