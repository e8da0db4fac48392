"""Measure CPU time, which is less sensitive to system load than wall time."""

import time
from collections.abc import Callable
from typing import Any

from threadpoolctl import threadpool_limits


def measure_cpu_time(function: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """Measure the single-threaded CPU time of a function.

    Parameters
    ----------
    function : callable
        The function to call, without arguments.
    repeats : int, default=1
        The number of calls.

    Returns
    -------
    seconds : float
        The minimum CPU time of a call.
    result : object
        The return value of the last call.
    """
    durations = []
    with threadpool_limits(1):
        for _ in range(repeats):
            start = time.process_time()
            result = function()
            durations.append(time.process_time() - start)
    return min(durations), result
