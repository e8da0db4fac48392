"""Outputs are written atomically, and never replace a user's file."""

import hashlib
from pathlib import Path

import pandas as pd
import pytest

from fairlib.data.files.outputs import write_csv, write_directory_atomically
from fairlib.errors import InputError

NAMES = ["results.csv", "html"]


def write_report(directory, text, inputs=()):
    with write_directory_atomically(directory, NAMES, inputs=inputs) as temporary_directory:
        (temporary_directory / "html").mkdir()
        (temporary_directory / "html" / f"{text}.html").write_text(text)
        (temporary_directory / "results.csv").write_text(text)


def read_contents(directory):
    return {path.name: path.read_text() for path in directory.rglob("[!.]*") if path.is_file()}


def test_rerun_replaces_only_own_outputs(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    write_report(tmp_path, "one")
    write_report(tmp_path, "two")
    assert read_contents(tmp_path) == {"notes.txt": "mine", "results.csv": "two", "two.html": "two"}


@pytest.mark.parametrize("name", ["results.csv", "html/mine.html"])
def test_modified_or_added_file_raises(tmp_path, name):
    write_report(tmp_path, "one")
    (tmp_path / name).write_text("mine")
    before = read_contents(tmp_path)
    with pytest.raises(InputError, match="fairlib did not write it"):
        write_report(tmp_path, "two")
    assert read_contents(tmp_path) == before


def test_replacing_input_raises(tmp_path):
    write_report(tmp_path, "one")
    with pytest.raises(InputError, match="would replace the input"):
        write_report(tmp_path, "two", inputs=[tmp_path / "html" / ".." / "results.csv"])


@pytest.mark.parametrize("step", range(5))
def test_interrupt_restores_previous_outputs(tmp_path, monkeypatch, step):
    write_report(tmp_path, "one")
    rename, calls = Path.rename, iter(range(99))

    def interrupt_rename(source, target):
        if next(calls) == step % 4:
            if step == 4:
                rename(source, target)
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupt_rename)
    with pytest.raises(KeyboardInterrupt):
        write_report(tmp_path, "two")
    assert read_contents(tmp_path) == {"results.csv": "one", "one.html": "one"}
    write_report(tmp_path, "three")
    assert read_contents(tmp_path)["results.csv"] == "three"


def test_unwritable_directory_raises_before_block(tmp_path):
    (tmp_path / "file").touch()
    with (
        pytest.raises(InputError, match="Cannot write to"),
        write_directory_atomically(tmp_path / "file", NAMES, inputs=()),
    ):
        pytest.fail("the work began")


def test_write_csv_escapes_formulas_but_not_numbers(tmp_path):
    write_csv(pd.DataFrame({"group": ["=1+1", "@a", "-1", "b"], "spd": -0.5}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().split() == [
        *("group,spd", "'=1+1,-0.5", "'@a,-0.5", "-1,-0.5", "b,-0.5")
    ]


def write_files(directory, names, text, **options):
    with write_directory_atomically(
        directory, names, **{"inputs": ()} | options
    ) as temporary_directory:
        for name in names:
            (temporary_directory / name).write_text(f"{name} {text}")


def test_other_command_removes_stale_outputs_only(tmp_path):
    write_files(tmp_path, ["model.skops"], "zero", backed_up=["model.skops"])
    write_files(tmp_path, ["groups.csv", "results.csv", "edited.csv", "input.csv"], "one")
    (tmp_path / "copy.csv").write_text("results.csv one")
    (tmp_path / "edited.csv").write_text("mine")
    write_files(tmp_path, ["groups.csv"], "two", inputs=[tmp_path / "input.csv"])
    assert set(read_contents(tmp_path)) == {
        "model.skops",
        "groups.csv",
        "edited.csv",
        "input.csv",
        "copy.csv",
    }
    write_files(tmp_path, ["groups.csv", "results.csv"], "three")
    write_files(tmp_path, ["model.skops"], "four", backed_up=["model.skops"])
    assert {"model.skops zero", "model.skops four"} <= set(read_contents(tmp_path).values())


def test_manifest_without_names_is_accepted(tmp_path):
    (tmp_path / "results.csv").write_text("old")
    (tmp_path / ".fairlib-files").write_text(hashlib.sha256(b"old").hexdigest())
    write_files(tmp_path, ["groups.csv"], "one")
    write_files(tmp_path, ["results.csv"], "two")
    assert read_contents(tmp_path) == {"results.csv": "results.csv two"}
