"""Wall time, CPU time and peak memory of the commands and of papermill, run as subprocesses.

The input is the Taiwan dataset, resampled to --rows with jitter. No other library has equivalent
commands to compare with.

    python benchmarks/commands.py --rows 30000
    python benchmarks/commands.py --rows 1000000 --only quick monitor parity
    python benchmarks/commands.py --rows 200000 --groups 100 --only deployed
    python benchmarks/commands.py --only alone tutorial --against ../an-older-checkout
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import fairlib

CHECKOUT_ROOT = Path(fairlib.__file__).parents[1]
STRESS_COMMAND = "fairlib stress loans.csv --target default --sensitive sex --out report"
TAIWAN_ARGS = "taiwan.csv --target default --sensitive sex --out report"
PREDICTION_ARGS = "--prediction score --sensitive sex --target default"
COMMANDS = {
    "help": "fairlib --help",
    "stress": f"{STRESS_COMMAND} --ignore score",
    "quick": f"{STRESS_COMMAND} --ignore score --quick",
    "deployed": f"{STRESS_COMMAND} --prediction score",
    "alone": f"{STRESS_COMMAND} --prediction score --mitigator none",
    "tutorial": f"fairlib stress {TAIWAN_ARGS} --favourable no --mitigator reweighing massaging",
    "improve": f"fairlib improve {TAIWAN_ARGS}",
    "tower": f"fairlib debias loans.csv {PREDICTION_ARGS} --out tower.csv",
    "parity": f"fairlib debias loans.csv {PREDICTION_ARGS} --method parity --out parity.csv",
    "monitor": f"fairlib monitor loans.csv loans.csv {PREDICTION_ARGS}",
    "notebook": "papermill test_shift.ipynb out.ipynb --no-progress-bar",
}


def write_loans(path: Path, rows: int, groups: int = 2) -> None:
    """Write a resampled Taiwan dataset with a score column, and the original as ``taiwan.csv``.

    Parameters
    ----------
    path : Path
        The output file. ``taiwan.csv`` is written to the same directory.
    rows : int
        The number of rows.
    groups : int, default=2
        The number of groups. Above 2, rows are assigned to groups at random.
    """
    data, rng = fairlib.load("taiwan").blind(), np.random.default_rng(0)
    taiwan = data.X.assign(sex=data.sensitive, default=data.y.map({0: "no", 1: "yes"}))
    taiwan.to_csv(path.with_name("taiwan.csv"), index=False)
    loans = taiwan.assign(default=data.y).iloc[np.resize(rng.permutation(len(data)), rows)]
    # Without jitter, the fits would deduplicate the rows and understate the run time.
    amounts = loans.filter(like="AMT").columns
    loans[amounts] = (loans[amounts] * rng.normal(1, 0.05, (rows, len(amounts)))).round()
    loans["LIMIT_BAL"] += rng.integers(0, 1000, rows)
    if groups > 2:
        loans["sex"] = np.char.add("group ", rng.integers(groups, size=rows).astype(str))
    score = 1 / (1 + np.exp(1.5 - loans["PAY_0"] + rng.normal(0, 0.5, rows)))
    loans.assign(score=score.round(4)).convert_dtypes().to_csv(path, index=False)


def measure_command(command: str, directory: str, checkout: Path) -> str:
    """Run ``command`` with an empty cache. CPU time sums all processes; memory is their maximum."""
    with tempfile.TemporaryDirectory() as cache:
        environment = {"FAIRLIB_CACHE": cache, "PYTHONPATH": str(checkout), "OMP_NUM_THREADS": "1"}
        program, *arguments = command.split()
        start = time.perf_counter()
        process = subprocess.Popen(
            [Path(sys.executable).with_name(program), *arguments],
            cwd=directory,
            env=os.environ | environment,
            stdout=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall_seconds = time.perf_counter() - start
    shutil.rmtree(Path(directory, "report"), ignore_errors=True)
    if (exit_code := os.waitstatus_to_exitcode(status)) not in (0, 1, 3):
        sys.exit(f"{command!r} failed with exit code {exit_code}.")
    peak_mb = usage.ru_maxrss / (1024**2 if sys.platform == "darwin" else 1024)
    cpu_time = usage.ru_utime + usage.ru_stime
    return f"{wall_seconds:8.1f} s wall{cpu_time:8.1f} s CPU{peak_mb:8,.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30_000)
    parser.add_argument("--groups", type=int, default=2)
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--against", type=Path, help="another checkout, to compare with")
    args = parser.parse_args()
    checkouts = [CHECKOUT_ROOT, *filter(None, [args.against])]
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "loans.csv")
        # Use a separate process, because a child inherits its parent's peak memory usage.
        with ProcessPoolExecutor(1) as executor:
            executor.submit(write_loans, path, args.rows, args.groups).result()
        shutil.copy(CHECKOUT_ROOT / "notebooks" / "test_shift.ipynb", directory)
        print(f"{args.rows:,} rows, {path.stat().st_size / 1e6:.1f} MB", flush=True)
        for name in args.only:
            for checkout in checkouts:
                measurements = measure_command(COMMANDS[name], directory, checkout.resolve())
                print(f"{name:10}{measurements}  {checkout}", flush=True)


if __name__ == "__main__":
    main()
