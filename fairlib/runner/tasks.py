"""Tasks, their identities and their results."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from uuid import uuid4

import numpy as np

from fairlib.errors import check_installed

Record = dict[str, Any]


@dataclass(frozen=True)
class Result:
    """The return value of a task.

    The record is small, plain JSON data. The arrays are for the tasks that need this one: they
    go to the user's cache, never to ``results/``.
    """

    record: Record
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Entry(Result):
    """A result with its provenance: CPU time, date, hardware and library versions."""

    seconds: float = 0.0
    environment: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Task:
    """One call of ``function(shared, **arguments)``.

    Parameters
    ----------
    identity : mapping or None
        Everything that the result depends on, as JSON data. None means that this cannot be
        known, so the result is never stored.
    label : str
        Names the task in messages.
    family : tuple of str
        `fairlib verify` recomputes one task of each family.
    cost : float
        Its estimated CPU seconds, to start long tasks first and to estimate the time left.
    tolerance : float
        The largest accepted difference between a recomputed and a stored figure.
    upstream : Task, optional
        A task whose `Result` the function also receives, as ``upstream``.
    requires : tuple of (module, extra)
        The optional modules that computing it needs, each with the extra that installs it.
    fallback_identity : mapping, optional
        The identity of another task whose stored result contains this task's result.
    """

    function: Callable[..., Result]
    arguments: Mapping[str, Any]
    identity: Mapping[str, Any] | None
    label: str
    family: tuple[str, ...] = ()
    cost: float = 1.0
    tolerance: float = 1e-6
    upstream: Task | None = None
    requires: tuple[tuple[str, str], ...] = ()
    fallback_identity: Mapping[str, Any] | None = None

    @cached_property
    def key(self) -> str:
        """The name of its result in the store."""
        return uuid4().hex if self.identity is None else compute_key(self.identity)

    def check_requirements(self) -> None:
        """Raise `InputError` if a module in ``requires`` is not installed."""
        for module, extra in self.requires:
            check_installed(module, extra)


def compute_key(identity: Mapping[str, Any]) -> str:
    """Return the name under which the store keeps the result with this ``identity``."""
    return _compute_digest(identity)[:32]


def flatten_numbers(record: Any) -> np.ndarray:
    """Return every number in ``record``, in a fixed order."""
    if isinstance(record, dict):
        record = [record[name] for name in sorted(record)]
    if isinstance(record, list):
        return np.concatenate([np.empty(0), *map(flatten_numbers, record)])
    if isinstance(record, str):
        return np.empty(0)
    return np.array([np.nan if record is None else record], dtype=float)


@dataclass(frozen=True)
class Plan:
    """Tasks and the data that they share.

    Parameters
    ----------
    load_shared : callable
        Loads the data. It is called only if something has to be computed.
    get_numbers : callable
        The numbers of a record that `fairlib verify` compares.
    """

    tasks: Sequence[Task]
    load_shared: Callable[[], Any] = lambda: None
    get_numbers: Callable[[Record], np.ndarray] = flatten_numbers


def derive_seed(*parts: Any) -> int:
    """Return a seed that depends only on ``parts``, not on the task order or the worker."""
    return int(_compute_digest(parts)[:8], 16) >> 1


def to_json(value: Any, *, sort_keys: bool = False) -> str:
    """Serialize ``value`` as compact JSON, converting NumPy scalars and arrays."""
    return json.dumps(
        value, sort_keys=sort_keys, separators=(",", ":"), default=lambda item: item.tolist()
    )


def _compute_digest(value: Any) -> str:
    return hashlib.sha256(to_json(value, sort_keys=True).encode()).hexdigest()
