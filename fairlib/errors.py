"""Exception classes, argument validation, and parameter names in messages."""

import shlex
import sys
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from difflib import get_close_matches
from importlib import import_module
from importlib.util import find_spec
from numbers import Integral
from types import ModuleType

TENSORFLOW = ("tensorflow", "tensorflow")  # The module, and the extra that installs it.
# The running command's flags by parameter name. None when fairlib is called from Python.
COMMAND_FLAGS: ContextVar[Mapping[str, str] | None] = ContextVar("COMMAND_FLAGS", default=None)


class InputError(ValueError):
    """Invalid data or parameter values. The message names the cause."""


class MissingDataError(InputError):
    """A downloadable dataset has no local copy and could not be downloaded."""


class RunError(RuntimeError):
    """A run could not finish. Completed tasks remain in the cache."""


def format_parameter(name: str, value: object = None) -> str:
    """Format a parameter for a message: as a keyword argument, or as the running command's flag.

    Parameters
    ----------
    name : str
        The Python parameter, which is also the ``dest`` of its flag.
    value : object, optional
        The value to show. On the command line, True is a bare flag, a list is several arguments,
        and ``{"age": [25, 60]}`` is ``age=25,60``.

    Examples
    --------
    >>> format_parameter("leave_out", ["no answer"])
    "leave_out=['no answer']"
    >>> with COMMAND_FLAGS.set({"leave_out": "--leave-out"}):
    ...     format_parameter("leave_out", ["no answer"])
    "--leave-out 'no answer'"
    """
    flag = (COMMAND_FLAGS.get() or {}).get(name)
    if flag is None:
        return f"`{name}`" if value is None else f"{name}={value!r}"
    if value is None or value is True:
        return flag
    if isinstance(value, Mapping):
        value = [f"{key}={','.join(f'{n:g}' for n in numbers)}" for key, numbers in value.items()]
    arguments = value if isinstance(value, list | tuple) else [value]
    return shlex.join([flag, *map(str, arguments)])


def accepts_parameter(name: str) -> bool:
    """Return False if the running command has no flag for ``name``, so no message may advise it."""
    flags = COMMAND_FLAGS.get()
    return flags is None or name in flags


def validate_choice(name: object, options: Iterable[str], kind: str) -> str:
    """Return ``name`` if it is in ``options``; otherwise raise, and suggest the closest one."""
    choices = list(options)
    if isinstance(name, str) and name in choices:
        return name
    by_case = {option.casefold(): option for option in choices}
    matches = get_close_matches(str(name).casefold(), by_case, n=1)
    hint = f" Did you mean {by_case[matches[0]]!r}?" if matches else ""
    raise InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def validate_integer(value: object, name: str, *, minimum: int) -> int:
    """Return ``value`` if it is an integer of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)


def check_installed(module: str, extra: str) -> None:
    """Raise if ``module`` is not installed, naming its ``extra``. Nothing is imported."""
    package = module.partition(".")[0]
    if find_spec(package) is not None:
        return
    command = f'pip install ".[{extra}]"'
    if package == "tensorflow" and sys.version_info >= (3, 15):
        raise InputError(
            f"Training a network needs TensorFlow, which has no build for Python "
            f"{sys.version_info[0]}.{sys.version_info[1]}, so use Python 3.14 and run {command} "
            "in a clone of fairlib."
        )
    raise InputError(
        f"This needs {package}, which is not installed: in a clone of fairlib, run {command}"
    )


def import_optional(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise an error that names its ``extra``."""
    check_installed(module, extra)
    return import_module(module)
