"""Carrying runs out: one code path over an executor, whose every task watches over one process."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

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
    orders: bytes
    """Pickled, so that a cluster's worker need not import what they hold."""

    @classmethod
    def of(cls, folder: Path, spec: Any, machine: Any, tensorboard: bool, episodes: int) -> Job:
        """`episodes` are for the evaluation that follows training."""
        return cls(str(folder), pickle.dumps((spec, machine, tensorboard, episodes)))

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
                yield futures[future], _ending(future)
        finally:
            for future in futures:
                future.cancel()
            _called_off.set()


def _ending(future: Future[Ending]) -> Ending:
    try:
        return future.result()
    except CancelledError:
        return Ending("the scheduler was lost. Call the sweep again to go on.")
    except Exception as error:
        return Ending(f"{type(error).__name__}: {error}")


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
    # JAX would take three quarters of a GPU's memory in each process.
    environment = (
        {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        | dict(os.environ)
        | dict.fromkeys(THREAD_LIMITS, str(threads))
    )
    if threads == 1:  # else an update would run beside the simulator, on a second core
        environment["JAX_CPU_ENABLE_ASYNC_DISPATCH"] = "false"
    job.log.parent.mkdir(parents=True, exist_ok=True)
    fresh, began = not Path(job.folder, "settings.json").exists(), time.monotonic()
    for _ in range(ATTEMPTS):
        with job.log.open("ab") as log:
            start, status = log.tell(), _run(job, directory, environment, log.fileno())
        if status not in PRE_EMPTED or _called_off.is_set():
            break
        fresh = False
    if status == 0:
        return Ending(None, time.monotonic() - began if fresh else None)
    lines = job.log.read_bytes()[start:].decode(errors="replace").strip().splitlines()
    if status != 1 or not lines:
        return Ending(f"its process ended with status {status}.")
    return Ending(next((line for line in reversed(lines) if line.startswith("psistar ")), lines[-1]))


def _run(job: Job, directory: str, environment: dict[str, str], log: int) -> int:
    """The process saves and exits when its input closes, as it does when this one is killed."""
    command = [sys.executable, "-P", "-m", "psistar.app.cli.sweep_job", job.folder]
    streams: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log, "bufsize": 0}
    with subprocess.Popen(
        command, cwd=directory, env=environment, start_new_session=True, **streams
    ) as process:
        cast(IO[bytes], process.stdin).write(job.orders)
        while process.poll() is None and not _called_off.wait(0.02):
            pass
        if os.name == "posix":  # a task that hangs holding the GIL keeps the job from reading its input
            process.terminate()
    return process.returncode
