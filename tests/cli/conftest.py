"""Fixtures: a small file of loans with a known disparity, and a command runner."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from fairlib.cli.main import main


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)

    def is_input_error(self, cause):
        return self.status == 2 and not self.out and self.err.count("\n") == 1 and cause in self.err


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run `fairlib ...` in an empty directory, with an empty cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FAIRLIB_CACHE", str(tmp_path / "cache"))
    return lambda line, *more: CommandResult(main([*line.split(), *more]), *capsys.readouterr())


@pytest.fixture
def make_loans(tmp_path):
    """Write loans in which men are late more often, and which a model has scored."""

    def write_loans(name="loans.csv", rows=1500, late_men=0.4, seed=0, **columns):
        rng = np.random.default_rng(seed)
        is_male = rng.random(rows) < 0.4
        is_late = rng.random(rows) < np.where(is_male, late_men, 0.2)
        debt = rng.normal(2.0 * is_late).round(3)
        score = (1 / (1 + np.exp(3.4 - 2 * debt - is_male))).round(4)
        frame = pd.DataFrame(
            {
                "id": [f"{n:05}" for n in range(rows)],
                "sex": np.where(is_male, "male", "female"),
                "age": rng.integers(18, 80, rows),
                "debt": debt,
                "height": rng.normal(165 + 12 * is_male, 6).round(),
                "score": score,
                "late": np.where(is_late, "yes", "no"),
            }
        ).assign(**columns)
        frame.to_csv(tmp_path / name, index=False)
        return frame

    return write_loans
