"""The calls that start and resume runs."""

import os
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from psistar.app.runs.driver import drive
from psistar.app.runs.folder import PathLike, RunFolder
from psistar.app.runs.loading import Run, load_policy, load_reward, load_run
from psistar.app.runs.settings import Stored, describe, file_hash
from psistar.app.runs.storage import read_snapshot, write_json
from psistar.deep.core.arrays import with_arrays
from psistar.deep.core.usercode import names_code
from psistar.deep.data.problem import Problem
from psistar.deep.envs.task import EnvLike, Task
from psistar.deep.evaluation.stopping import Budget
from psistar.deep.learners.learner import Learner
from psistar.deep.policies.action_scaler import ActionScaler
from psistar.deep.rewards.saved import LearnedReward
from psistar.deep.rewards.task_reward import TaskReward
from psistar.deep.supervised.bc import Cloning
from psistar.deep.supervised.dagger import DAgger
from psistar.deep.training.machine import Machine
from psistar.deep.training.spec import Method, Recipe, expert_learner
from psistar.deep.training.training import Training
from psistar.demos import conform, load_demos, save_demos
from psistar.demos.guards import require
from psistar.errors import InputError

EXPERT_STEPS = 500_000
WANDER_STEPS = 1000


def prepare(
    demos: Any,
    env: EnvLike | Task | None = None,
    *,
    method: Method | str | None = None,
    learner: Learner | str | None = None,
    cloning: Cloning | bool | None = None,
    preset: str | None = None,
    state_only: bool = False,
    episodes: int | None = None,
    stride: int = 1,
    steps: int | None = None,
    seconds: float | None = None,
    stop_early: bool | None = None,
    seed: int = 0,
    env_kwargs: Mapping[str, Any] | None = None,
    device: str = Machine.device,
    workers: int | None = None,
) -> Training:
    """Check everything and set a run up, without training. Iterate over the result to train by hand.

    Args:
        demos: `Demos`, or anything that `load_demos` takes.
        env: An id, a factory or a vector env. By default the task that the file names, if any.
        method: A method's name or settings, or your own adversary. GAIL, or BC where there is no task.
        learner: A learner's name or settings, or your own. SAC by default.
        cloning: False turns off every supervised use of the expert's actions. Or the warm start's settings.
        preset: "paper" for Ho & Ermon's settings, where a method or learner is given by name or not at all.
        state_only: Learn from observations alone.
        episodes: Use only the first so many episodes.
        stride: Use every so-manieth step of each.
        steps: Most environment steps, those spent on choosing a policy included.
        seconds: Most wall time.
        stop_early: Stop on a match or a plateau. By default, only with neither `steps` nor `seconds`.
        seed: One seed gives one result.
        env_kwargs: Keyword arguments for the task.
        device: Where the networks are trained: "cpu", "gpu", or one of several, such as "gpu:1".
        workers: Processes that step the task. By default one for each core if a step is slow, and else one.
    """
    started, budget = time.monotonic(), Budget(steps, seconds, stop_early)
    demos = load_demos(demos)
    env = demos.env_id if env is None else env
    task = env if env is None or isinstance(env, Task) else Task(env, env_kwargs)
    recipe = Recipe.choose(method, learner, cloning, seed, task.action_space if task else None, preset)
    if task:  # before thinning, since the step limit can reveal where episodes end
        demos = conform(demos, task.observation_space, task.action_space, task.step_limit)
    demos = recipe.usable(demos.thin(episodes, stride, seed), task is not None, state_only)
    return _training(Problem.of(demos, task), recipe, budget, Machine(device, workers), started)


def imitate(
    demos: Any,
    env: EnvLike | Task | None = None,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = True,
    tensorboard: bool = False,
    **options: Any,
) -> Run:
    """Learn a policy from demonstrations.

    Args:
        demos: `Demos`, or anything that `load_demos` takes.
        env: An id, a factory or a vector env.
        out: A folder to keep the run in.
        overwrite: Replace a run that is already there.
        progress: Show a live line on a terminal.
        tensorboard: Also log to TensorBoard, inside `out`.
        **options: Those of `prepare`: method, learner, cloning, steps, seconds, seed and so on.
    """
    source = Path(demos) if isinstance(demos, str | os.PathLike) else None
    return launch(prepare(demos, env, **options), out, overwrite, progress, tensorboard, source)


def train_expert(
    env: EnvLike,
    *,
    reward: LearnedReward | PathLike | None = None,
    learner: Learner | str = "sac",
    steps: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    env_kwargs: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = True,
    device: str = Machine.device,
    workers: int | None = None,
) -> Run:
    """Reinforcement learning on the task's reward or, with `reward`, on an AIRL run's alone."""
    budget, machine = Budget(steps, seconds), Machine(device, workers)
    training = prepare_expert(Task(env, env_kwargs), reward, learner, budget, seed, machine)
    return launch(training, out, overwrite, progress, reward=reward)


