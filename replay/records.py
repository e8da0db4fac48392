"""Stored confusion counts, in one CSV file per study and model."""

from __future__ import annotations

import csv
from pathlib import Path

from replay import ROOT

RESULTS_DIRECTORY = ROOT / "results/replay"
COUNT_COLUMNS = [f"{sex}_{kind}" for sex in ("female", "male") for kind in ("tn", "fp", "fn", "tp")]
COLUMNS = ["fold", "trained_on", "mitigator", "tested_on", *COUNT_COLUMNS, "chosen", "libraries"]

Record = dict[str, str]


def read_records(directory: Path, study: str, model: str) -> list[Record]:
    """Return the stored records, or an empty list if the file does not exist.

    Parameters
    ----------
    directory : Path
        Results directory.
    study : str
        "test" or "train".
    model : str
        Classifier name, or "data".
    """
    path = directory / f"{study}-{model}.csv"
    if not path.exists():
        return []
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write_records(directory: Path, study: str, model: str, records: list[Record]) -> None:
    """Replace the file atomically, so that an interrupted run leaves no partial fit.

    Parameters
    ----------
    directory : Path
        Results directory.
    study : str
        "test" or "train".
    model : str
        Classifier name, or "data".
    records : list[Record]
        All rows of the file.
    """
    directory.mkdir(parents=True, exist_ok=True)
    temporary_path = directory / f"{study}-{model}.tmp"
    with temporary_path.open("w", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(records)
    temporary_path.replace(temporary_path.with_suffix(".csv"))
