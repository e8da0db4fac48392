"""Read and write the bytes of a file whose extension may name a compression.

pandas' helper is private, rejects the archives that macOS makes, and cannot limit the size.
"""

import bz2
import gzip
import lzma
from collections.abc import Callable
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from fairlib.errors import InputError

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def get_format_suffix(path: Path) -> str:
    """Return the extension that names the format, such as ".csv" for loans.CSV.gz."""
    is_compressed = path.suffix.lower() in (*_OPENERS, ".zip")
    return (path.with_suffix("") if is_compressed else path).suffix.lower()


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """Return at most ``max_bytes`` of the decompressed content."""
    if path.suffix.lower() != ".zip":
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as stream:
            return stream.read(max_bytes)
    with ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
        files = [name for name in names if not name.endswith("/")]
        if len(files) != 1:
            raise InputError(f"it holds {len(files)} files: extract the one with the table.")
        with archive.open(files[0]) as stream:
            return stream.read(max_bytes)


def write_bytes(path: Path, content: bytes) -> None:
    """Write ``content``, compressed if the extension names a compression."""
    if path.suffix.lower() == ".zip":
        with ZipFile(path, "w", ZIP_DEFLATED) as archive:
            archive.writestr(path.stem, content)
    else:
        with _OPENERS.get(path.suffix.lower(), open)(path, "wb") as stream:
            stream.write(content)
