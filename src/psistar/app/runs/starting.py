"""From a spec to a run in its folder."""

import os
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import NamedTuple

import gymnasium as gym

from psistar.app.runs.driver import drive
from psistar.app.runs.folder import PathLike, RunFolder
from psistar.app.runs.loading import Run, load_policy, load_reward
from psistar.app.runs.settings import describe
from psistar.app.runs.storage import write_json
from psistar.app.runs.watchdog import watchdog
from psistar.deep.core.machine import Machine
from psistar.deep.data.problem import Problem
from psistar.deep.envs.task import Task
from psistar.deep.training.preparation import (
    demos_as_used,
    endings_of,
    imitation_problem,
    reinforcement_problem,
)
from psistar.deep.training.spec import RunSpec
from psistar.deep.training.training import Training
from psistar.demos import save_demos
from psistar.demos.goal_inference import infer_goal
from psistar.demos.guards import require
from psistar.demos.load import log_notes
from psistar.errors import InputError


class Output(NamedTuple):
    """Where a run goes, and how it is shown. None of it changes the result."""

    out: PathLike | None
    overwrite: bool = False
    tensorboard: bool = False
    progress: bool = True
    process_started: float | None = None
    """Set by a command: its clock began with the process, which may be ended if the task hangs."""


def start(spec: RunSpec, machine: Machine, output: Output, trust: bool = False) -> Run:
    started = output.process_started or time.monotonic()
    if output.out is not None:
        RunFolder(output.out).require_room(output.overwrite)
    with watchdog(spec, started, may_kill=bool(output.process_started)):
        return launch(set_up(spec, machine, started, trust), output)


def set_up(spec: RunSpec, machine: Machine, started: float, trust: bool = False) -> Training:
    demos = spec.source.read(spec.demos) if spec.imitates else None
    env = demos.env_id if demos and spec.env is None else spec.env
    task = None if env is None else Task(env, spec.env_kwargs)
    continuous = bool(task and isinstance(task.action_space, gym.spaces.Box))
    spec = replace(spec, env=env).chosen(bool(task), continuous)
    if demos is None:
        problem = rewarded_problem(spec, task, trust)
    else:
        demos = demos_as_used(spec, demos, task, endings := endings_of(spec, demos, task))
        problem = imitation_problem(spec, demos, task, endings, infer_goal(demos))
        log_notes(problem.demos or demos, spec.demos)
    return Training(spec, problem, machine, started, load_policy)


def rewarded_problem(spec: RunSpec, task: Task | None, trust: bool) -> Problem:
    if task is None:
        raise InputError("name the task with --env.")
    saved = isinstance(spec.reward, str | os.PathLike)
    return reinforcement_problem(spec, load_reward(spec.reward, trust=trust) if saved else spec.reward, task)


def launch(training: Training, output: Output) -> Run:
    """Give a prepared run its folder, and train it. Beside a run that it is to replace, it is pending."""
    settings, demos = describe(training) | {"tensorboard": output.tensorboard}, training.problem.demos
    if output.tensorboard:
        if output.out is None:
            raise InputError("TensorBoard's log goes into the run's folder. Give out= too.")
        require("tensorboard", "tensorboard")
    with ExitStack() as held:
        held.enter_context(closing(training.problem.task))
        if output.out is None:
            return drive(training, settings, None, output.progress)
        folder = RunFolder(output.out)
        held.enter_context(folder.writing())
        folder.require_room(output.overwrite)  # another process may have got there before the lock was ours
        folder.pending.clear()
        folder = folder.pending if folder.begun else folder
        write_json(folder.settings, settings)
        if demos:
            save_demos(demos, folder.demos)
        return drive(training, settings, folder, output.progress)
