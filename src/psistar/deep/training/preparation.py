"""From a spec to its problem: reading the demonstrations, and holding them to what the method needs."""

from dataclasses import replace

from psistar.deep.data.problem import Problem
from psistar.deep.envs.task import NoTask, Task
from psistar.deep.policies.scaling import fit_action_scaler
from psistar.deep.rewards.saved import LearnedReward
from psistar.deep.training.presets import name_of
from psistar.deep.training.spec import RunSpec
from psistar.demos import Demos, infer_spaces
from psistar.errors import InputError


def demos_as_used(spec: RunSpec, demos: Demos, task: Task | None) -> Demos:
    """Thinned, and without actions if those are hidden; or an error that names a method which would work."""
    needs, name = spec.whole_method().needs, name_of(spec.method)
    if task:  # before thinning, since the step limit can reveal where episodes end
        demos = task.conform(demos)
    elif needs.task:
        raise InputError(f"{name} needs a task to act in. Give --env, or use --method bc, which needs none.")
    demos = spec.source.thin(demos, spec.seed)
    if demos.actions is None or spec.state_only:
        if needs.actions == "required" or (needs.actions == "expected" and not spec.state_only):
            lack = "--state-only hides them" if spec.state_only else "these demonstrations have none"
            raise InputError(
                f"{name} needs the expert's actions, and {lack}. "
                "--method gail --state-only, with --env, learns from observations alone."
            )
        demos = replace(demos, actions=None)
    if needs.successors and not len(demos.successors()[0]):
        raise InputError(
            f"{name} needs each step's next observation, and these are independent pairs. "
            "Record whole episodes, or use --method gail, which needs none."
        )
    return demos


def imitation_problem(spec: RunSpec, demos: Demos, task: Task | None) -> Problem:
    needs = spec.whole_method().needs
    return Problem.of(demos, task or NoTask(*infer_spaces(demos)), needs.successors, needs.whole_action_range)


def reinforcement_problem(spec: RunSpec, reward: LearnedReward | None, task: Task) -> Problem:
    if reward is None:
        return Problem.without_demos(task, spec.seed, spec.random_steps)
    discount = float(spec.learner.discount)
    task.wrap(lambda env: reward.wrap(env, discount))
    # The reward knows the scale of the states that matter.
    return Problem(None, task, reward.normalizer, fit_action_scaler(task.action_space))
