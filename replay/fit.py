"""Compute the missing fits of one study and model."""

from __future__ import annotations

import platform
import time
import warnings
from importlib.metadata import distributions
from pathlib import Path

import numpy as np

from replay import models, records
from replay.sampling import TaiwanSample, TrainingSplit, generate_splits

REQUIREMENTS_PATH = Path(__file__).with_name("requirements.txt")
LIBRARIES = ["numpy", "scipy", "scikit-learn", "xgboost", "aif360", "tensorflow", "tensorflow-cpu"]
MITIGATORS = {"data": ["none"], "nn": ["none", "adversarial"]}


def check_versions(model: str, variant: str) -> str:
    """Return the installed versions; exit if `model` requires pinned versions that are missing.

    Parameters
    ----------
    model : str
        Classifier name, or "data" for the true labels.
    variant : str
        "today", "last-bit", or "" for the main run.
    """
    installed = {
        package.metadata["Name"].replace("_", "-"): package.version for package in distributions()
    }
    versions = [f"{name}=={installed[name]}" for name in LIBRARIES if name in installed]
    is_pinned = model in models.GRIDS and variant != "today"
    if is_pinned and not set(versions) <= set(REQUIREMENTS_PATH.read_text().split()):
        raise SystemExit(
            f"{model} requires the versions in replay/{REQUIREMENTS_PATH.name}: use `make replay`."
        )
    return " ".join([f"python=={platform.python_version()}", *versions])


def count_outcomes(rows: TaiwanSample, y_pred: np.ndarray) -> dict[str, str]:
    """Return the confusion counts of each sex, keyed by column name.

    Parameters
    ----------
    rows : TaiwanSample
        Evaluated rows.
    y_pred : ndarray
        Predicted labels.
    """
    cells = np.bincount(4 * rows.male + 2 * rows.y + y_pred, minlength=8)
    return dict(zip(records.COUNT_COLUMNS, map(str, cells)))


def _fit_split(
    model: str, mitigator: str, split: TrainingSplit, variant: str
) -> list[records.Record]:
    if model == "data":  # true labels of the shifted sets, for Tables 8, 16 and 17
        tests = split.tests if split.trained_on == "all" else {split.trained_on: split.train}
        return [{"tested_on": name, **count_outcomes(rows, rows.y)} for name, rows in tests.items()]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # massaging's ranker never converges, as in the scripts
        predictions, best = models.fit_predict(model, mitigator, split, variant)
    best_params = " ".join(f"{name}={value}" for name, value in sorted(best.items()))
    return [
        {"tested_on": name, **count_outcomes(rows, y_pred), "chosen": best_params}
        for (name, rows), y_pred in zip(split.tests.items(), predictions)
    ]


def fit_missing(directory: Path, study: str, model: str, variant: str = "") -> None:
    """Compute and store each fit that is not yet stored.

    Parameters
    ----------
    directory : Path
        Results directory. A variant uses the subdirectory of its name.
    study : str
        "test" or "train".
    model : str
        Classifier name, or "data" for the true labels.
    variant : str
        "today", "last-bit", or "" for the main run.
    """
    versions, directory = check_versions(model, variant), directory / variant
    mitigators = MITIGATORS.get(model, ["none", "reweighing", "massaging"])
    stored = records.read_records(directory, study, model)
    for split in generate_splits(study):
        for mitigator in ["reweighing"] if variant == "last-bit" else mitigators:
            key = {"fold": str(split.fold), "trained_on": split.trained_on, "mitigator": mitigator}
            if any(key.items() <= record.items() for record in stored):
                continue
            start = time.process_time()
            stored += [
                {**key, **counts, "libraries": versions}
                for counts in _fit_split(model, mitigator, split, variant)
            ]
            records.write_records(directory, study, model, stored)
            print(study, model, *key.values(), f"{time.process_time() - start:.1f} s", flush=True)
