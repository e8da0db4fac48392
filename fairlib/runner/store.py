"""Stored results: the checkout's ``results/`` and the user's cache, with one interface."""

import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import IO, Any
from uuid import uuid4
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fairlib._paths import get_cache_directory, get_results_directory
from fairlib.errors import InputError, RunError
from fairlib.runner.environment import find_version_differences, get_environment
from fairlib.runner.tasks import Entry, Task, compute_key, to_json

FORMAT_VERSION = 1
_CORRUPTION_ERRORS = (OSError, ValueError, KeyError, EOFError, RuntimeError, BadZipFile)


@dataclass(frozen=True)
class Store:
    """Reads from ``results`` and then ``cache``; writes to ``cache``. Either may be absent."""

    results: Path | None = None
    cache: Path | None = None

    @classmethod
    def from_environment(cls) -> Store:
        """Return the store of the checkout's results, if any, and the user's cache."""
        return cls(get_results_directory(), get_cache_directory() / "fits")

    def get_entry(self, task: Task, *, arrays: bool = False, current: bool = False) -> Entry | None:
        """Return the stored entry of ``task``, or None if there is none or it is damaged.

        Parameters
        ----------
        task : Task
            The task to look up.
        arrays : bool
            Load the entry's arrays, which only the cache holds.
        current : bool
            Skip entries that other versions of the installed libraries computed.
        """
        for entry in self._iter_entries(task, arrays):
            if not (current and find_version_differences(entry.environment, get_environment())):
                return entry
        return None

    def get_comparable_entries(self, tasks: Sequence[Task], *, arrays: bool) -> dict[str, Entry]:
        """Return, by key, the stored entries that may be compared with each other and new fits.

        Entries from other library versions are used only if they cover all ``tasks``, and are
        either all published in ``results`` or all from the same versions.
        """
        if not arrays and all(task.key in self._published for task in tasks):
            return {task.key: deserialize_entry(self._published[task.key]) for task in tasks}
        current = {task.key: self.get_entry(task, arrays=arrays, current=True) for task in tasks}
        if any(current.values()):
            return {key: entry for key, entry in current.items() if entry}
        outdated = {
            task.key: entry for task in tasks if (entry := self.get_entry(task, arrays=arrays))
        }
        if not outdated or len(outdated) < len(current):
            return {}
        first, *others = (entry.environment for entry in outdated.values())
        if any(find_version_differences(first, other) for other in others):
            return {}
        _warn_outdated(first)
        return outdated

    def put_entry(self, task: Task, entry: Entry) -> None:
        """Write ``entry`` to the cache atomically."""
        if self.cache is None or task.identity is None:
            return
        row = to_json(_serialize_entry(task, entry) | {"arrays": list(entry.arrays)})
        members: dict[str, Any] = {f"array-{name}": value for name, value in entry.arrays.items()}
        with _open_atomically(self.cache / f"{task.key}.npz", private=True) as file:
            np.savez(file, entry=np.frombuffer(row.encode(), np.uint8), **members)

    def _iter_entries(self, task: Task, arrays: bool) -> Iterator[Entry]:
        if not arrays and (row := self._published.get(task.key)):
            yield deserialize_entry(row)
        fallback_keys = [compute_key(task.fallback_identity)] if task.fallback_identity else []
        for key in [task.key, *fallback_keys]:
            if self.cache and (entry := _read_cache_entry(self.cache, key, arrays)):
                yield entry

    @cached_property
    def _published(self) -> dict[str, dict[str, Any]]:
        files = sorted(self.results.glob("*.parquet")) if self.results else []
        return {row["key"]: row for file in files for row in read_results(file)}


def _read_cache_entry(directory: Path, key: str, arrays: bool) -> Entry | None:
    try:
        # A zip archive has a checksum for each member, so a corrupt entry raises an error.
        with (directory / f"{key}.npz").open("rb") as file, np.load(file) as archive:
            row = json.loads(archive["entry"].tobytes())
            names = row["arrays"] if arrays else []
            entry = deserialize_entry(row, {name: archive[f"array-{name}"] for name in names})
    except _CORRUPTION_ERRORS:
        return None
    return entry if (row["key"], row["format"]) == (key, FORMAT_VERSION) else None


def _warn_outdated(environment: Mapping[str, Any]) -> None:
    differences = find_version_differences(environment, get_environment())
    versions = ", ".join(f"{name} {old} (now {new})" for name, (old, new) in differences.items())
    warnings.warn(
        f"All fits of this comparison come from the cache, and were computed with {versions}. "
        "Delete the cache's fits directory to recompute them with the installed versions.",
        stacklevel=2,
    )


def write_results(path: Path, entries: Mapping[Task, Entry]) -> None:
    """Publish a study's entries as one Parquet file, without their arrays."""
    rows = {task.key: _serialize_entry(task, entry) for task, entry in entries.items()}
    table = pa.Table.from_pylist(list(rows.values()))
    with _open_atomically(path) as file:
        pq.write_table(
            table, file, compression="zstd", compression_level=19, write_page_checksum=True
        )


def read_results(path: Path) -> list[dict[str, Any]]:
    """Return the rows of a published file. A corrupt file has none, so it is recomputed."""
    status = path.stat()
    return _read_results(path, status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=32)
def _read_results(path: Path, *_cache_key: int) -> list[dict[str, Any]]:
    try:
        rows = pq.ParquetFile(path, page_checksum_verification=True).read().to_pylist()
        newest = max(row["format"] for row in rows)
    except _CORRUPTION_ERRORS as error:
        warnings.warn(f"{path} is damaged and is ignored: {error}", stacklevel=2)
        return []
    if newest > FORMAT_VERSION:
        raise InputError(f"{path} has format {newest}, which needs a newer fairlib.")
    return rows


def deserialize_entry(
    row: Mapping[str, Any], arrays: Mapping[str, np.ndarray] | None = None
) -> Entry:
    """Deserialize a stored ``row``."""
    record, environment = json.loads(row["record"]), json.loads(row["environment"])
    return Entry(record, arrays or {}, row["seconds"], environment)


def _serialize_entry(task: Task, entry: Entry) -> dict[str, Any]:
    return {
        "format": FORMAT_VERSION,
        "key": task.key,
        "label": task.label,
        "identity": to_json(task.identity),
        "record": to_json(entry.record),
        "seconds": entry.seconds,
        "environment": to_json(entry.environment),
    }


@contextmanager
def _open_atomically(path: Path, *, private: bool = False) -> Iterator[IO[bytes]]:
    temporary_path = path.with_name(f".{uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            if private:  # Scores are personal data. This also restricts an existing cache.
                path.parent.chmod(0o700)
                temporary_path.touch(0o600)
            with temporary_path.open("wb") as file:
                yield file
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise RunError(
            f"Cannot write to {path.parent}: {error.strerror or error}. Earlier results are "
            "intact; free disk space or set FAIRLIB_CACHE to another directory, and run again."
        ) from error
