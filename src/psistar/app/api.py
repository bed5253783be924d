"""The calls that start and resume runs."""

import time
from collections.abc import Mapping
from typing import Any

from psistar.app.runs.folder import PathLike
from psistar.app.runs.loading import Run
from psistar.app.runs.resuming import go_on
from psistar.app.runs.starting import Output, set_up, start
from psistar.deep.core.machine import Machine
from psistar.deep.envs.task import EnvLike
from psistar.deep.rewards.task_reward import TaskReward
from psistar.deep.training.spec import RunSpec
from psistar.deep.training.training import Training


def prepare(
    demos: Any, env: EnvLike | None = None, *, device: str = "cpu", workers: int | None = None, **options: Any
) -> Training:
    """Check everything and set a run up, as `imitate` does. Iterate over the result to train by hand."""
    return set_up(RunSpec(demos=demos, env=env).updated(options), Machine(device, workers), time.monotonic())


def imitate(
    demos: Any,
    env: EnvLike | None = None,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = True,
    tensorboard: bool = False,
    device: str = "cpu",
    workers: int | None = None,
    **options: Any,
) -> Run:
    """Learn a policy from demonstrations.

    Args:
        demos: `Demos`, or anything that `load_demos` takes.
        env: An id, a factory or a vector env. By default the task that the file names, if any.
        out: A folder to keep the run in.
        overwrite: Replace a run that is already there, once this one has ended.
        progress: Show a live line on a terminal.
        tensorboard: Also log to TensorBoard, inside `out`.
        device: Where the networks are trained: "cpu", "gpu", or one of several, such as "gpu:1".
        workers: Processes that step the task. By default one for each core if a step is slow, and else one.
        **options: Those of `RunSpec`: method, learner, cloning, preset, state_only, episodes, stride, steps,
            seconds, stop_early, seed and env_kwargs. A method or learner is a name, settings, or your own.
    """
    spec = RunSpec(demos=demos, env=env).updated(options)
    return start(spec, Machine(device, workers), Output(out, overwrite, tensorboard, progress))


def train_expert(env: EnvLike, *, reward: Any = None, **options: Any) -> Run:
    """Reinforcement learning on the task's reward or, with `reward`, on an AIRL run's alone.

    It takes 500,000 steps unless told otherwise. `options` are those of `imitate`.
    """
    return imitate(None, env, reward=reward, method=TaskReward(), **options)


def resume(
    run: PathLike,
    env: EnvLike | None = None,
    *,
    steps: int | None = None,
    seconds: float | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    method: Any = None,
    learner: Any = None,
    trust: bool = False,
    progress: bool = True,
    device: str = "cpu",
    workers: int | None = None,
) -> Run:
    """Go on with a run from its last checkpoint, to its own budget or to a new total of `steps` or `seconds`.

    Files that are damaged or missing are rebuilt. `env`, `env_kwargs`, `method` and `learner` are needed
    only where they were Python objects.
    """
    given = RunSpec(
        env=env, env_kwargs=env_kwargs or {}, method=method, learner=learner, steps=steps, seconds=seconds
    )
    return go_on(Output(run, progress=progress), given, Machine(device, workers), trust)
