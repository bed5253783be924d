"""Which candidates a race has, and how much training each gets."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from psistar.deep.core.geometry import distances
from psistar.deep.data.problem import Problem
from psistar.deep.policies.architecture import Architecture
from psistar.deep.policies.recipe import Recipe
from psistar.deep.supervised.bc import MAX_UPDATES, Cloning
from psistar.deep.supervised.feature_search import can_aim
from psistar.demos import Demos
from psistar.demos.goal_inference import cycles
from psistar.errors import InputError

RECIPES = (
    Recipe(modes=1, sparsity=0.003),
    Recipe(chunk=8, execute=4, modes=8, sparsity=0.001),
    Recipe(chunk=16, execute=5, history=1, modes=8, hindsight=True),
    Recipe(chunk=4, execute=2, sparsity=0.002),
    Recipe(sparsity=0.005),
    Recipe(chunk=8, sparsity=0.003),
    Recipe(chunk=16, execute=4, history=1, modes=8, hindsight=True),
)
"""Sparse feedback suits a controller's few episodes, and long chunks suit people's."""
FEWEST_UPDATES, MANY_ROWS = 3000, 10_000
SAME, FORKING = 0.05, 0.01
"""Of the mean distance between states, and of the pairs."""
MAX_VALUES = 50_000_000


def recipes(settings: Cloning, problem: Problem, by_default: bool, own_network: bool) -> list[Recipe | None]:
    """None stands for the plain clone, which is no candidate where the settings fix a choice."""
    demos, fixed = problem.demos, settings.fixed
    assert demos is not None
    timed = demos.timed is not None
    if not timed and (max(fixed.get("chunk", 1), fixed.get("execute", 1)) > 1 or fixed.get("history")):
        kind = "thinned" if demos.episodes else "independent"
        raise InputError(
            f"chunks and history need successive steps, and these pairs are {kind}, so they have no time in "
            "them. Give whole episodes, without --stride, or leave those settings out."
        )
    if own_network or any(spec.kind == "image" for spec in problem.normalizer.specs):
        if fixed:
            raise InputError(f"{min(fixed)} is not for images, or a network of your own. Leave it out.")
        return [None]
    if not (fixed or (by_default and _worth_a_race(problem, demos))):
        return [None]
    aims = timed and can_aim(problem)
    if fixed.get("hindsight") and not aims:
        raise InputError("hindsight needs whole episodes of real numbers that show one goal. Leave it out.")
    choices = fixed if aims else fixed | {"hindsight": False}
    offered = [each for each in RECIPES if timed or each.chunk == 1]
    plain: list[Recipe | None] = [] if fixed else [None]
    if not problem.task.playable:  # a held-out error cannot tell one of two ways from the middle between them
        offered = [dataclasses.replace(each, modes=max(each.modes, Recipe().modes)) for each in offered]
        plain = [] if settings.candidates != 1 and _forks(problem) else plain
    usual = dict.fromkeys(_with(each, choices) for each in offered)
    return [*plain, *usual][: settings.candidates]


def _worth_a_race(problem: Problem, demos: Demos) -> bool:
    if problem.actions.spec.kind != "real" or len(demos) * len(problem.normalizer.mean) > MAX_VALUES:
        return False
    return bool(problem.goal) or (not cycles(demos) if demos.timed else _forks(problem))


def _forks(problem: Problem) -> bool:
    """Whether some states that are nearly the same have actions that are far apart."""
    sample = problem.expert.spread(1000)
    states, actions = (distances(each, each) for each in (sample.state, sample.action))
    nearest = np.arange(len(states)), (states + np.diag(np.full(len(states), np.inf))).argmin(axis=1)
    forking = (states[nearest] <= SAME * states.mean()) & (actions[nearest] > actions.mean())
    return bool(forking.mean() > FORKING)


def _with(recipe: Recipe, fixed: dict[str, Any]) -> Recipe:
    chunk = fixed.get("chunk", max(recipe.chunk, fixed.get("execute", 1)))
    execute = recipe.execute if chunk == recipe.chunk else max(1, chunk // 2)
    return dataclasses.replace(recipe, **{"chunk": chunk, "execute": execute} | fixed)


class Effort(NamedTuple):
    design: Architecture
    updates: int
    batch_size: int
    learning_rate: float


def effort(recipe: Recipe, settings: Cloning, plain: Architecture, rows: int) -> Effort:
    """A sparse policy needs little. Any other grows with the data, to twice the width and a layer more."""
    large, hidden = rows > MANY_ROWS and not recipe.sparsity, plain.hidden
    hidden = tuple(2 * size for size in (*hidden, *hidden[-1:])) if large else hidden
    updates = min(rows // 2, MAX_UPDATES) if large else FEWEST_UPDATES
    batch_size, rate = settings.batch_size * (1 + large), 1.5 * settings.learning_rate
    return Effort(
        Architecture(hidden, plain.activation), min(updates, int(settings.updates)), batch_size, rate
    )