def prepare_expert(
    task: Task,
    reward: LearnedReward | PathLike | None,
    learner: Learner | str,
    budget: Budget,
    seed: int,
    machine: Machine,
    trust: bool = False,
) -> Training:
    recipe = Recipe(TaskReward(), expert_learner(learner, learned_reward=reward is not None), None, seed)
    budget = Budget(EXPERT_STEPS) if budget.open_ended else budget
    wander_steps = min(WANDER_STEPS, (budget.steps or EXPERT_STEPS) // 10)
    return Training(_expert_problem(task, reward, recipe, wander_steps, trust), recipe, budget, machine)


def launch(
    training: Training,
    out: PathLike | None,
    overwrite: bool = False,
    progress: bool = True,
    tensorboard: bool = False,
    source: Path | None = None,
    reward: LearnedReward | PathLike | None = None,
) -> Run:
    """Give a prepared run its folder, and train it."""
    problem = training.problem
    settings = describe(training, source if source and source.exists() else None, reward) | {
        "tensorboard": tensorboard
    }
    if tensorboard:
        if out is None:
            raise InputError("TensorBoard's log goes into the run's folder. Give out= too.")
        require("tensorboard", "tensorboard")
    folder = None if out is None else RunFolder(out)
    with ExitStack() as held:
        if problem.task:
            held.enter_context(closing(problem.task))
        if folder:
            folder.require_room(overwrite)
            held.enter_context(folder.writing())
            folder.require_room(overwrite)  # another process may have got there before the lock was ours
            folder.clear()
            write_json(folder.settings, settings)
            if problem.demos:
                save_demos(problem.demos, folder.demos)
        return drive(training, settings, folder, progress)


def resume(
    run: PathLike,
    env: EnvLike | None = None,
    *,
    steps: int | None = None,
    seconds: float | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    method: Method | None = None,
    learner: Learner | None = None,
    trust: bool = False,
    progress: bool = True,
    device: str = Machine.device,
    workers: int | None = None,
) -> Run:
    """Go on with a run from its last checkpoint, to its own budget or to a new total of `steps` or `seconds`.

    `env`, `env_kwargs`, `method` and `learner` are needed only where they were Python objects.
    """
    started, folder = time.monotonic(), RunFolder(run)
    stored = Stored(folder, trust)
    settings, extended = stored.values, steps is not None or seconds is not None
    if not extended and (folder.read_result() or {}).get("stopped") not in (None, "interrupted"):
        return load_run(run, getattr(learner or method, "network", None), trust)
    if not folder.begun:
        raise InputError(f"{folder.path} was stopped before it began. Start it again with the same command.")
    budget = Budget(**settings["budget"] | ({"steps": steps, "seconds": seconds} if extended else {}))
    parts = method or stored.part("method"), learner or stored.part("learner"), stored.part("cloning")
    recipe = Recipe(*parts, settings["seed"])
    with ExitStack() as held:
        held.enter_context(folder.writing())
        task = (
            held.enter_context(closing(stored.task(env, dict(env_kwargs or {})))) if settings["env"] else None
        )
        problem = _stored_problem(stored, task, recipe)
        training = _training(problem, recipe, budget, Machine(device, workers), started)
        if checkpoint := folder.read_checkpoint():
            training.restore(checkpoint)
        elif training.loop and folder.read_metrics():
            raise InputError(f"{folder.path} has lost its checkpoints, so it cannot go on. Start a new run.")
        if training.labeller and folder.labels.exists():
            training.labeller.earlier = load_demos(folder.labels, max_gb=float("inf"))
        settings["budget"] = vars(budget)
        write_json(folder.settings, settings)
        return drive(training, settings, folder, progress)


def _training(problem: Problem, recipe: Recipe, budget: Budget, machine: Machine, started: float) -> Training:
    method, oracle = recipe.method, None
    if isinstance(method, DAgger) and isinstance(method.expert, str | Path) and not names_code(method.expert):
        oracle = load_policy(method.expert)
        recipe = replace(recipe, method=replace(method, expert=str(Path(method.expert).resolve())))
    return Training(problem, recipe, budget, machine, started, oracle)


def _stored_problem(stored: Stored, task: Task | None, recipe: Recipe) -> Problem:
    about = stored.values["demos"]
    if about is None:
        assert task is not None
        if isinstance(reward := stored.values["reward"], dict):
            raise InputError("this run got its reward as a Python object, so it cannot be resumed.")
        return _expert_problem(task, reward, recipe, stored.values["wander_steps"], stored.trust)
    source = about["file"] and Path(about["file"])
    if source and source.exists() and file_hash(source) != about["file_sha256"]:
        raise InputError(
            f"{source} has changed since this run began. Start a new run to learn from it as it is now, "
            "or move it away to go on with the run's own copy of the demonstrations."
        )
    problem = Problem.of(stored.folder.read_demos(), task)
    if problem.demos is None or problem.demos.digest() != about["sha256"]:
        raise InputError(
            f"{stored.folder.demos} or the task has changed since this run began. Start a new run."
        )
    if not stored.folder.policy.exists():
        return problem
    # The networks go on with the scales that they were trained for, whatever would be chosen today.
    codecs = {"encoder": problem.encoder, "actions": problem.actions}
    return replace(problem, **with_arrays(codecs, read_snapshot(stored.folder.policy).arrays))  # type: ignore[arg-type]


def _expert_problem(
    task: Task, reward: LearnedReward | PathLike | None, recipe: Recipe, wander_steps: int, trust: bool
) -> Problem:
    if reward is None:
        return Problem.without_demos(task, recipe.seed, wander_steps)
    learned = reward if isinstance(reward, LearnedReward) else load_reward(reward, trust=trust)
    task.wrap(lambda env: learned.wrap(env, recipe.learner.discount if recipe.learner else None))
    # The reward knows the scale of the states that matter.
    return Problem(None, task, learned.encoder, ActionScaler.fit(task.action_space, None))
