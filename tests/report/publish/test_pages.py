import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from papermill import cli

from fairlib.errors import InputError, RunError
from fairlib.report.publish import kernels
from fairlib.report.publish.kernels import NotebookRun
from fairlib.report.publish.pages import format_rerun_command, update_pages, update_paired_notebooks


@pytest.fixture
def write_notebook(tmp_path):
    def write_source(code, name="study"):
        (tmp_path / f"{name}.py").write_text(f'# %% tags=["parameters"]\nn = 1\n\n# %%\n{code}\n')
        return tmp_path / f"{name}.py"

    return write_source


def test_page_is_executed_only_when_inputs_change(write_notebook, tmp_path, monkeypatch):
    results, library = tmp_path / "results", tmp_path / "library"
    results.mkdir()
    library.mkdir()
    monkeypatch.setenv("FAIRLIB_RESULTS", str(results))
    monkeypatch.setattr("fairlib.report.publish.pages.PACKAGE_ROOT", library)
    a, b = write_notebook("n", "a"), write_notebook("n", "b")

    def list_executed_pages(n=1):
        messages = []
        runs = [NotebookRun("a", a, {"n": n}), NotebookRun("b", b)]
        update_pages(runs, tmp_path, n_jobs=2, log=messages.append)
        return "".join(sorted(message.removeprefix("executed ") for message in messages))

    assert list_executed_pages() == "ab"
    assert list_executed_pages() == ""
    assert list_executed_pages(n=2) == "a"
    write_notebook("n + 1", "b")
    assert list_executed_pages(n=2) == "b"
    for directory in (results, library):
        (directory / "file").write_text("new")
        assert list_executed_pages(n=2) == "ab"


def test_namespace_is_reset_between_pages(write_notebook, tmp_path):
    a, b = write_notebook("stale_name = 1", "a"), write_notebook("stale_name", "b")
    with pytest.raises(RunError, match=r"(?s)page b failed.*NameError.*stale_name"):
        update_pages([NotebookRun("a", a), NotebookRun("b", b)], tmp_path)
    assert not (tmp_path / "b.ipynb").exists()


def test_failure_kills_other_kernels(write_notebook, tmp_path):
    blocking = write_notebook("import time\ntime.sleep(3600)", "a")
    failing = write_notebook("import fairlib\nraise fairlib.InputError('No groups.')", "b")
    with pytest.raises(InputError, match=r"page b failed: No groups\.$"):
        update_pages([NotebookRun("a", blocking), NotebookRun("b", failing)], tmp_path, n_jobs=2)


def test_dead_kernel_raises_run_error(write_notebook, tmp_path):
    with pytest.raises(RunError, match="died"):
        update_pages([NotebookRun("a", write_notebook("import os\nos._exit(1)"))], tmp_path)


def test_rerun_command_round_trips_parameters(monkeypatch):
    values = {"a": "it's", "b": "2001", "c": [1, "x"], "d": None, "e": False, "f": 0.5, "g": "None"}
    received = {}
    monkeypatch.setattr(cli, "execute_notebook", lambda **options: received.update(options))
    command = shlex.split(format_rerun_command(NotebookRun("page", "study", values)))
    cli.papermill.main(command[1:], standalone_mode=False)
    assert received["parameters"] == values


def test_nbval_detects_changed_values(tmp_path, monkeypatch):
    monkeypatch.setattr(kernels, "NOTEBOOK_DIRECTORY", tmp_path)
    (tmp_path / "study.py").write_text(Path(__file__).with_name("sample.py").read_text("utf-8"))
    update_paired_notebooks(["study"])
    paired_path = tmp_path / "study.ipynb"
    assert "image/png" not in paired_path.read_text("utf-8")

    def run_nbval():
        command = [sys.executable, "-m", "pytest", "--nbval", paired_path]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    assert " 5 passed" in run_nbval()
    notebook = json.loads(paired_path.read_text("utf-8"))
    notebook["cells"][1]["source"] = "".join(notebook["cells"][1]["source"]).replace("= 3", "= 4")
    paired_path.write_text(json.dumps(notebook))
    assert " 2 failed, 3 passed" in run_nbval()  # The table and figure cells fail.
