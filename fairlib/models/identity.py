"""A cache key for an estimator object, which changes whenever its behaviour can."""

import hashlib
import io
import pickle
import sys
import sysconfig
from pathlib import Path
from types import FunctionType
from typing import Any

REVISION = 2  # Increment this when the way in which studies use such an estimator changes.
_INSTALL_DIRECTORIES = [Path(sysconfig.get_path(key)) for key in ("stdlib", "purelib", "platlib")]


def hash_source_files(directory: Path) -> str:
    """Return a digest of the contents of the Python files under ``directory``."""
    digest = hashlib.sha256()
    for path in sorted(directory.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


# In a checkout or an install from git, fairlib's code changes while its version does not. The
# digest is computed on import, so that it describes the code that runs despite any later edit.
_FAIRLIB_DIGEST = hash_source_files(Path(__file__).parents[1])


class _PackageCollector(pickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, protocol=5)
        # Without the memo, equal estimators give equal bytes whichever objects they share.
        self.fast = True
        self.packages: set[str] = set()

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, type | FunctionType):
            self.packages.add(item.__module__.partition(".")[0])
        return NotImplemented


def hash_estimator(estimator: Any) -> str | None:
    """Return a digest of an unfitted estimator's parameters and of its libraries' versions.

    The result is None if any component is user code, which can change without a new version.
    """
    buffer = io.BytesIO()
    collector = _PackageCollector(buffer)
    try:
        collector.dump(estimator)
    except pickle.PicklingError, AttributeError, TypeError, ValueError, RecursionError:
        return None
    versions = [_get_package_version(package) for package in sorted(collector.packages)]
    if None in versions:
        return None
    return hashlib.sha256(buffer.getvalue() + repr([*versions, REVISION]).encode()).hexdigest()


def _get_package_version(package: str) -> str | None:
    if package == "fairlib":
        return _FAIRLIB_DIGEST
    if package in sys.stdlib_module_names:
        return sys.version
    module = sys.modules.get(package)
    path = Path(getattr(module, "__file__", None) or "")
    is_installed = any(path.is_relative_to(directory) for directory in _INSTALL_DIRECTORIES)
    return getattr(module, "__version__", None) if is_installed else None
