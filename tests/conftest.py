import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fairlib


@pytest.fixture(autouse=True)
def cache_directory(tmp_path_factory, monkeypatch):
    """No test reads or writes the user's cache, or another test's."""
    directory = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("FAIRLIB_CACHE", str(directory))
    return directory


@pytest.fixture(scope="session")
def taiwan():
    return fairlib.load("taiwan")


@pytest.fixture(scope="session")
def make_loans():
    """Synthetic loans in which each group defaults more often than the one before."""

    def make(rows=1500, groups="ab", seed=0):
        rng = np.random.default_rng(seed)
        code = rng.integers(len(groups), size=rows)
        X = pd.DataFrame(
            {
                "debt": rng.normal(size=rows) + 0.6 * code,
                "age": rng.normal(40, 10, rows),
                "home": pd.Categorical(rng.choice(["own", "rent", "other"], rows)),
                "group": code.astype(float),
            }
        )
        odds = 1.5 * X["debt"] + 0.5 * (X["home"] == "rent") + 0.4 * code - 1.5
        y = (rng.random(rows) < expit(odds)).astype(int).rename("default")
        sensitive = pd.Series(np.array(list(groups))[code], name="group")
        return fairlib.Dataset(
            "loans", X, y, sensitive, reference=groups[0], sensitive_columns=("group",)
        )

    return make


@pytest.fixture(scope="session")
def loans(make_loans):
    return make_loans()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
