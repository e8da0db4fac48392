"""The thesis's two Dutch censuses, from a user's own IPUMS International extract."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairlib.data.dataset import Dataset, compute_cell_sizes
from fairlib.data.files.readers import read_table
from fairlib.data.files.table import RawTable
from fairlib.errors import InputError, validate_choice


class CensusVariable(NamedTuple):
    """A census variable's name at IPUMS, and the codes whose rows are dropped."""

    name: str
    dropped: tuple[int, ...] = ()


class Census(NamedTuple):
    """How one year is coded, and the thesis's counts: women then men, other then high-level."""

    variables: dict[str, CensusVariable]
    education_6: int
    thesis_table: int
    thesis_counts: tuple[tuple[int, int], tuple[int, int]]


_CHILD_AGE_CODES = (0, 1, 2, 3, 4)
_VARIABLES = {  # in 2001, in 2011
    "sex": (CensusVariable("SEX"), CensusVariable("SEX")),
    "age_band": (
        CensusVariable("AGE", (*_CHILD_AGE_CODES, 99)),
        CensusVariable("AGE", (*_CHILD_AGE_CODES, 98)),
    ),
    "household_size": (CensusVariable("HHSIZE"), CensusVariable("HHSIZE")),
    "previous_residence": (CensusVariable("RESPREV"), CensusVariable("RES1YR", (8,))),
    "citizenship": (CensusVariable("CITZ", (9,)), CensusVariable("CITIZEN", (8,))),
    "country_of_birth": (CensusVariable("BPL"), CensusVariable("BPLCNTRY", (8,))),
    "education": (CensusVariable("EDUC", (9,)), CensusVariable("EDATTAIN", (8,))),
    "industry": (CensusVariable("IND", (98,)), CensusVariable("IND", (98,))),
    "marital_status": (CensusVariable("MARST", (9,)), CensusVariable("MARST", (8,))),
    "occupation": (CensusVariable("OCC", (98,)), CensusVariable("OCC", (98,))),
    "household_position": (CensusVariable("RELATE", (9,)), CensusVariable("RELATE", (8,))),
    "economic_status": (CensusVariable("CLASSWK", (9,)), CensusVariable("EMPSTAT", (8,))),
}
CENSUSES = {
    "2001": Census(
        {feature: years[0] for feature, years in _VARIABLES.items()},
        education_6=0,
        thesis_table=4,
        thesis_counts=((65_680, 9_857), (52_915, 18_758)),
    ),
    "2011": Census(
        {feature: years[1] for feature, years in _VARIABLES.items()},
        education_6=5,
        thesis_table=5,
        thesis_counts=((120_650, 27_408), (108_339, 37_033)),
    ),
}
_NUMERIC_FEATURES = ["age_band", "household_size", "previous_residence"]
_CATEGORICAL_FEATURES = [
    "citizenship",
    "country_of_birth",
    "education",
    "industry",
    "marital_status",
]
_LABELS = ("other occupation", "high-level occupation")


