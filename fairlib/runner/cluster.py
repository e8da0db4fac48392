"""An executor on a Dask cluster."""

import hashlib
import logging
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from distributed import Client, WorkerPlugin
from distributed.client import ClosedClientError
from distributed.utils import silence_logging_cmgr

from fairlib.errors import InputError, RunError
from fairlib.runner.worker import release_shared_data, store_shared_data

CONNECT_TIMEOUT_SECONDS = 10


class _SharedDataPlugin(WorkerPlugin):
    """Sends the shared data to each worker once, including one that joins or restarts."""

    def __init__(self, token: str, shared: Any) -> None:
        self.token, self.shared, self.source = token, shared, _compute_source_digest()

    def setup(self, worker: Any) -> None:
        # Different source code could store different results under this run's keys.
        if _compute_source_digest() != self.source:
            raise RunError("A worker runs another version of fairlib: install the same on all.")
        store_shared_data(self.token, self.shared)

    def teardown(self, worker: Any) -> None:
        release_shared_data(self.token)


@contextmanager
def open_cluster_executor(token: str, shared: Any, address: str) -> Iterator[Executor]:
    """Run tasks on the scheduler at ``address``. Results come back over the connection."""
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from error
    # Dask would log a lost connection, which the error below says once.
    with silence_logging_cmgr(logging.CRITICAL), client:
        pool = client.get_executor(pure=False)
        try:
            client.register_plugin(_SharedDataPlugin(token, shared), name=token)
            yield pool
        finally:
            try:
                pool.shutdown(wait=False)
                client.unregister_worker_plugin(token)
            except (OSError, ClosedClientError) as error:
                raise RunError(
                    f"The Dask scheduler at {address} stopped answering. Finished fits are kept: "
                    "run again to continue."
                ) from error


def _compute_source_digest() -> str:
    digest = hashlib.sha256()
    for file in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(file.read_text("utf-8").encode())
    return digest.hexdigest()
