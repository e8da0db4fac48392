"""Write synthetic IPUMS extracts of the real size, and time reading them.

python benchmarks/ipums_extract.py DIRECTORY [--rows N]

The rows are random: use the files to time the two-period study, never to draw conclusions.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from timing import measure_cpu_time

from fairlib.data.sets.ipums import CENSUSES, read_ipums

# Log-odds of a high-level occupation, set to give about the thesis's rates for women and men.
INTERCEPT_AND_MALE = {"2001": (-2.75, 1.3), "2011": (-2.2, 0.68)}
DROPPED_FRACTION = 0.25  # rows that `read_ipums` drops, as a share of those it keeps


def generate_adults(rows: int, year: str, rng: np.random.Generator) -> pd.DataFrame:
    def draw_codes(first: int, *weights: float) -> np.ndarray:
        return first + rng.choice(len(weights), rows, p=np.divide(weights, sum(weights)))

    sex, age = draw_codes(1, 49, 51), draw_codes(5, 8, 9, 10, 11, 10, 10, 9, 8, 6, 5, 5, 4, 5)
    birth, education = draw_codes(1, 88, 3, 9), draw_codes(0, 2, 13, 25, 35, 3, 21, 1)
    is_employed = rng.random(rows) < np.where(age < 13, 0.8, 0.12)
    industry = np.where(
        sex == 1,
        draw_codes(1, 4, 20, 10, 17, 3, 8, 4, 15, 8, 4, 3, 4),
        draw_codes(1, 2, 7, 1, 17, 4, 4, 4, 13, 5, 9, 28, 6),
    )
    marital = np.where(rng.random(rows) < expit(6.5 - age), 1, draw_codes(2, 80, 9, 11))
    intercept, male = INTERCEPT_AND_MALE[year]
    score = intercept + male * (sex == 1) + 2.6 * (education == 5) + 0.5 * (education >= 3)
    score += 0.15 * (age - 8) + 1.2 * np.isin(industry, (8, 10)) - 0.4 * (birth == 3)
    is_high_level = rng.random(rows) < expit(score)
    occupation = np.where(
        is_high_level, draw_codes(1, 2, 3), draw_codes(3, 18, 12, 13, 2, 10, 6, 8)
    )
    return pd.DataFrame(
        {
            "sex": sex,
            "age_band": age,
            "household_size": np.where(
                marital == 2, draw_codes(2, 45, 18, 25, 9, 3), draw_codes(1, 50, 30, 12, 8)
            ),
            "previous_residence": draw_codes(1, 97, 3),
            "citizenship": np.where(rng.random(rows) < 0.35, birth, 1),
            "country_of_birth": birth,
            "education": education,
            "industry": np.where(is_employed, industry, 99),
            "marital_status": marital,
            "occupation": np.where(is_employed, occupation, 99),
            "household_position": draw_codes(1, 10, 55, 12, 4, 17, 2),
            "economic_status": np.where(is_employed, draw_codes(1, 88, 12), draw_codes(3, 1, 2, 2)),
        }
    )


def generate_extract(rows: int, year: str) -> pd.DataFrame:
    """Return an extract of which `read_ipums` keeps ``rows`` rows."""
    rng = np.random.default_rng(int(year))
    variables = CENSUSES[year].variables
    people = generate_adults(round(rows * (1 + DROPPED_FRACTION)), year, rng)
    dropped_codes = [
        (feature, code) for feature in variables for code in variables[feature].dropped
    ]
    for number, (feature, code) in enumerate(dropped_codes):
        people.loc[rows + number :: len(dropped_codes), feature] = code
    people.columns = [f"NL{year}A_{variables[feature].name}" for feature in people]
    return people.sample(frac=1, random_state=rng).assign(COUNTRY=528, YEAR=year)


if __name__ == "__main__":
    sizes = {year: np.sum(census.thesis_counts) for year, census in CENSUSES.items()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--rows", type=int, default=sum(sizes.values()), help="kept, in both years")
    options = parser.parse_args()
    options.directory.mkdir(parents=True, exist_ok=True)
    for year, size in sizes.items():
        path = options.directory / f"made-up-{year}.csv"
        generate_extract(round(options.rows * size / sum(sizes.values())), year).to_csv(
            path, index=False
        )
        seconds, data = measure_cpu_time(partial(read_ipums, path, year))
        pandas_seconds, _ = measure_cpu_time(partial(pd.read_csv, path))
        women, men = data.y.groupby(data.sensitive).mean()
        print(
            f"{path}: {len(data):,} rows kept, {len(data.X.drop_duplicates()):,} distinct; "
            f"high-level {women:.1%} of women, {men:.1%} of men; read and prepared in "
            f"{seconds:.2f} s (pandas.read_csv alone: {pandas_seconds:.2f} s)"
        )
