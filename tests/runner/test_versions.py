"""Results from different library versions never meet in one comparison."""

from dataclasses import replace

import numpy as np
import pytest

from fairlib.runner.environment import find_version_differences, get_environment
from fairlib.runner.run import run_plan
from fairlib.runner.store import Store, write_results
from fairlib.runner.tasks import Entry, Plan, Result, Task


def compute_result(_shared, upstream=None):
    return Result({"source": upstream.record["source"] if upstream else "new"}, {"x": np.ones(1)})


def make_task(number, **options):
    return Task(compute_result, {}, {"number": number}, f"task {number}", **options)


def make_entry(**versions):
    environment = {"versions": get_environment()["versions"] | versions}
    return Entry({"source": "stored"}, {"x": np.ones(1)}, 0.0, environment)


def get_sources(tasks, store):
    return [entry.record["source"] for entry in run_plan(Plan(tasks), jobs=1, cache=store)]


@pytest.fixture
def store(tmp_path):
    return Store(results=tmp_path / "results", cache=tmp_path / "fits")


def test_outdated_cache_is_used_with_warning_if_complete(store):
    tasks = [make_task(1), make_task(2)]
    for task in tasks:
        store.put_entry(task, make_entry(numpy="1.0"))
    with pytest.warns(UserWarning, match=rf"numpy 1.0 \(now {np.__version__}\)"):
        assert get_sources(tasks, store) == ["stored", "stored"]


@pytest.mark.parametrize(
    ("second_entry", "expected"),
    [(None, "new"), (make_entry(numpy="1.1"), "new"), (make_entry(), "stored")],
    ids=["missing", "other old version", "installed version"],
)
def test_outdated_entry_is_recomputed_beside_another_version(store, second_entry, expected):
    store.put_entry(make_task(1), make_entry(numpy="1.0"))
    if second_entry:
        store.put_entry(make_task(2), second_entry)
    assert get_sources([make_task(1), make_task(2)], store) == ["new", expected]


def test_outdated_upstream_is_recomputed(store):
    store.put_entry(make_task(1), make_entry(numpy="1.0"))
    assert get_sources([make_task(2, upstream=make_task(1))], store) == ["new"]


def test_fallback_entry_follows_the_same_rule(store):
    task = replace(make_task(2), fallback_identity=make_task(1).identity)
    store.put_entry(make_task(1), make_entry())
    assert get_sources([task, make_task(3)], store) == ["stored", "new"]
    store.put_entry(make_task(1), make_entry(numpy="1.0"))
    assert get_sources([task, make_task(3)], store) == ["new", "new"]


def test_published_results_are_used_whole_but_not_beside_new_fits(store):
    entries = {make_task(1): make_entry(numpy="1.0"), make_task(2): make_entry()}
    write_results(store.results / "study.parquet", entries)
    assert get_sources([*entries], store) == ["stored", "stored"]
    assert get_sources([*entries, make_task(3)], store) == ["new", "stored", "new"]
    assert get_sources([*entries], store) == ["stored", "stored"]


def test_only_numerical_libraries_of_both_environments_count():
    first = {"versions": {"python": "3.14.0", "tensorflow": "2.22.1", "xgboost-cpu": "3.2.0"}}
    second = {"versions": {"python": "3.15.0", "xgboost": "3.4.1"}}
    assert find_version_differences(first, second) == {"xgboost": ("3.2.0", "3.4.1")}
