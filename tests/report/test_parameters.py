import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jupytext
import pytest

from fairlib.errors import InputError
from fairlib.report import parameters

DEFAULTS_SOURCE = "ks = [1]\ncache: bool = False\nfolds = 5\nname = 'a'\npath = None\nreading = {}"


def convert_parameters(monkeypatch, **values):
    injected = "# Parameters\n" + "\n".join(f"{name} = {value!r}" for name, value in values.items())
    shell = SimpleNamespace(user_ns={"In": ["", DEFAULTS_SOURCE, injected, "check()"], **values})
    monkeypatch.setattr(parameters, "get_ipython", lambda: shell)
    parameters.check_parameters()
    return [shell.user_ns[name] for name in values]


def test_values_are_converted_to_default_types(monkeypatch):
    values = {"ks": 7, "cache": "false", "name": "[x]", "path": "1", "PAPERMILL_INPUT_PATH": "p"}
    assert convert_parameters(monkeypatch, **values) == [[7], False, "[x]", "1", "p"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"fold": 2}, "Did you mean 'folds'.*ks, cache, folds, name, path"),
        ({"folds": "five"}, "folds must be a number; got 'five'"),
        ({"cache": "perhaps"}, "cache must be True or False; got 'perhaps'"),
        ({"ks": "[1,"}, "as a list"),
        ({"reading": "--ignore id"}, "reading must be a mapping .* got '--ignore id'"),
    ],
)
def test_invalid_parameters_raise_input_error(monkeypatch, values, message):
    with pytest.raises(InputError, match=message):
        convert_parameters(monkeypatch, **values)


def test_papermill_parses_list_and_rejects_unknown_parameter(tmp_path):
    sample = jupytext.read(Path(__file__).parent / "publish" / "sample.py")
    sample.metadata.kernelspec = {"name": "python3", "display_name": "", "language": "python"}
    jupytext.write(sample, tmp_path / "in.ipynb")

    def run_papermill(*values):
        command = [sys.executable, "-m", "papermill", "in.ipynb", "out.ipynb", "-p", *values]
        exit_code = subprocess.run(command, cwd=tmp_path, capture_output=True).returncode
        return exit_code, (tmp_path / "out.ipynb").read_text("utf-8")

    exit_code, notebook = run_papermill("ks", "[1,5]")
    assert exit_code == 0
    assert "[1, 5" in notebook
    exit_code, notebook = run_papermill("row", "5")
    assert exit_code != 0
    assert "Did you mean 'rows'?" in notebook
    assert "row0end" not in notebook


def test_column_roles_are_required_for_files_and_rejected_for_names():
    with pytest.raises(InputError, match="-p target COLUMN"):
        parameters.resolve_dataset("loans.csv", {}, target=None, sensitive=[])
    with pytest.raises(InputError, match="-p dataset FILE"):
        parameters.resolve_dataset("taiwan", {}, target="late")
    with pytest.raises(InputError, match="-p later FILE"):
        parameters.resolve_dataset_pair("loans.csv", "gss-early", {}, target="late")
