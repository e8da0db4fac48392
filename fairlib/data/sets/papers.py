"""The downloadable datasets: TowerDebias's five, and two periods of the General Social Survey."""

from functools import partial
from typing import Any

import pandas as pd

from fairlib.data.dataset import Dataset
from fairlib.data.sets.download import RemoteDataset, RemoteFile

COMPAS_DATES = [
    "c_jail_in",
    "c_jail_out",
    "c_offense_date",
    "screening_date",
    "in_custody",
    "out_custody",
]
HIGH_INCOME = 25_000


def _build_dataset(
    name: str, features: pd.DataFrame, y: pd.Series, sensitive: list[str], **options: Any
) -> Dataset:
    """As in both papers, the sensitive columns stay among the features."""
    X = features.drop(columns=y.name, errors="ignore").reset_index(drop=True)
    for column in X.select_dtypes("category"):
        X[column] = X[column].cat.remove_unused_categories()
    y = y.reset_index(drop=True).astype(float if options["labels"] is None else int)
    attributes = X[sensitive[0]] if len(sensitive) == 1 else X[sensitive]
    return Dataset(name, X, y, attributes, sensitive_columns=tuple(sensitive), **options)


def _prepare_svcensus(table: pd.DataFrame) -> Dataset:
    y = table["wageinc"]
    return _build_dataset("svcensus", table, y, ["gender"], labels=None, reference="male")


def _prepare_law(table: pd.DataFrame) -> Dataset:
    note = "The features decile1, decile3 and bar were measured after the LSAT that they predict."
    return _build_dataset(
        "law", table, table["lsat"], ["race1"], labels=None, reference="white", notes=(note,)
    )


def _prepare_compas(table: pd.DataFrame, *, dates: bool) -> Dataset:
    table = table[table["race"].isin(["African-American", "Caucasian", "Hispanic"])]
    leak = (
        "The date columns leak the target: everyone screened after 1 April 2014 is recorded as "
        "having reoffended."
    )
    return _build_dataset(
        "compas" if dates else "compas-no-dates",
        table if dates else table.drop(columns=COMPAS_DATES),
        table["two_year_recid"] == "Yes",
        ["race"],
        labels=("did not reoffend", "reoffended"),
        reference="Caucasian",
        favourable=0,
        notes=(leak if dates else "The six date columns, which leak the target, are left out.",),
    )


def _prepare_churn(table: pd.DataFrame) -> Dataset:
    note = "Known as Iranian Churn, but the rows are bank customers in France, Germany and Spain."
    return _build_dataset(
        "churn",
        table,
        table["Exited"] == "1",
        ["Gender", "Age"],
        labels=("stayed", "left"),
        notes=(note,),
    )


def _prepare_dutch(table: pd.DataFrame) -> Dataset:
    # Stored results identify this dataset by integer levels in numeric order.
    integer_columns = [name for name in table if table[name].cat.categories.str.isdecimal().all()]
    table = table.astype(dict.fromkeys(integer_columns, int)).astype("category")
    sex = table["sex"].map({1: "male", 2: "female"})
    return _build_dataset(
        "dutch",
        table.assign(sex=pd.Categorical(sex, ["female", "male"])),
        table["occupation"] == "2_1",
        ["sex"],
        labels=("other occupation", "high-level occupation"),
        reference="male",
        favourable=1,
    )


def _prepare_gss(table: pd.DataFrame, *, name: str, first: int, last: int) -> Dataset:
    table = table.dropna()
    table = table[table["year"].between(first, last)]
    notes = (
        f"General Social Survey, {first}-{last}: a stand-in for the thesis's Dutch census data.",
        "The income threshold and the periods were chosen after seeing the rates by gender, and "
        "survey weights are not used.",
    )
    return _build_dataset(
        name,
        table.drop(columns=["year", "realrinc", "occ10"]),
        (table["realrinc"] >= HIGH_INCOME).rename("high_earner"),
        ["gender"],
        labels=("lower earner", "high earner"),
        reference="Male",
        favourable=1,
        notes=notes,
    )


GITHUB = "https://raw.githubusercontent.com"
FAIRML = f"{GITHUB}/cran/fairml/f1dac101d2f9f5a47f7a5ce3140a381b75325866/data"
_QEML = f"{GITHUB}/cran/qeML/1faff5f909d956afd0226276083aaefd69dc8e83/data"
_SVCENSUS = RemoteFile(
    f"{_QEML}/svcensus.RData",
    "a735a6fc0e73b75ef0f2ee3771b14b12fad472de96b1b8944c33d8bbc5056267",
)
_LAW = RemoteFile(
    f"{FAIRML}/law.school.admissions.rda",
    "d270972df4787b2da3650f01e9176be53cdbcef2fd3032c8045a2a8d029c4308",
)
_COMPAS = RemoteFile(
    f"{GITHUB}/matloff/dsld/7e9f8759eb74bea3914ad7016c2e0f7da153e282/data/compas1.RData",
    "87ef07c5a7092aa9de40e7ec42dcf343250289d4c5fe638ddb436c848738d8b2",
)
_CHURN = RemoteFile(
    f"{_QEML}/IranianChurn.RData",
    "9fccd5b6db096ec6738c22678e615eefe688fc0a4a097d56c1a21dead77e4fa8",
)
_DUTCH = RemoteFile(
    f"{GITHUB}/tailequy/fairness_dataset/abb5a18b822ba56a221c5311082e192e85000b95"
    "/Dutch_census/dutch_census_2001.arff",
    "0e7e3f32668919c239db820f625815e1ea834c71402cdea595e03ef08c8616ef",
)
GSS = RemoteFile(
    f"{GITHUB}/cran/stevedata/fcfd385cb3430993012695188bf00e6cb2d8e408/data/gss_wages.rda",
    "7d05117125be751aa45d322cc6ec498584c1b09e5f021751908263915d1d106d",
)

DOWNLOADS = {
    "svcensus": RemoteDataset([_SVCENSUS], _prepare_svcensus),
    "law": RemoteDataset([_LAW], _prepare_law),
    "compas": RemoteDataset([_COMPAS], partial(_prepare_compas, dates=True)),
    "compas-no-dates": RemoteDataset([_COMPAS], partial(_prepare_compas, dates=False)),
    "churn": RemoteDataset([_CHURN], _prepare_churn),
    "dutch": RemoteDataset([_DUTCH], _prepare_dutch),
    "gss-early": RemoteDataset(
        [GSS], partial(_prepare_gss, name="gss-early", first=1974, last=1985)
    ),
    "gss-late": RemoteDataset([GSS], partial(_prepare_gss, name="gss-late", first=2008, last=2018)),
}
