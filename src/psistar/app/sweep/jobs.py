"""Carrying runs out: one code path over an executor, whose every task watches over one process."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

from psistar.deep.envs.workers import cores
from psistar.demos.guards import require
from psistar.errors import InputError

ATTEMPTS = 3
"""A run whose process was killed is resumed at once, until it has had this many."""
PRE_EMPTED = (-9, -signal.SIGTERM, 128 + signal.SIGTERM)
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PJRT_NPROC", "LOKY_MAX_CPU_COUNT")
CONNECT_SECONDS = 10

_called_off = threading.Event()


class Job(NamedTuple):
    folder: str
    command: list[str]
    """What follows `psistar`, without --out."""
    episodes: int
    """For the evaluation that follows training."""

    @property
    def log(self) -> Path:
        return Path(self.folder, "log.txt")


class Ending(NamedTuple):
    error: str | None
    seconds: float | None = None
    """Of the whole process, if one did all the work."""


def carry_out(
    jobs: Sequence[Job], at_once: int, scheduler: str | None = None
) -> Iterator[tuple[Job, Ending]]:
    """Each job as it ends, on this machine's cores or on a Dask cluster."""
    if not jobs:
        return
    threads = 1 if scheduler else max(1, cores() // at_once)
    _called_off.clear()
    with _dask(scheduler) if scheduler else ThreadPoolExecutor(at_once) as executor:
        futures = {executor.submit(supervise, job, os.getcwd(), threads): job for job in jobs}
        try:
            for future in as_completed(futures):
                error = future.exception()
                yield (
                    futures[future],
                    Ending(f"{type(error).__name__}: {error}") if error else future.result(),
                )
        finally:
            for future in futures:
                future.cancel()
            _called_off.set()


@contextlib.contextmanager
def _dask(address: str) -> Iterator[Executor]:
    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {address}: {error}. Start one with `dask scheduler`."
        ) from error
    with client:
        yield client.get_executor(pure=False)


def supervise(job: Job, directory: str, threads: int) -> Ending:
    """Run a job in a process of its own, so that a crash takes nothing else with it."""
    if not os.path.isdir(directory):
        return Ending(f"a worker cannot see {directory}. Start the sweep on shared storage.")
    environment = os.environ | dict.fromkeys(THREAD_LIMITS, str(threads))
    if threads == 1:  # else an update would run beside the simulator, on a second core
        environment["JAX_CPU_ENABLE_ASYNC_DISPATCH"] = "false"
    command = [sys.executable, "-P", "-m", "psistar.app.cli.sweep_job", json.dumps(job)]
    job.log.parent.mkdir(parents=True, exist_ok=True)
    fresh, began = not Path(job.folder, "settings.json").exists(), time.monotonic()
    for _ in range(ATTEMPTS):
        with job.log.open("ab") as log:
            start, status = log.tell(), _run(command, directory, environment, log.fileno())
        if status not in PRE_EMPTED or _called_off.is_set():
            break
        fresh = False
    if status == 0:
        return Ending(None, time.monotonic() - began if fresh else None)
    lines = job.log.read_bytes()[start:].decode(errors="replace").strip().splitlines()
    if status != 1 or not lines:
        return Ending(f"its process ended with status {status}.")
    return Ending(next((line for line in reversed(lines) if line.startswith("psistar ")), lines[-1]))


def _run(command: list[str], directory: str, environment: dict[str, str], log: int) -> int:
    """The process saves and exits when its input closes, as it does when this one is killed."""
    with subprocess.Popen(
        command,
        cwd=directory,
        env=environment,
        stdin=subprocess.PIPE,
        stdout=log,
        stderr=log,
        start_new_session=True,
    ) as process:
        while process.poll() is None and not _called_off.wait(0.02):
            pass
    return process.returncode
