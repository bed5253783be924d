"""Whether recorded actions lead out of their rows or into them, by an experiment on the task.

In a recording, an action is also a result of the states around it. Drawn at random, it is only a cause.
"""

import numpy as np

from psistar.deep.envs.masks import MASK, allowed
from psistar.deep.envs.task import Task
from psistar.demos import Demos, conform
from psistar.demos.arrays import as_matrix
from psistar.demos.columns import widths_of
from psistar.demos.mending import AFTER_ACTION, ROWS_PER_WEIGHT, inner_rows, states_at
from psistar.errors import InputError

STEPS = 1000
SIGNIFICANT = 2.0
"""Standard errors."""


def require_alignment(task: Task, demos: Demos, most_steps: float) -> int:
    """Refuse demonstrations whose steps follow from the next row's action. Gives the steps taken."""
    demos = conform(demos, task.observation_space, task.action_space, None)
    assert demos.actions is not None
    envs, rng = task.trial_envs(STEPS), np.random.default_rng(0)
    tried: list[tuple[np.ndarray, ...]] = []
    envs.reset([0], rng)
    while envs.steps + envs.count <= min(STEPS, most_steps):
        seen = {path: envs.observations[path] for path in widths_of(demos.observations)}
        drawn = demos.actions[rng.integers(len(demos), size=envs.count)]
        step = envs.step(drawn := allowed(drawn, envs.observations.get(MASK), task.action_space))
        real, then = np.flatnonzero(step.real), {path: step.observation[path] for path in seen}
        tried += zip(states_at(seen, real), as_matrix(drawn)[real], states_at(then, real), strict=True)
    if not tried or len(tried) < ROWS_PER_WEIGHT * (tried[0][0].size + tried[0][1].size):
        return envs.steps
    states, actions, following = (np.array(each, float) for each in zip(*tried, strict=True))
    # Δs = A·s + B·a, with each column weighed by how much of it the action explains.
    causes, changes = _beyond(states, actions), _beyond(states, following - states)
    effect = np.linalg.lstsq(causes, changes)[0]
    weights = (causes @ effect).var(axis=0) / (changes.std(axis=0) + 1e-9) ** 3

    rows = inner_rows(demos)
    states = states_at(demos.observations, rows)
    changes = _beyond(states, states_at(demos.observations, rows + 1) - states) * weights
    own, later = (
        _agreement(changes, _beyond(states, as_matrix(demos.actions[at])) @ effect * weights)
        for at in (rows, rows + 1)
    )
    if (later - own).mean() > SIGNIFICANT * (later - own).std() / np.sqrt(len(rows)):
        raise InputError(f"On this task, each step is the effect of the next row's action, {AFTER_ACTION}")
    return envs.steps


def _beyond(states: np.ndarray, values: np.ndarray) -> np.ndarray:
    """What a linear function of the states leaves unexplained."""
    inputs = np.column_stack([np.ones(len(states)), states])
    return values - inputs @ np.linalg.lstsq(inputs, values.astype(float))[0]


def _agreement(seen: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Each row's part in their correlation."""
    return (seen * predicted).sum(axis=1) / (np.linalg.norm(seen) * np.linalg.norm(predicted) + 1e-30)
