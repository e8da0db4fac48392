"""The provenance of a result: its input files, the time and the version of fairlib."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import PurePath
from typing import Any, NamedTuple

from fairlib.data.dataset import Dataset


class InputFile(NamedTuple):
    """One table that was read. A DataFrame has no checksum; ``rules`` are `Dataset.rules`."""

    name: str
    sha256: str | None
    rules: dict[str, Any]


@dataclass(frozen=True)
class Provenance:
    """The tables that were read, the earlier first, with the time and fairlib's version."""

    inputs: Sequence[InputFile]
    time: datetime
    version: str

    @classmethod
    def from_datasets(cls, *datasets: Dataset | None) -> Provenance:
        present = [data for data in datasets if data is not None]
        names = _disambiguate_paths([data.path or PurePath(data.name) for data in present])
        inputs = [
            InputFile(name, data.file_sha256(), data.rules or {})
            for name, data in zip(names, present, strict=True)
        ]
        return cls(inputs, datetime.now(UTC), version("fairlib-report"))


def _disambiguate_paths(paths: Sequence[PurePath]) -> list[str]:
    """Return the file names, with as many parent directories as make them unique.

    Examples
    --------
    >>> _disambiguate_paths([PurePath("data/2025/loans.csv"), PurePath("data/2026/loans.csv")])
    ['2025/loans.csv', '2026/loans.csv']
    """
    depth = 1
    while len({path.parts[-depth:] for path in paths}) < len(set(paths)):
        depth += 1
    return [PurePath(*path.parts[-depth:]).as_posix() for path in paths]
