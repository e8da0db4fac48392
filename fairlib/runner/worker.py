"""Task execution in a worker: this process, a local subprocess or a cluster node."""

import json
import sys
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

from fairlib.runner.environment import get_environment
from fairlib.runner.tasks import Entry, Result, to_json

_shared: dict[str, Any] = {}


def store_shared_data(token: str, shared: Any) -> None:
    """Store a run's shared data in this process, so that they are sent only once."""
    _shared[token] = shared


def release_shared_data(token: str) -> None:
    """Release a run's shared data."""
    _shared.pop(token, None)


def execute_task(
    token: str, function: Callable[..., Result], arguments: Mapping[str, Any]
) -> Entry:
    """Run one task on one thread."""
    with _get_thread_controller(len(sys.modules)).limit(limits=1):
        start = time.process_time()
        result = function(_shared[token], **arguments)
        seconds = round(time.process_time() - start, 3)
    # The JSON round trip makes a new record identical to a stored one.
    record = json.loads(to_json(result.record))
    today = datetime.now(UTC).date().isoformat()
    return Entry(record, result.arrays, seconds, {"date": today, **get_environment()})


@lru_cache(1)
def _get_thread_controller(_module_count: int) -> ThreadpoolController:
    """Cached by module count: discovery is slow, and only an import adds a thread pool."""
    return ThreadpoolController()
