"""Settings that the tests, the doctests and nbval share."""

import os
from importlib.util import find_spec

import pytest

# Percent-format notebooks are not modules: importing one would run it.
collect_ignore_glob = ["notebooks/*.py", "tests/report/publish/sample.py"]
# It has no doctests, and importing it needs TensorFlow.
collect_ignore = ["fairlib/models/network_training.py"]


def pytest_runtest_setup(item):
    if item.get_closest_marker("tensorflow") and find_spec("tensorflow") is None:
        pytest.skip("TensorFlow is not installed; it has no build for Python 3.15.")


def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):  # one of nbval's notebooks
        collector.skip_compare += ("stderr",)  # progress bars
        if collector.path.stem == "summary":  # Its page is dated; its text has the same figures.
            collector.skip_compare += ("text/html",)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


def _fail_if_skipped(report):
    """Turn a skip into a failure if FAIRLIB_NO_SKIPS says that every dependency is available."""
    if report.skipped and os.environ.get("FAIRLIB_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"Skipped although FAIRLIB_NO_SKIPS is set: {report.longrepr}"
    return report
