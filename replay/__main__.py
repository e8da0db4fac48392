"""Command-line interface of the exact replication."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
from pathlib import Path

from replay import ROOT, compare, records

# In ascending order of cost, so that an interrupted run stores as many fits as possible.
DEFAULT_JOBS = [
    *((study, model, "") for study in ("test", "train") for model in ("data", "lr", "dt", "nn")),
    ("test", "dt", "last-bit"),
    *((study, model, "today") for study in ("test", "train") for model in ("lr", "dt")),
    ("test", "xgb", ""),
    ("test", "rf", ""),
]
SLOW_JOBS = [("train", "xgb", ""), ("train", "rf", "")]
# Multithreading changes the order of summation, and therefore the floating-point results.
THREAD_VARIABLES = ["OMP_NUM", "OPENBLAS_NUM", "TF_NUM_INTRAOP", "TF_NUM_INTEROP"]


def run_jobs(directory: Path, old_python: Path, include_slow: bool) -> int:
    """Run each job in a subprocess, and return the first nonzero exit status, or 0.

    The network and the variant "today" use the current interpreter.

    Parameters
    ----------
    directory : Path
        Results directory.
    old_python : Path
        Interpreter with the versions in ``requirements.txt``.
    include_slow : bool
        Whether to also run `SLOW_JOBS`.
    """
    environment = {**os.environ, **{f"{name}_THREADS": "1" for name in THREAD_VARIABLES}}
    environment["PYTHONWARNINGS"] = "ignore:pkg_resources"  # old scikit-learn imports it
    for study, model, variant in DEFAULT_JOBS + SLOW_JOBS if include_slow else DEFAULT_JOBS:
        python = (
            sys.executable if model == "nn" or variant == "today" else str(old_python.absolute())
        )
        command = [
            python,
            "-m",
            "replay",
            "--results",
            str(directory.absolute()),
            "fit",
            study,
            model,
        ]
        command += ["--variant", variant] if variant else []
        if status := subprocess.call(command, cwd=ROOT, env=environment):
            return status
    return 0


def main() -> None:
    parser = argparse.ArgumentParser("python -m replay", description="Replay Vegter (2021).")
    parser.add_argument(
        "--results", type=Path, default=records.RESULTS_DIRECTORY, help="results directory"
    )
    commands = parser.add_subparsers(dest="command", required=True)
    run_parser = commands.add_parser("run", help="compute the missing fits, then compare")
    run_parser.add_argument("old_python", type=Path, help="a Python with replay/requirements.txt")
    run_parser.add_argument(
        "--all", action="store_true", help="also train XGBoost and forests on A-J"
    )
    fit_parser = commands.add_parser("fit", help="fit one study and model in this environment")
    fit_parser.add_argument("study", choices=["test", "train"])
    fit_parser.add_argument(
        "model", choices=list(dict.fromkeys(model for _, model, _ in DEFAULT_JOBS))
    )
    fit_parser.add_argument(
        "--variant",
        choices=["today", "last-bit"],
        default="",
        help="on this environment's libraries, or with reweighing's divisions in another order",
    )
    compare_parser = commands.add_parser(
        "compare", help="count the cells that match published values"
    )
    compare_parser.add_argument(
        "--differences", action="store_true", help="list the mismatches instead"
    )
    options = parser.parse_args()

    if options.command == "fit":
        from replay.fit import fit_missing  # the other commands need only the standard library

        return fit_missing(options.results, options.study, options.model, options.variant)
    if options.command == "run":
        if not options.old_python.is_file():
            parser.error(f"old_python is not a file: {options.old_python}")
        if status := run_jobs(options.results, options.old_python, options.all):
            sys.exit(status)
    format_report = (
        compare.format_differences
        if getattr(options, "differences", False)
        else compare.format_summary
    )
    print(format_report(compare.cells(options.results)))


if __name__ == "__main__":
    main()
