import errno
import json
import os
import signal
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest

from fairlib.errors import InputError, MissingDataError, RunError
from fairlib.runner import store as store_module
from fairlib.runner.run import run_plan
from fairlib.runner.store import Store, read_results, write_results
from fairlib.runner.tasks import Plan, Result, Task, derive_seed
from fairlib.runner.verify import verify_studies

EXPECTED = [derive_seed(n, 7) for n in range(8)]


def compute_square(calls, n, upstream=None):
    calls.append(n)
    if n == 13:
        raise ZeroDivisionError("unlucky")
    extra = upstream.arrays["all"].sum() if upstream else 0
    return Result({"value": n * n + extra}, {"all": np.arange(n)})


def make_task(n, **options):
    return Task(compute_square, {"n": n}, {"n": n}, f"square {n}", **options)


def run_tasks(tasks, **options):
    """Return the tasks that ran, and the values of all tasks."""
    calls = []
    entries = run_plan(Plan(tasks, lambda: calls), jobs=1, **options)
    return calls, [entry.record["value"] for entry in entries]


def publish_results(directory, tasks):
    entries = run_plan(Plan(tasks, list), jobs=1, cache=False)
    write_results(directory / "study.parquet", dict(zip(tasks, entries, strict=True)))
    return Store(results=directory)


def test_only_missing_tasks_run_longest_first():
    assert run_tasks([make_task(1), make_task(2, cost=9)]) == ([2, 1], [1, 4])
    assert run_tasks([make_task(1), make_task(3), make_task(3), make_task(2)]) == (
        [3],
        [1, 9, 9, 4],
    )
    assert run_tasks([make_task(1)], cache=False) == ([1], [1])


def test_upstream_is_loaded_or_computed(tmp_path):
    assert run_tasks([make_task(2, upstream=make_task(4))]) == ([4, 2], [10])
    assert run_tasks([make_task(3, upstream=make_task(4))]) == ([3], [15])
    results_only = publish_results(tmp_path, [make_task(4)])
    assert run_tasks([make_task(4), make_task(1, upstream=make_task(4))], cache=results_only) == (
        [4, 1],
        [16, 7],
    )


def test_failing_task_is_named_and_others_are_stored():
    with pytest.raises(RunError, match="'square 13' failed with ZeroDivisionError: unlucky"):
        run_tasks([make_task(1), make_task(13), make_task(5, upstream=make_task(13)), make_task(2)])
    assert run_tasks([make_task(1), make_task(2)]) == ([], [1, 4])


def test_corrupt_entry_is_recomputed(cache_directory):
    run_tasks([make_task(3)])
    (file,) = cache_directory.rglob("*.npz")
    original = file.read_bytes()
    damaged = [original[:length] for length in (0, 10, len(original) // 2)]
    damaged += [original.replace(b'value\\":9', b'value\\":8')]
    for content in damaged:
        file.write_bytes(content)
        assert run_tasks([make_task(3)]) == ([3], [9])
    for index in range(len(original)):
        file.write_bytes(original[:index] + bytes([original[index] ^ 0x55]) + original[index + 1 :])
        entry = Store.from_environment().get_entry(make_task(3), arrays=True)
        assert entry is None or (entry.record, [*entry.arrays["all"]]) == ({"value": 9}, [0, 1, 2])


def test_corrupt_results_are_recomputed_and_newer_format_raises(tmp_path, monkeypatch):
    publish_results(tmp_path, [make_task(3)])
    file = tmp_path / "study.parquet"
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.warns(UserWarning, match="damaged"):
        assert run_tasks([make_task(3)], cache=Store(results=tmp_path)) == ([3], [9])
    with monkeypatch.context() as patch:
        patch.setattr(store_module, "FORMAT_VERSION", 2)
        publish_results(tmp_path, [make_task(3)])
    with pytest.raises(InputError, match="needs a newer fairlib"):
        read_results(file)


def test_full_disk_raises_and_keeps_entries(cache_directory, monkeypatch):
    def raise_disk_full(file, **_):
        file.write(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    run_tasks([make_task(1)])
    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", raise_disk_full)
        with pytest.raises(RunError, match="No space left on device"):
            run_tasks([make_task(1), make_task(2)])
    assert len(list((cache_directory / "fits").iterdir())) == 1
    assert run_tasks([make_task(1), make_task(2)]) == ([2], [1, 4])


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("how", ["ctrl-c", "kill -9", "dead worker"])
def test_interrupted_run_resumes_with_same_results(program, cache_directory, how):
    program.hold.touch()
    process = program.start()
    program.wait_until(
        lambda: len(list(cache_directory.rglob("*.npz"))) == 4 and program.held_workers()
    )
    workers = program.held_workers()
    if how == "ctrl-c":
        os.killpg(process.pid, signal.SIGINT)
    else:
        os.kill(process.pid if how == "kill -9" else min(workers), signal.SIGKILL)
    _, errors = process.communicate(timeout=120)
    assert process.returncode
    assert ("A worker died" in errors) == (how == "dead worker")
    program.wait_until(lambda: all(map(has_exited, workers)))
    program.hold.unlink()
    assert json.loads(program.start().communicate(timeout=120)[0]) == EXPECTED
    assert sorted(n for n, _ in program.started() if n < 4) == [0, 1, 2, 3]


def test_concurrent_runs_share_cache(program, cache_directory):
    for process in [program.start(), program.start()]:
        assert json.loads(process.communicate(timeout=120)[0]) == EXPECTED
    assert len(list((cache_directory / "fits").iterdir())) == 8


def test_verify_reports_changed_missing_and_skipped_fits(tmp_path):
    def raise_missing_data():
        raise MissingDataError("no file")

    tasks = [make_task(n, family=(str(n),)) for n in range(4)]
    store = publish_results(tmp_path, tasks)
    changed = replace(tasks[1], arguments={"n": 2})
    studies = {
        "s": [Plan([tasks[0], changed, make_task(9)], list), Plan(tasks[2:3], raise_missing_data)]
    }
    outcomes = {check.label: check.outcome for check in verify_studies(studies, store, jobs=1)}
    assert outcomes == {
        **{"square 0": "ok", "square 1": "differs"},
        **{"square 9": "missing", "square 2": "skipped"},
    }
    assert len(list(verify_studies({"s": [Plan(tasks, list)]}, store, sample=3, jobs=1))) == 3


def test_missing_library_stops_a_run_early_and_is_skipped_by_verify(tmp_path):
    store = publish_results(tmp_path, [make_task(1), make_task(2)])
    tasks = [make_task(1, family=("1",)), make_task(2, requires=(("absent_module", "extra"),))]
    assert run_tasks(tasks, cache=store) == ([], [1, 4])
    with pytest.raises(InputError, match="needs absent_module"):
        run_tasks(tasks, cache=False)
    checks = verify_studies({"study": [Plan(tasks, list)]}, store, jobs=1)
    assert {check.label: check.outcome for check in checks} == {
        "square 1": "ok",
        "square 2": "skipped",
    }


def test_worker_is_not_restarted_on_memory_growth():
    """Importing TensorFlow adds as much, and a new worker would compile the network again."""

    def allocate_memory(held, n):
        held.append(np.ones(50_000_000 if len(held) == 1 else 1))
        time.sleep(0.6)  # the pool looks at memory once a second
        return Result({"process": os.getpid()})

    tasks = [Task(allocate_memory, {"n": n}, None, f"grow {n}") for n in range(10)]
    entries = run_plan(Plan(tasks, list), jobs=2, cache=False)
    assert len({entry.record["process"] for entry in entries}) <= 2
