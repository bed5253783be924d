"""Numbered environments, dealt out between this process and any helper processes."""

import collections
import contextlib
import os
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.util import Finalize
from typing import Any, Literal

import cloudpickle
import gymnasium as gym

from psistar.errors import TrainingError

Verb = Literal["reset", "step"]
Calls = dict[int, Any]
"""A seed or an action, by the number of the environment that gets it."""

HELPER_ENVIRONMENT = {"JAX_PLATFORMS": "cpu", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def cores() -> int:
    """Those that this process may use, by its affinity and its container's quota."""
    import loky

    return loky.cpu_count()


def observation_of(reset: Any) -> Any:
    if not (isinstance(reset, tuple) and len(reset) == 2 and isinstance(reset[1], dict)):
        raise TrainingError("the task's reset must return (observation, info), as Gymnasium's do.")
    return reset[0]


class WorkerPool:
    """Environment n is made at its first use, in process n modulo the crew's size. Process 0 is this one."""

    def __init__(self, make: Callable[[], gym.Env]) -> None:
        self.envs: dict[int, gym.Env] = collections.defaultdict(make)
        self._helpers: list[tuple[Any, Connection]] = []

    @property
    def size(self) -> int:
        return 1 + len(self._helpers)

    def start(self, helpers: int, make: Callable[[], gym.Env]) -> None:
        """loky starts a process without running the user's script again, which `multiprocessing` would."""
        from loky.backend import get_context

        # Without this, Python would wait at its exit for the helpers of a task that nobody closed.
        Finalize(self, _stop, (self._helpers,), exitpriority=10)
        context, recipe = get_context("loky"), cloudpickle.dumps(make)
        for _ in range(helpers):
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs, recipe), env=HELPER_ENVIRONMENT)
            process.start()
            theirs.close()
            self._helpers.append((process, ours))

    def stop(self) -> None:
        _stop(self._helpers)

    def call(self, verb: Verb, calls: Calls) -> dict[int, Any]:
        """Each reset's observation, or each step's (observation, reward, terminated, truncated)."""
        if not self._helpers:
            return self._answer(verb, calls)
        own, *shares = ({n: calls[n] for n in calls if n % self.size == k} for k in range(self.size))
        busy = [(pipe, share) for (_, pipe), share in zip(self._helpers, shares, strict=True) if share]
        for pipe, share in busy:
            pipe.send((verb, share))
        answers = self._answer(verb, own)
        for pipe, _ in busy:
            answers |= _receive(pipe)
        return answers

    def _answer(self, verb: Verb, calls: Calls) -> dict[int, Any]:
        if verb == "reset":
            return {n: observation_of(self.envs[n].reset(seed=seed)) for n, seed in calls.items()}
        return {n: _without_info(*self.envs[n].step(action)) for n, action in calls.items()}


def _stop(helpers: list[tuple[Any, Connection]]) -> None:
    for _, pipe in helpers:
        pipe.close()
    while helpers:
        process, _ = helpers.pop()
        process.join(5)
        if process.is_alive():  # its simulator hangs
            os.kill(process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))


def _without_info(observation: Any, reward: Any, terminated: Any, truncated: Any, info: Any) -> Any:
    return observation, reward, terminated, truncated


def _receive(pipe: Connection) -> dict[int, Any]:
    try:
        answer = pipe.recv()
    except (EOFError, ConnectionError):
        answer = "a crash of the process that stepped it"
    if isinstance(answer, str):
        raise TrainingError(f"the task failed with {answer}")
    return answer


def _serve(pipe: Connection, recipe: bytes) -> None:
    """A helper's life. It ends when the pipe closes, so a signal to the whole group leaves time to save."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    crew = WorkerPool(lambda: cloudpickle.loads(recipe)())
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            request = pipe.recv()
            try:
                pipe.send(crew.call(*request))
            except Exception as error:
                pipe.send(f"{type(error).__name__}: {error}")
    for env in crew.envs.values():
        env.close()
