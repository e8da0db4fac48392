"""Validate and convert the parameters that papermill passes to a notebook.

papermill only warns about an unknown parameter, and its ``-p`` option passes a list as a string.
"""

import ast
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from IPython.core.getipython import get_ipython

from fairlib.data.dataset import Dataset
from fairlib.data.read import read, read_pair
from fairlib.data.sets.catalog import DATASETS
from fairlib.errors import InputError, validate_choice

_INJECTED_CELL_PREFIX = "# Parameters\n"  # papermill inserts this cell after the defaults.


def check_parameters() -> None:
    """Validate the running notebook's parameters and convert them to the types of their defaults.

    Call this in the cell after the one tagged ``parameters``. For example, ``-p ks "[1,5]"``
    becomes a list and ``-p cache false`` a boolean. Outside a papermill run it does nothing.

    Raises
    ------
    InputError
        If a parameter is unknown, or its value cannot be converted.

    Examples
    --------
    >>> check_parameters()
    """
    shell = get_ipython()
    namespace = shell.user_ns if shell else {"In": []}
    sources = namespace["In"]
    indices = [i for i, source in enumerate(sources) if source.startswith(_INJECTED_CELL_PREFIX)]
    if not indices:
        return
    defaults = _parse_assignments(sources[indices[-1] - 1])
    for name in _parse_assignments(sources[indices[-1]]):
        if not name.startswith("PAPERMILL_"):  # Added by papermill's --inject-paths.
            validate_choice(name, list(defaults), "parameter")
            namespace[name] = _convert_parameter(name, namespace[name], defaults[name])


def parse_list(value: Any) -> list[Any]:
    """Convert the value of a notebook parameter to a list.

    Parameters
    ----------
    value : object
        A list, tuple or range, a scalar, or a string in YAML's list syntax with optional brackets.

    Returns
    -------
    list
        The elements of ``value``.

    Examples
    --------
    >>> [parse_list(value) for value in ("[1,5]", "lr, xgb", "lr", 5, range(2))]
    [[1, 5], ['lr', 'xgb'], ['lr'], [5], [0, 1]]
    """
    if not isinstance(value, str):
        return list(value) if isinstance(value, list | tuple | range) else [value]
    try:
        return yaml.safe_load(value if value.lstrip().startswith("[") else f"[{value}]")
    except yaml.YAMLError:
        raise InputError(f"Cannot parse {value!r} as a list such as [1, 5].") from None


def collect_read_options(dataset: str, reading: dict[str, Any], **roles: Any) -> dict[str, Any]:
    """Collect the keyword arguments of `read` from a notebook's parameters.

    Parameters
    ----------
    dataset : str
        A file path, which requires arguments, or a dataset name, which accepts none.
    reading : dict
        Keyword arguments of `read` that have no notebook parameter of their own.
    **roles
        Further keyword arguments, such as ``target``. None and ``[]`` count as unset.

    Returns
    -------
    dict
        The arguments that are set. It is empty for a dataset name.
    """
    options = reading | {name: value for name, value in roles.items() if value not in (None, [])}
    if options and dataset in DATASETS:
        raise InputError(
            f"dataset={dataset!r} is a dataset name, so {' and '.join(options)} cannot be set. "
            "To read a file, pass -p dataset FILE."
        )
    if not options and Path(dataset).suffix:
        raise InputError(f"The file {dataset!r} requires -p target COLUMN -p sensitive COLUMN.")
    return options


def resolve_dataset(dataset: str, reading: dict[str, Any], **roles: Any) -> Dataset | str:
    """Read ``dataset`` if it is a file path, and return a dataset name unchanged.

    Parameters
    ----------
    dataset : str
        A file path or a dataset name.
    reading : dict
        Keyword arguments of `read`.
    **roles
        Further keyword arguments of `read`. None and ``[]`` count as unset.

    Returns
    -------
    Dataset or str
        The file's data, or the dataset name.

    Examples
    --------
    >>> resolve_dataset("taiwan", {}, target=None, sensitive=[])
    'taiwan'
    """
    options = collect_read_options(dataset, reading, **roles)
    return read(dataset, **options) if options else dataset


def resolve_dataset_pair(
    dataset: str, later: str | None, reading: dict[str, Any], **roles: Any
) -> tuple[Dataset | str, Dataset | str | None]:
    """Read the files of two periods with one schema, and return dataset names unchanged.

    Parameters
    ----------
    dataset : str
        The file path or dataset name of the training period, which determines the schema.
    later : str or None
        The file path or dataset name of the test period. It must be a file if ``dataset`` is.
    reading : dict
        Keyword arguments of `read`.
    **roles
        Further keyword arguments of `read`. None and ``[]`` count as unset.

    Returns
    -------
    tuple
        The data or the name of each period.
    """
    options = collect_read_options(dataset, reading, **roles)
    if not options or later is None:
        return resolve_dataset(dataset, options), later
    if later in DATASETS:
        raise InputError(f"dataset is a file, but later={later!r} is not: pass -p later FILE.")
    return read_pair(dataset, later, **options)


def _parse_assignments(source: str) -> dict[str, Any]:
    """Map each name that ``source`` assigns to its literal value, or to None for an expression."""
    values: dict[str, Any] = {}
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            target = statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            values[ast.unparse(target)] = None
            with suppress(ValueError):
                values[ast.unparse(target)] = ast.literal_eval(statement.value)
    return values


def _convert_parameter(name: str, value: Any, default: Any) -> Any:
    """Convert ``value`` to the type of ``default``."""
    if isinstance(default, list | tuple) and value is not None:
        return parse_list(value)
    if isinstance(default, dict) and not isinstance(value, dict):
        with suppress(yaml.YAMLError):
            if isinstance(mapping := yaml.safe_load(str(value)), dict):
                return mapping
        raise InputError(f'{name} must be a mapping such as "{{ignore: [id]}}"; got {value!r}.')
    if isinstance(default, bool) and isinstance(value, str):
        if value.lower() not in ("true", "false"):
            raise InputError(f"{name} must be True or False; got {value!r}.")
        return value.lower() == "true"
    if isinstance(default, int | float) and isinstance(value, str):
        raise InputError(f"{name} must be a number; got {value!r}.")
    return value
