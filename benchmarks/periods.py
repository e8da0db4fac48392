"""What periods add to the audit of a deployed model: CPU seconds and peak memory.

Usage: python benchmarks/periods.py [ROWS]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

FEATURES, MONTHS = 23, 60


def write_loans(path: Path, rows: int) -> None:
    """Men's first feature rises from month to month."""
    rng = np.random.default_rng(0)
    month, male = rng.integers(MONTHS, size=rows), rng.random(rows) < 0.45
    X = rng.normal(size=(rows, FEATURES))
    X[:, 0] += 0.6 * male * month / MONTHS
    score = expit(X[:, :3] @ [1, 0.7, 0.4] - 1.3)
    loans = pd.DataFrame(X.round(3)).add_prefix("x")
    loans["day"] = (np.datetime64("2020-01") + month).astype("datetime64[D]") + 14
    loans["sex"], loans["score"] = np.where(male, "male", "female"), score.round(4)
    loans.assign(late=rng.random(rows) < score).to_csv(path, index=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        write_loans(Path(directory, "loans.csv"), int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
        command = "fairlib stress loans.csv --target late --sensitive sex --prediction score"
        for models in ("", "--mitigator none"):
            for periods in ("--ignore day", "--time day --every month"):
                arguments = f"{command} --out report {models} {periods}".split()
                run = subprocess.Popen(arguments, cwd=directory, stdout=subprocess.DEVNULL)
                _, status, usage = os.wait4(run.pid, 0)
                assert status == 0
                seconds, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20
                print(f"{periods} {models}: {seconds:.1f} s, {peak:.2f} GB")
