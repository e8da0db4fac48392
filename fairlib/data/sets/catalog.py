"""The registry of named datasets."""

from collections.abc import Callable

from fairlib.data.dataset import Dataset
from fairlib.data.sets.papers import DOWNLOADS
from fairlib.data.sets.series import SERIES
from fairlib.data.sets.taiwan import load_taiwan
from fairlib.errors import validate_choice

DATASETS: dict[str, Callable[[], Dataset]] = {
    "taiwan": load_taiwan,
    **{name: download.load for name, download in DOWNLOADS.items()},
    **{name: series.load for name, series in SERIES.items()},
}


def load(name: str) -> Dataset:
    """Load one of the book's datasets. All but ``"taiwan"`` are downloaded on first use.

    Parameters
    ----------
    name : str
        ``"taiwan"``, ``"svcensus"``, ``"law"``, ``"compas"``, ``"compas-no-dates"``,
        ``"churn"``, ``"dutch"``, ``"gss-early"`` or ``"gss-late"``. With periods or regions:
        ``"gss"``, ``"acs"``, ``"acs-race"``, ``"nhanes"``, ``"nhanes-race"``, ``"bank"``,
        ``"bank-age"``, ``"voting"`` or ``"voting-race"``.

    Examples
    --------
    >>> from fairlib import load
    >>> load("taiwan").X.shape
    (30000, 26)
    """
    return DATASETS[validate_choice(name, DATASETS, "dataset")]()
