"""Numbered environments, dealt out between this process and any workers."""

import contextlib
import os
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.util import Finalize
from typing import Any

import cloudpickle
import gymnasium as gym

from psistar.deep.envs.pool import Calls, EnvPool, Verb
from psistar.errors import TrainingError

WORKER_ENVIRONMENT = {"JAX_PLATFORMS": "cpu", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def cores() -> int:
    """Those that this process may use, by its affinity and its container's quota."""
    import loky

    return loky.cpu_count()


class WorkerPool(EnvPool):
    """Environment n lives in process n modulo the pool's size. Process 0 is this one."""

    def __init__(self, local: EnvPool) -> None:
        self.envs, self.masked = local.envs, local.masked
        self._workers: list[tuple[Any, Connection]] = []

    def start(self, workers: int, make: Callable[[], gym.Env]) -> None:
        """loky starts a process without running the user's script again, which `multiprocessing` would."""
        from loky.backend import get_context

        # Without this, Python would wait at its exit for the workers of a task that nobody closed.
        Finalize(self, _stop, (self._workers,), exitpriority=10)
        context, recipe = get_context("loky"), cloudpickle.dumps(make)
        for _ in range(workers):
            ours, theirs = context.Pipe()
            process = context.Process(
                target=_serve, args=(theirs, recipe, self.masked), env=WORKER_ENVIRONMENT
            )
            process.start()
            theirs.close()
            self._workers.append((process, ours))

    def stop(self) -> None:
        _stop(self._workers)

    def call(self, verb: Verb, calls: Calls) -> dict[int, Any]:
        size = 1 + len(self._workers)
        own, *shares = ({n: calls[n] for n in calls if n % size == k} for k in range(size))
        busy = [(pipe, share) for (_, pipe), share in zip(self._workers, shares, strict=True) if share]
        for pipe, share in busy:
            pipe.send((verb, share))
        answers = super().call(verb, own)
        for pipe, _ in busy:
            answers |= _receive(pipe)
        return answers


def _stop(workers: list[tuple[Any, Connection]]) -> None:
    for _, pipe in workers:
        pipe.close()
    while workers:
        process, _ = workers.pop()
        process.join(5)
        if process.is_alive():  # its simulator hangs
            os.kill(process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))


def _receive(pipe: Connection) -> dict[int, Any]:
    try:
        answer = pipe.recv()
    except EOFError, ConnectionError:
        answer = "a crash of the process that stepped it"
    if isinstance(answer, str):
        raise TrainingError(f"the task failed with {answer}")
    return answer


def _serve(pipe: Connection, recipe: bytes, masked: bool) -> None:
    """A worker's life. It ends when the pipe closes, so a signal to the whole group leaves time to save."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    pool = EnvPool(lambda: cloudpickle.loads(recipe)(), masked)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            request = pipe.recv()
            try:
                pipe.send(pool.call(*request))
            except Exception as error:
                pipe.send(f"{type(error).__name__}: {error}")
    for env in pool.envs.values():
        env.close()
