"""Write outputs atomically, replacing only unmodified files that fairlib wrote."""

import hashlib
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path

import pandas as pd

from fairlib._paths import get_cache_directory
from fairlib.errors import InputError, format_parameter

MANIFEST_NAME = ".fairlib-files"


@contextmanager
def write_directory_atomically(
    directory: Path,
    names: Sequence[str],
    *,
    inputs: Sequence[Path],
    backed_up: Sequence[str] = (),
    manifest: Path | None = None,
) -> Iterator[Path]:
    """Yield a temporary directory whose ``names`` replace those in ``directory`` on success.

    Parameters
    ----------
    directory : Path
        The output directory. Another command's outputs in it are removed, as they would be stale.
    names : sequence of str
        The files and directories to replace.
    inputs : sequence of Path
        Files that must not be replaced.
    backed_up : sequence of str
        Those of ``names`` that are moved to their `get_backup_path`, and never deleted.
    manifest : Path, optional
        The file that lists the digests of what fairlib wrote. Replacing any other file raises,
        both before and after the block.
    """
    manifest = manifest or directory / MANIFEST_NAME
    targets = [directory / name for name in names]
    for path in inputs:
        if any(_contains_path(target, path) for target in targets):
            out = format_parameter("out")
            raise InputError(f"The output would replace the input {path}: choose another {out}.")
    _check_replaceable(targets, manifest)
    with _convert_os_errors(directory):
        ancestor = next(filter(Path.exists, (directory, *directory.absolute().parents)))
        tempfile.TemporaryFile(dir=ancestor).close()
    with tempfile.TemporaryDirectory(prefix="fairlib-") as temporary_directory:
        yield Path(temporary_directory)
        _check_replaceable(targets, manifest)
        with _convert_os_errors(directory):
            all_names = [*names, *_find_stale_names(directory, names, manifest, inputs)]
            _swap_outputs(Path(temporary_directory), directory, all_names, backed_up, manifest)


def get_backup_path(path: Path) -> Path | None:
    """Return the name under which the file at ``path`` is kept, or None if there is no file."""
    if not path.is_file():
        return None
    modified = date.fromtimestamp(path.stat().st_mtime)
    return path.with_stem(f"{path.stem}-{modified}-{compute_sha256(path)[:8]}")


@contextmanager
def write_file_atomically(path: Path, *, inputs: Sequence[Path]) -> Iterator[Path]:
    """Write one file atomically, with permissions no wider than those of ``inputs``.

    The manifest is stored in the cache, so that no other file appears beside ``path``.
    """
    if path.is_dir():
        raise InputError(
            f"{path} is a directory: give {format_parameter('out')} the name of a file."
        )
    path_digest = hashlib.sha256(bytes(path.absolute())).hexdigest()
    manifest = get_cache_directory() / "written" / path_digest
    with write_directory_atomically(
        path.parent, [path.name], inputs=inputs, manifest=manifest
    ) as temporary_directory:
        yield temporary_directory
        copy = temporary_directory / path.name
        mode = copy.stat().st_mode
        for source in (input_path.stat() for input_path in inputs):
            has_same_group = source.st_gid == copy.stat().st_gid
            # A different group gets only the permissions that the source gives to others.
            group_mode = source.st_mode & 0o070 if has_same_group else (source.st_mode & 0o007) << 3
            mode &= 0o700 | group_mode | source.st_mode & 0o007
        copy.chmod(mode)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write a CSV file whose text a spreadsheet will not evaluate as a formula."""
    escape_formulas(frame).to_csv(path, index=False, encoding="utf-8", lineterminator="\n")


def escape_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    """Prefix ``'`` to any text that a spreadsheet would evaluate as a formula."""
    escaped = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        text = frame[name].astype("str")
        is_formula = text.str.match(r"[=+\-@]") & pd.to_numeric(text, errors="coerce").isna()
        escaped[name] = text.mask(is_formula, "'" + text)
    return escaped


def _swap_outputs(
    temporary_directory: Path,
    directory: Path,
    names: Sequence[str],
    backed_up: Sequence[str],
    manifest: Path,
) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    # A rename is atomic only within one file system, so the new files are staged here.
    with tempfile.TemporaryDirectory(prefix=".fairlib-", dir=directory) as staging:
        old_directory, new_directory = Path(staging, "old"), Path(staging, "new")
        old_directory.mkdir()
        shutil.move(temporary_directory, new_directory)
        # An entry without a name lets its file be replaced, but never removed as stale.
        entries = {entry for entry in _read_manifest(manifest) if entry[1] not in names}
        for name in names:
            digests = map(compute_sha256, _iterate_files([directory / name, new_directory / name]))
            entries |= {(digest, "" if name in backed_up else name) for digest in digests}
        with suppress(OSError):  # Without a manifest, the next run raises instead of replacing.
            manifest.parent.mkdir(parents=True, exist_ok=True)
            manifest.write_text("\n".join(map(" ".join, sorted(entries))), encoding="utf-8")
        backups = {name: get_backup_path(directory / name) for name in backed_up}
        moves = [(directory / name, backups.get(name) or old_directory / name) for name in names]
        moves += [(new_directory / name, directory / name) for name in names]
        moves = [(source, target) for source, target in moves if source.exists()]
        move_count = 0
        try:
            for move_count, (source, target) in enumerate(moves, start=1):  # noqa: B007
                source.rename(target)
        except BaseException:
            for source, target in reversed(moves[:move_count]):
                if target.exists():
                    target.rename(source)
            raise


def _read_manifest(manifest: Path) -> set[tuple[str, str]]:
    """Return the digest of each file that fairlib wrote, with the name of its output."""
    lines = manifest.read_text(encoding="utf-8").splitlines() if manifest.is_file() else []
    return {(digest, name) for digest, _, name in (line.partition(" ") for line in lines)}


def _find_stale_names(
    directory: Path, names: Sequence[str], manifest: Path, inputs: Sequence[Path]
) -> list[str]:
    """Return the recorded outputs, other than ``names``, that are unmodified and hold no input."""
    other_names = {name for _, name in _read_manifest(manifest)} - set(names)
    return [
        path.name
        for path in (directory.iterdir() if other_names and directory.is_dir() else ())
        if path.name in other_names
        and not _find_foreign_file([path], manifest)
        and not any(_contains_path(path, source) for source in inputs)
    ]


def _find_foreign_file(targets: Iterable[Path], manifest: Path) -> Path | None:
    digests = {digest for digest, _ in _read_manifest(manifest)}
    for path in _iterate_files(targets):
        if path.is_symlink() or not path.is_file() or compute_sha256(path) not in digests:
            return path
    return None


def _check_replaceable(targets: Iterable[Path], manifest: Path) -> None:
    if path := _find_foreign_file(targets, manifest):
        raise InputError(
            f"{path} exists, and fairlib did not write it as it is now: "
            f"move it, or choose another {format_parameter('out')}."
        )


def _contains_path(target: Path, path: Path) -> bool:
    return path.resolve().is_relative_to(target.resolve())


def _iterate_files(targets: Iterable[Path]) -> Iterator[Path]:
    for target in targets:
        if target.is_dir() and not target.is_symlink():
            yield from _iterate_files(target.iterdir())
        elif target.exists() or target.is_symlink():
            yield target


def compute_sha256(path: Path) -> str:
    """Return the SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _convert_os_errors(directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write to {directory}: {error.strerror}.") from error
