"""Local executors, whose workers hold the run's shared data."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from typing import Any

from fairlib.runner.worker import release_shared_data, store_shared_data

ONE_THREAD = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "TF_NUM_INTRAOP_THREADS",
        "TF_NUM_INTEROP_THREADS",
    ),
    "1",
)


class _SynchronousExecutor(Executor):
    def submit(self, function: Callable[..., Any], /, *arguments: Any, **_: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future


@contextmanager
def open_synchronous_executor(token: str, shared: Any) -> Iterator[Executor]:
    """Run each task as it is submitted."""
    store_shared_data(token, shared)
    try:
        yield _SynchronousExecutor()
    finally:
        release_shared_data(token)


@contextmanager
def open_process_pool(token: str, shared: Any, workers: int) -> Iterator[Executor]:
    """Run tasks in new processes, which communicate over pipes and open no port."""
    from loky import ProcessPoolExecutor

    # Importing TensorFlow would trigger loky's memory-leak check, which restarts the worker.
    environment = ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15"}
    pool = ProcessPoolExecutor(
        workers, initializer=_start_worker, initargs=(os.getpid(), token, shared), env=environment
    )
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def _start_worker(parent: int, token: str, shared: Any) -> None:
    def exit_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    # The parent handles SIGINT, but a killed parent cannot stop its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":
        threading.Thread(target=exit_with_parent, daemon=True).start()
    store_shared_data(token, shared)
