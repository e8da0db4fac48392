"""Run a plan: load the stored results, compute the rest, and store each as it finishes."""

import sys
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any
from uuid import uuid4

from tqdm import tqdm

from fairlib.errors import InputError, RunError, check_installed, validate_integer
from fairlib.runner.pools import open_process_pool, open_synchronous_executor
from fairlib.runner.store import Store
from fairlib.runner.tasks import Entry, Plan, Task
from fairlib.runner.worker import execute_task

# Below this much work, starting processes costs more than it saves.
MIN_POOL_SECONDS = 5


def run_plan(
    plan: Plan,
    *,
    jobs: int = -1,
    cache: bool | Store = True,
    scheduler: str | None = None,
    progress: bool = False,
    arrays: bool = False,
) -> list[Entry]:
    """Return the entries of the plan's tasks, in order.

    Parameters
    ----------
    plan : Plan
        The tasks and their shared data.
    jobs : int
        Local processes; -1 is one per core.
    cache : bool or Store
        False reads and writes nothing.
    scheduler : str, optional
        The address of a Dask scheduler, to use instead of local processes.
    progress : bool
        Show a bar, with the time left, on standard error.
    arrays : bool
        Keep the entries' arrays, which only the cache holds.

    Raises
    ------
    RunError
        If tasks failed. It names them; all the others ran and are kept.
    """
    if jobs != -1:
        validate_integer(jobs, "jobs (or -1 for every core)", minimum=1)
    store = cache if isinstance(cache, Store) else Store.from_environment() if cache else Store()
    entries = store.get_comparable_entries(plan.tasks, arrays=arrays)
    missing = list({task.key: task for task in plan.tasks if task.key not in entries}.values())
    if missing:
        queue = _TaskQueue(missing, store)
        for task in queue.tasks:
            task.check_requirements()
        token = uuid4().hex
        pool, max_pending = _open_pool(token, plan.load_shared(), queue.tasks, jobs, scheduler)
        with pool as executor, _make_progress_bar(queue.tasks, progress) as bar:
            for done, (task, entry) in enumerate(
                queue.run_tasks(executor, token, max_pending), start=1
            ):
                # A published entry takes precedence, even if it was recomputed for its arrays.
                entries.setdefault(task.key, entry if arrays else replace(entry, arrays={}))
                bar.set_description_str(f"{done}/{len(queue.tasks)} fits", refresh=False)
                bar.update(min(task.cost, bar.total - bar.n))
        queue.raise_failures()
    return [entries[task.key] for task in plan.tasks]


class _TaskQueue:
    """The pending tasks, longest first, each after the task that it depends on."""

    def __init__(self, missing: Sequence[Task], store: Store) -> None:
        self.store = store
        self.failures: dict[Task, BaseException] = {}
        self.waiting: dict[str, list[Task]] = {}
        ready = {task.key: task for task in missing if task.upstream is None}
        for task in missing:
            needs = task.upstream
            if needs is None:
                continue
            if needs.key in ready or store.get_entry(needs, arrays=True, current=True) is None:
                ready.setdefault(needs.key, needs)
                self.waiting.setdefault(needs.key, []).append(task)
            else:
                ready[task.key] = task
        ordered = sorted(ready.values(), key=lambda task: -task.cost)
        self.queue: deque[tuple[Task, Entry | None]] = deque((task, None) for task in ordered)
        self.tasks = ordered + [task for tasks in self.waiting.values() for task in tasks]

    def run_tasks(
        self, executor: Executor, token: str, max_pending: int
    ) -> Iterator[tuple[Task, Entry]]:
        running: dict[Future[Entry], Task] = {}
        try:
            while self.queue or running:
                while self.queue and len(running) < max_pending:
                    task, upstream = self.queue.popleft()
                    arguments = dict(task.arguments)
                    if task.upstream:
                        upstream = upstream or self.store.get_entry(
                            task.upstream, arrays=True, current=True
                        )
                        arguments["upstream"] = upstream
                    running[executor.submit(execute_task, token, task.function, arguments)] = task
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    task = running.pop(future)
                    if future.cancelled():
                        raise RunError(
                            f"The scheduler cancelled the fit {task.label!r}. Finished fits are "
                            "kept: run again to continue."
                        )
                    error = future.exception()
                    if isinstance(error, BrokenExecutor | KeyboardInterrupt):
                        raise error
                    if error:
                        self.failures[task] = error
                        continue
                    entry = future.result()
                    self.store.put_entry(task, entry)
                    # Dependent tasks run first, so that few arrays are in memory at a time.
                    self.queue.extendleft(
                        (dependent, entry) for dependent in self.waiting.get(task.key, [])
                    )
                    yield task, entry
        except BrokenExecutor as error:
            raise RunError(
                "A worker died, possibly from lack of memory. Finished fits are kept: run again "
                "to continue, if necessary with fewer jobs."
            ) from error

    def raise_failures(self) -> None:
        if not self.failures:
            return
        task, error = next(iter(self.failures.items()))
        if isinstance(error, InputError):
            raise InputError(f"{task.label}: {error}") from error
        others = [other.label for other in list(self.failures)[1:]]
        suffix = f" So did {len(others)} more: {'; '.join(others[:5])}." if others else ""
        raise RunError(
            f"The fit {task.label!r} failed with {type(error).__name__}: {error}.{suffix}"
        ) from error


def _open_pool(
    token: str, shared: Any, tasks: Sequence[Task], jobs: int, scheduler: str | None
) -> tuple[AbstractContextManager[Executor], int]:
    """Return the executor and the largest number of tasks to submit at a time."""
    if scheduler:
        check_installed("distributed", "cluster")
        from fairlib.runner.cluster import open_cluster_executor

        return open_cluster_executor(token, shared, scheduler), len(tasks)
    if jobs == -1:
        from loky import cpu_count

        jobs = cpu_count() if sum(task.cost for task in tasks) > MIN_POOL_SECONDS else 1
    workers = min(jobs, len(tasks))
    if workers == 1:
        return open_synchronous_executor(token, shared), 1
    return open_process_pool(token, shared, workers), 2 * workers


def _make_progress_bar(tasks: Sequence[Task], enabled: bool) -> tqdm:
    return tqdm(
        total=sum(task.cost for task in tasks),
        bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed} so far, about {remaining} left",
        disable=not enabled,
        delay=1,
        smoothing=0,
        mininterval=0.2 if sys.stderr.isatty() else 10,
        miniters=0,
    )
