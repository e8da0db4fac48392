"""Locate or download data files that cannot be redistributed, and verify their checksums."""

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pandas as pd

from fairlib._paths import get_cache_directory
from fairlib.data.dataset import Dataset
from fairlib.data.files.statistical import read_arff
from fairlib.errors import MissingDataError


@dataclass(frozen=True)
class RemoteFile:
    """A file at a pinned URL, with the SHA-256 of its contents."""

    url: str
    sha256: str

    @property
    def name(self) -> str:
        return self.url.rsplit("/", 1)[-1]

    def find_local_copy(self) -> Path | None:
        """Return the copy in ``FAIRLIB_DATA``, or else in the cache, without network access."""
        directories = [os.environ.get("FAIRLIB_DATA"), _get_download_directory()]
        copies = (
            Path(directory).expanduser() / self.name for directory in directories if directory
        )
        return next((copy for copy in copies if copy.is_file()), None)

    def fetch_file(self) -> Path:
        """Return the path of a verified copy, which is downloaded if there is none."""
        import pooch  # slow to import, and most runs never download

        copy = self.find_local_copy()
        if copy is not None and pooch.file_hash(str(copy)) == self.sha256:
            return copy
        # A corrupt download is replaced, but a file in FAIRLIB_DATA never is.
        if copy is not None and copy.parent != _get_download_directory():
            raise MissingDataError(
                f"{copy} is not the expected file (its SHA-256 should be {self.sha256}): "
                f"replace it with {self.url}."
            )
        try:
            return Path(pooch.retrieve(self.url, self.sha256, self.name, _get_download_directory()))
        except OSError as error:  # includes every error of the HTTP client
            raise self._build_error(f"the download failed with {type(error).__name__}") from error
        except ValueError as error:
            raise self._build_error("the download did not have the expected SHA-256") from error

    def _build_error(self, cause: str) -> MissingDataError:
        return MissingDataError(
            f"{self.name} is missing and {cause}: get it from {self.url} and put it in "
            f"{_get_download_directory()}, or in a directory that FAIRLIB_DATA names."
        )


@dataclass(frozen=True)
class RemoteDataset:
    """A dataset prepared from pinned files.

    The checksums and ``revision`` identify it without the files. Increment ``revision`` whenever
    ``prepare`` changes, to invalidate stored results.
    """

    files: Sequence[RemoteFile]
    prepare: Callable[[pd.DataFrame], Dataset]
    revision: int = 1

    @property
    def sha256(self) -> str:
        """The files' checksums, concatenated."""
        return "".join(file.sha256 for file in self.files)

    def is_available(self) -> bool:
        """Return whether every file has a local copy."""
        return all(file.find_local_copy() for file in self.files)

    def load(self) -> Dataset:
        """Prepare the dataset, downloading any file that has no local copy."""
        frames = [_read_frame(file.fetch_file()) for file in self.files]
        return self.prepare(pd.concat(frames, ignore_index=True))


@cache  # Several datasets share a file, and some take seconds to parse.
def _read_frame(path: Path) -> pd.DataFrame:
    """Read a CSV, ARFF or R data file. R factors keep the order of their levels."""
    if path.suffix == ".csv":
        return pd.read_csv(path, na_values="N")
    if path.suffix == ".arff":
        return read_arff(path)

    import rdata

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Missing constructor")  # A tibble is a data frame.
        (frame,) = rdata.read_rda(path).values()
    return pd.DataFrame({str(name): _convert_r_column(frame[name]) for name in frame})


def _convert_r_column(column: pd.Series) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float)
    return column.astype("category").cat.rename_categories(str)


def _get_download_directory() -> Path:
    return get_cache_directory() / "data"
