"""Against a real scheduler and two workers, all on loopback."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
from distributed import Client
from pandas.testing import assert_frame_equal

import fairlib
from fairlib.cli.main import main
from fairlib.runner.tasks import derive_seed


@pytest.fixture
def scheduler(tmp_path, program):
    def start_dask(*arguments):
        # The workers' cache is not the client's, so results can only come back by the connection.
        environment = os.environ | {"FAIRLIB_CACHE": str(tmp_path / "elsewhere")}
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *arguments, *loopback]
        program.processes.append(subprocess.Popen(command, cwd=tmp_path, env=environment))

    file = tmp_path / "scheduler.json"
    start_dask("scheduler", "--port", "0", "--scheduler-file", str(file))
    for _ in range(2):
        start_dask("worker", "--scheduler-file", str(file), "--nthreads", "1", "--no-nanny")
    with Client(scheduler_file=str(file), timeout=120, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
        return client.scheduler.address


def test_cluster_matches_local_run_after_worker_is_killed(scheduler, program, loans, tmp_path):
    options = {"classifiers": ["lr", "xgb"], "mitigators": ["massaging", "adaptive"], "folds": 2}
    local = fairlib.sensitivity(loans, candidates=2, cache=False, jobs=1, **options)
    assert_frame_equal(
        fairlib.sensitivity(loans, candidates=2, scheduler=scheduler, **options), local
    )

    program.hold.touch()
    process = program.start(scheduler)
    program.wait_until(lambda: len(program.held_workers()) == 2)
    listening = [
        connection.laddr.ip
        for child in program.processes
        for connection in psutil.Process(child.pid).net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert set(listening) == {"127.0.0.1"}
    assert program.held_workers() < {child.pid for child in program.processes}
    os.kill(min(program.held_workers()), signal.SIGKILL)
    program.hold.unlink()
    assert json.loads(process.communicate(timeout=120)[0]) == [derive_seed(n, 7) for n in range(8)]
    assert len(program.started()) > 8
    assert not (tmp_path / "elsewhere").exists()


def test_invalid_scheduler_address_raises(loans):
    with pytest.raises(fairlib.InputError, match="No Dask scheduler answers at nonsense://"):
        fairlib.sensitivity(loans, scheduler="nonsense://127.0.0.1:0")


def test_cancelled_task_exits_with_one_line(scheduler, loans, tmp_path, monkeypatch, capsys):
    submit = Client.submit

    def submit_and_cancel(client, *arguments, **options):
        future = submit(client, *arguments, **options, resources={"unavailable": 1})
        future.cancel()
        return future

    monkeypatch.setattr(Client, "submit", submit_and_cancel)
    monkeypatch.chdir(tmp_path)
    loans.X.assign(default=loans.y).to_csv("loans.csv", index=False)
    arguments = "stress loans.csv --target default --sensitive group --out report --quick"
    assert main([*arguments.split(), "--scheduler", scheduler]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("fairlib: The scheduler cancelled the fit")