def read_ipums(path: str | Path | pd.DataFrame, year: int | str) -> Dataset:
    """Prepare the Netherlands' 2001 or 2011 sample as Vegter (2021) did.

    Both years get the same nine features. The dataset's ``notes`` say how many rows were left out,
    and how its counts differ from the thesis's. It has been tested on synthetic extracts only.

    Parameters
    ----------
    path : path or DataFrame
        A CSV extract of numeric codes, compressed or not, with the year's source variables
        (``NL2001A_SEX`` and so on). It may hold both years.
    year : {2001, 2011}
        The census year.

    Examples
    --------
    >>> names = [f"NL2001A_{variable.name}" for variable in CENSUSES["2001"].variables.values()]
    >>> extract = pd.DataFrame(1, range(3), names).assign(
    ...     NL2001A_SEX=[1, 2, 2], NL2001A_AGE=[7, 9, 3], NL2001A_OCC=[2, 5, 99]
    ... )
    >>> read_ipums(extract, 2001).y.tolist()  # the child is left out
    [1, 0]
    """
    year = validate_choice(str(year), CENSUSES, "census year")
    census = CENSUSES[year]
    columns = {feature: f"NL{year}A_{name}" for feature, (name, _) in census.variables.items()}
    table = read_table(path, columns=columns.values())
    codes = _read_codes(table, columns, year)

    dropped = [
        codes[feature].isin(variable.dropped) for feature, variable in census.variables.items()
    ]
    kept = codes[~np.any(dropped, axis=0)].reset_index(drop=True)
    if kept.empty:
        raise InputError(f"Every row of {table.name} is a child's or has an unknown code.")
    kept["education"] = kept["education"].replace(6, census.education_6)
    sex = pd.Categorical.from_codes((kept["sex"] == 1).astype(int), ["female", "male"])
    X = (
        kept[_NUMERIC_FEATURES]
        .astype(float)
        .join(kept[_CATEGORICAL_FEATURES].astype("category"))
        .assign(sex=sex)
    )
    y = kept["occupation"].isin([1, 2]).astype(int).rename("high_level_occupation")

    notes = (
        *table.notes,
        f"Of {len(codes):,} rows for {year}, {len(codes) - len(kept):,} were left out for a young "
        "age or an unknown code.",
        _compare_with_thesis(compute_cell_sizes(y.to_numpy(), sex.codes, 2), census),
    )
    return Dataset(
        f"Dutch census {year}",
        X,
        y,
        X["sex"],
        labels=_LABELS,
        reference="male",
        favourable=1,
        sensitive_columns=("sex",),
        notes=notes,
    )


def _read_codes(table: RawTable, columns: dict[str, str], year: str) -> pd.DataFrame:
    """Return the rows of ``year`` as integer codes, under the keys of ``columns``."""
    if absent := [column for column in columns.values() if not table.has_column(column)]:
        raise InputError(
            f"{table.name} lacks {', '.join(absent)}: the extract needs these source variables of "
            f"the Netherlands' {year} sample, not the harmonised ones."
        )
    file_columns = {feature: table.find_column(column) for feature, column in columns.items()}
    cells = table.cells[list(file_columns.values())].astype("str").fillna("")
    # In an extract of both samples, each year's variables are blank in the other's rows.
    cells = cells[cells.apply(lambda column: ~column.str.strip().isin(["", "NA"])).any(axis=1)]
    if cells.empty:
        raise InputError(f"{table.name} has no rows of the {year} sample.")
    return pd.DataFrame(
        {
            feature: _parse_codes(cells[name], feature == "sex")
            for feature, name in file_columns.items()
        }
    )


def _parse_codes(cells: pd.Series, is_sex: bool) -> pd.Series:
    codes, distinct = pd.factorize(cells)
    numbers = pd.to_numeric(distinct, errors="coerce").to_numpy(float)
    is_valid = np.isin(numbers, (1, 2) if is_sex else range(1000))[codes]
    if not is_valid.all():
        row = cells.index[is_valid.argmin()]
        expected = "1 (male) or 2 (female)" if is_sex else "one of IPUMS's numeric codes"
        raise InputError(f"{cells.name} in row {row} is {cells[row][:40]!r}, not {expected}.")
    return pd.Series(numbers.astype(int)[codes], cells.index)


def _compare_with_thesis(counts: np.ndarray, census: Census) -> str:
    published = np.array(census.thesis_counts)
    table = f"Table {census.thesis_table} of the thesis"
    if (counts == published).all():
        return f"The counts by sex and occupation equal those in {table}."
    differences = "; ".join(
        f"{('women', 'men')[sex]}, {_LABELS[label]}: {counts[sex, label]:,} against "
        f"{published[sex, label]:,}"
        for sex, label in np.argwhere(counts != published)
    )
    return (
        f"The counts differ from {table}, with {counts.sum():,} rows against {published.sum():,} "
        f"({differences}), so results may differ from it too."
    )
