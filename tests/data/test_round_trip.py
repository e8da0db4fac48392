"""One table gives the same audit in every documented format."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairlib
from fairlib.cli.main import main
from tests.data.format_writers import WRITERS

ROW_COUNT, THRESHOLD = 400, 0.7


def generate_table(seed):
    """Return a table whose float32 scores often equal the threshold."""
    rng = np.random.default_rng(seed)
    score = rng.choice([0.1, 0.35, THRESHOLD, 0.9], ROW_COUNT)
    frame = pd.DataFrame(
        {
            "region": pd.Categorical(rng.choice(["Zürich", "East end", "North"], ROW_COUNT)),
            "day": pd.Timestamp("2023-01-01")
            + pd.to_timedelta(rng.integers(0, 730, ROW_COUNT), "D"),
            "score": score.astype("float32"),
            "late": rng.random(ROW_COUNT) < score,
            "weight": rng.choice([0.5, 1.1, 2.3], ROW_COUNT).astype("float32"),
            "salary": rng.integers(37_000, 49_000, ROW_COUNT),
            "debt": rng.normal(size=ROW_COUNT).round(3),
            "home": pd.Categorical(rng.choice(["rent", "own"], ROW_COUNT)),
        }
    )
    for name in ("day", "score", "debt", "home"):
        frame[name] = frame[name].mask(rng.random(ROW_COUNT) < 0.03)
    return frame


def test_every_documented_extension_has_a_writer():
    manual = (Path(__file__).parents[2] / "docs/files.md").read_text(encoding="utf-8")
    formats = manual.partition("## Formats")[2].partition("\n#")[0]
    assert set(re.findall(r"`(\.\w+)`", formats)) == {Path(name).suffix for name in WRITERS}


@pytest.mark.parametrize(("seed", "file_name"), list(enumerate(WRITERS)))
def test_dataset_equals_source_frame(tmp_path, file_name, seed):
    frame = generate_table(seed)
    WRITERS[file_name](frame, tmp_path / file_name)
    roles = {"target": "late", "sensitive": "region", "prediction": "score", "weights": "weight"}
    data = fairlib.read(tmp_path / file_name, **roles, time="day", every="quarter")

    expected = frame.dropna(subset=["day", "score"])
    assert list(data.groups) == expected["region"].tolist()
    assert data.y.tolist() == expected["late"].tolist()
    assert data.scores.tolist() == expected["score"].astype(float).round(6).tolist()
    assert data.weights.tolist() == expected["weight"].astype(float).round(6).tolist()
    assert data.periods.tolist() == expected["day"].dt.to_period("Q").dt.strftime("%Y-Q%q").tolist()
    assert list(data.X) == ["salary", "debt", "home"]
    np.testing.assert_array_equal(data.X[["salary", "debt"]], expected[["salary", "debt"]])
    np.testing.assert_equal(data.X["home"].tolist(), expected["home"].tolist())


def test_audit_is_equal_in_every_format(tmp_path):
    frame, outputs = generate_table(2), {}
    options = f"--target late --sensitive region --prediction score --threshold {THRESHOLD} "
    options += "--weights weight --mitigator none --shift 0 --fail-above 0.01 --no-report --jobs 1"
    for file_name, write in WRITERS.items():
        write(frame, tmp_path / file_name)
        output_directory = tmp_path / f"{file_name}.out"
        arguments = [str(tmp_path / file_name), *options.split(), "--out", str(output_directory)]
        status = main(["stress", *arguments])
        outputs[file_name] = status, (output_directory / "groups.csv").read_text(encoding="utf-8")
    assert outputs == dict.fromkeys(WRITERS, outputs["table.csv"])
