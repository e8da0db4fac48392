import subprocess
import sys
import time

import pytest

# A separate program, so that it can be killed. Each task logs its start in a directory.
PROGRAM = """
import json, os, sys, time
from pathlib import Path
from fairlib.runner.run import run_plan
from fairlib.runner.tasks import Plan, Result, Task, derive_seed

def work(shared, n):
    Path(shared["log"], f"{n}-{os.getpid()}-{time.time_ns()}").touch()
    while n >= 4 and Path(shared["log"] + ".hold").exists():
        time.sleep(0.05)
    return Result({"value": derive_seed(n, shared["salt"])})

tasks = [Task(work, {"n": n}, {"n": n}, f"task {n}") for n in range(8)]
plan = Plan(tasks, lambda: {"log": sys.argv[1], "salt": 7})
entries = run_plan(plan, jobs=2, scheduler=sys.argv[2])
print(json.dumps([entry.record["value"] for entry in entries]))
"""


def wait_until(condition, timeout_seconds=120):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


class Program:
    def __init__(self, directory):
        self.log, self.hold = directory / "log", directory / "log.hold"
        self.log.mkdir()
        self.processes = []

    wait_until = staticmethod(wait_until)

    def start(self, scheduler=""):
        command = [sys.executable, "-c", PROGRAM, str(self.log), scheduler]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.processes.append(subprocess.Popen(command, text=True, start_new_session=True, **pipes))
        return self.processes[-1]

    def started(self):
        """The (task, process) of every start so far."""
        return [tuple(map(int, file.name.split("-")[:2])) for file in self.log.iterdir()]

    def held_workers(self):
        return {pid for task, pid in self.started() if task >= 4}


@pytest.fixture
def program(tmp_path):
    program = Program(tmp_path)
    yield program
    program.hold.unlink(missing_ok=True)
    for process in program.processes:
        process.kill()
        process.wait()
