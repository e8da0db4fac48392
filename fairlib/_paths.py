"""The directories of the cache and the stored results."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def get_cache_directory() -> Path:
    """Return ``FAIRLIB_CACHE``, or else the platform's user cache directory."""
    return Path(os.environ.get("FAIRLIB_CACHE") or user_cache_path("fairlib")).expanduser()


def get_results_directory() -> Path | None:
    """Return ``FAIRLIB_RESULTS``, or else ``results/`` when run from a checkout."""
    if override := os.environ.get("FAIRLIB_RESULTS"):
        return Path(override).expanduser()
    checkout = Path(__file__).resolve().parent.parent
    is_checkout = (checkout / "pyproject.toml").exists() and (checkout / "notebooks").is_dir()
    return checkout / "results" if is_checkout else None
