"""`fairlib.read` against `pandas.read_csv`, which checks nothing.

Each table is read as a clean file, and as one with a title, decimal commas and padded words.

    python benchmarks/reading.py 1000000
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from commands import write_loans
from timing import measure_cpu_time

from fairlib import read

TITLE = "Loans granted in 2024\n\n"


def generate_loans(row_count: int) -> pd.DataFrame:
    """Return numbers, text, an identifier and scores, with 2% of the incomes missing."""
    rng = np.random.default_rng(0)
    debt = rng.normal(size=row_count)
    risk = 1 / (1 + np.exp(1 - debt))
    income = rng.lognormal(10.5, 0.6, row_count).round(2)
    return pd.DataFrame(
        {
            "id": np.arange(row_count),
            "sex": rng.choice(["female", "male"], row_count),
            "age": rng.integers(18, 80, row_count),
            "income": np.where(rng.random(row_count) < 0.02, np.nan, income),
            "debt": debt.round(4),
            "amount": rng.integers(10, 400, row_count) * 100,
            "home": rng.choice(["rent", "own", "mortgage"], row_count),
            "region": rng.choice([f"district {letter}" for letter in "ABCDEFGHIJKL"], row_count),
            "score": risk.round(4),
            "default": np.where(rng.random(row_count) < risk, "yes", "no"),
        }
    )


def compare_read_times(name: str, path: Path, **layout: object) -> str:
    """Print both times, and return the fingerprint of what was read."""
    roles = {"target": "default", "sensitive": "sex", "prediction": "score"}
    fairlib_seconds, data = measure_cpu_time(lambda: read(path, **roles), repeats=3)
    pandas_seconds, _ = measure_cpu_time(lambda: pd.read_csv(path, **layout), repeats=3)
    ratio = fairlib_seconds / pandas_seconds
    print(
        f"{name}: fairlib {fairlib_seconds:.2f} s, pandas {pandas_seconds:.2f} s, ratio {ratio:.2f}"
    )
    return data.fingerprint()


def main(row_count: int) -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "loans.csv"
        write_loans(path, row_count)
        for name, frame in {
            "Taiwan": pd.read_csv(path),
            "Mixed": generate_loans(row_count),
        }.items():
            frame.to_csv(path, index=False)
            clean = compare_read_times(f"{name}, clean", path)
            padded = {column: " " + frame[column] + "  " for column in frame.select_dtypes("str")}
            text = frame.assign(**padded).to_csv(index=False, sep=";", decimal=",")
            path.write_text(TITLE + text)
            assert (
                compare_read_times(f"{name}, untidy", path, sep=";", decimal=",", skiprows=2)
                == clean
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
