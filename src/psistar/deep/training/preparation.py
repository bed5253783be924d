"""From a spec to its problem: reading the demonstrations, and holding them to what the method needs."""

import math
from dataclasses import replace

import numpy as np
from gymnasium.spaces import Box

from psistar.deep.data.problem import DEFAULT_LIMIT, Problem
from psistar.deep.envs.episodes import play, success_rate
from psistar.deep.envs.masks import MASK, allowed
from psistar.deep.envs.task import NoTask, Task
from psistar.deep.envs.vector import Observations
from psistar.deep.envs.watching import Endings, at_random, watch
from psistar.deep.policies.scaling import fit_action_scaler
from psistar.deep.rewards.saved import LearnedReward
from psistar.deep.training.presets import name_of
from psistar.deep.training.spec import RunSpec
from psistar.demos import Demos, infer_spaces
from psistar.demos.goal import Goal
from psistar.errors import InputError

WATCHING = 0.1
"""The share of a budget that watching the task may take."""


def endings_of(spec: RunSpec, demos: Demos, task: Task | None) -> Endings | None:
    """Watch the task, unless there is an error that names a method which would work."""
    needs, name = spec.whole_method().needs, name_of(spec.method)
    if task is None and needs.task:
        raise InputError(f"{name} needs a task to act in. Give --env, or use --method bc, which needs none.")
    demos = _visible(spec, demos)
    needed = needs.actions == "required" or (needs.actions == "expected" and not spec.state_only)
    if demos.actions is None and needed:
        lack = "--state-only hides them" if spec.state_only else "these demonstrations have none"
        raise InputError(
            f"{name} needs the expert's actions, and {lack}. "
            "--method gail --state-only, with --env, learns from observations alone, as does airl."
        )
    if needs.successors and not len(demos.successors()[0]):
        raise InputError(
            f"{name} needs each step's next observation, and these are independent pairs. "
            "Record whole episodes, or use --method gail, which needs none."
        )
    steps, seconds = (WATCHING * (most or math.inf) for most in (spec.steps, spec.seconds))
    if task is None:
        return None
    endings = watch(task, demos, steps, seconds)
    if needs.task and (spec.selection.by == "success" or spec.add_success):
        return endings._replace(
            steps=endings.steps + _require_success(task, endings.step_limit or DEFAULT_LIMIT)
        )
    return endings


def _require_success(task: Task, limit: int) -> int:
    """The steps of one episode, since a task may say it only at the end."""
    envs, act = task.trial_envs(limit), at_random(task.action_space)

    def legal(observations: Observations) -> np.ndarray:
        return allowed(act(np.zeros(envs.count)), observations.get(MASK), task.action_space)

    if success_rate(play(lambda: legal, envs, [0], limit)) is None:
        raise InputError(
            'the task\'s info has no "success" or "is_success". Leave out --select-by and --add-success.'
        )
    return envs.steps


def demos_as_used(spec: RunSpec, demos: Demos, task: Task | None, endings: Endings | None) -> Demos:
    if task and endings:  # before thinning, since the step limit can reveal where episodes end
        demos = endings.settle(demos, task, bool(spec.source.ends))
    return spec.source.used(_visible(spec, demos), spec.seed, spec.keep_failed)


def _visible(spec: RunSpec, demos: Demos) -> Demos:
    return replace(demos, actions=None) if spec.state_only else demos


def imitation_problem(
    spec: RunSpec, demos: Demos, task: Task | None, endings: Endings | None, goal: Goal | None
) -> Problem:
    needs, task = spec.whole_method().needs, task or NoTask(*infer_spaces(demos))
    if not task.playable and not isinstance(task.action_space, Box):
        demos = demos.noting(
            f"The actions are a few whole numbers, so were taken for choices: {task.action_space}."
        )
    task.step_limit = endings and endings.step_limit
    problem = Problem.of(demos, task, needs.successors, needs.whole_action_range)
    return replace(problem, endings=endings, goal=goal, steps=endings.steps if endings else 0)


def reinforcement_problem(spec: RunSpec, reward: LearnedReward | None, task: Task) -> Problem:
    if reward is None:
        return Problem.without_demos(task, spec.seed, spec.random_steps)
    discount = float(spec.learner.discount)
    task.wrap(lambda env: reward.wrap(env, discount))
    # The reward knows the scale of the states that matter.
    actions = fit_action_scaler(task.action_space)
    return Problem(None, task, reward.normalizer, actions, absorbing_discount=discount)
