"""The forms in which an expert is known, and what each method needs of them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from psistar.demos import Demos, End
from psistar.errors import InputError
from psistar.tabular.chain import Chain, start_source
from psistar.tabular.checks import SUM_TOLERANCE, finite_array, index_array, refuse_where
from psistar.tabular.features import FeatureArray, Features
from psistar.tabular.mdp import MDP
from psistar.tabular.measures import occupancy, over_steps, policy_from_occupancy

Expert = Demos | ArrayLike
"""Recorded choices, a policy, an occupancy measure or, where they suffice, feature expectations (K,).

A policy may be one action per state, as integers.
"""


@dataclass(frozen=True, eq=False)
class Choices:
    """The rows of a `Demos`, as indices."""

    states: np.ndarray
    actions: np.ndarray
    successors: np.ndarray
    """−1 where it is unknown."""
    steps: np.ndarray | None
    """Each row's step within its episode, if that is known."""

    @classmethod
    def of(cls, demos: Demos, n_states: int | None, n_actions: int | None) -> "Choices":
        if demos.actions is None or isinstance(demos.observations, dict):
            raise InputError("The exact methods need a state index and an action index in each row.")
        states = index_array("state", demos.observations, n_states)
        rows, following = demos.successors()
        successors = np.zeros(len(states))
        successors[rows] = np.ravel(following)  # type: ignore[arg-type]
        known = np.isin(np.arange(len(states)), rows, kind="table")
        successors = np.where(known, index_array("next state", successors, n_states), -1)
        steps = None if demos.timesteps is None else index_array("step", demos.timesteps)
        if steps is None and demos.episodes and not demos.episodes.thinned:
            steps = demos.episodes.positions
        return cls(states, index_array("action", demos.actions, n_actions), successors, steps)

    @classmethod
    def within(cls, mdp: MDP, demos: Demos) -> "Choices":
        choices = cls.of(demos, mdp.n_states, mdp.n_actions)
        refuse_where(
            ~mdp.available[choices.states, choices.actions],
            lambda row: (
                f"The choice at index {row} is action {choices.actions[row]} in state {choices.states[row]}, "
                "where that action is unavailable."
            ),
        )
        if mdp.horizon is not None and (steps := choices.steps) is not None:
            refuse_where(
                steps >= mdp.horizon,
                lambda row: (
                    f"The choice at index {row} is step {steps[row] + 1} of its episode, past the "
                    f"horizon of {mdp.horizon}."
                ),
            )
        return choices

    def counts(self, mdp: MDP, by_step: bool, weights: np.ndarray | None = None) -> np.ndarray:
        """How often each pair was chosen: (S, A), or with `by_step` in the shape of a policy."""
        shape = mdp.policy_shape if by_step else mdp.available.shape
        cells = self.states * mdp.n_actions + self.actions
        if len(shape) == 3 and mdp.horizon != 1:
            if self.steps is None:
                raise InputError(
                    "With a horizon, a choice depends on its step, and these are independent pairs: "
                    "mark the episodes' ends, or drop the horizon."
                )
            cells += self.steps * mdp.available.size
        return np.bincount(cells, weights, int(np.prod(shape))).reshape(shape).astype(float)


def empirical_occupancy(mdp: MDP, demos: Demos, *, by_step: bool = False) -> np.ndarray:
    """The occupancy measure that recorded choices estimate, with the same mass as an exact one.

    Step t of an episode counts γ^t. A record that stops is no end, so the rest of each episode is filled in
    by following the recorded choice frequencies through the dynamics. Independent pairs are taken as draws
    from the measure itself.
    """
    choices = Choices.within(mdp, demos)
    cloned = Chain(mdp, mdp.as_policy(policy_from_occupancy(mdp, choices.counts(mdp, by_step=False))))
    discounts = None if choices.steps is None else mdp.discount**choices.steps
    counted = choices.counts(mdp, by_step, discounts)
    if demos.episodes is None or demos.episodes.thinned:
        if not counted.any():
            raise InputError("The discount leaves no weight on any recorded step: raise it.")
        return counted * (cloned.occupancy().sum() / counted.sum())
    rest = np.maximum(cloned.flow(_where_records_stop(mdp, choices, demos)), 0)
    return (counted + (rest if by_step else over_steps(rest))) / len(demos.episodes)


def _where_records_stop(mdp: MDP, choices: Choices, demos: Demos) -> np.ndarray:
    """The discounted flow into the state after each episode's last row."""
    assert demos.episodes is not None
    source = np.zeros_like(start_source(mdp))
    for row, length, end in zip(
        demos.episodes.last_rows, demos.episodes.rows, demos.episodes.ends, strict=True
    ):
        if mdp.terminal[choices.states[row]] or length == mdp.horizon:
            continue
        if choices.successors[row] >= 0:
            targets, odds = choices.successors[[row]], np.ones(1)
        else:
            pair = choices.states[row] * mdp.n_actions + choices.actions[row]
            entries = slice(*mdp.transitions.indptr[pair : pair + 2])
            targets, odds = mdp.transitions.indices[entries], mdp.transitions.data[entries]
            fitting = odds * (mdp.terminal[targets] == (end == End.TERMINATED))
            odds = fitting / fitting.sum() if end != End.UNKNOWN and fitting.any() else odds
        (source if mdp.horizon is None else source[length])[targets] += mdp.discount**length * odds
    return source


def _as_array(mdp: MDP, expert: ArrayLike) -> np.ndarray:
    """An expert that is not a record. Only their type tells S actions from S feature expectations."""
    array = finite_array("expert", expert)
    if array.shape == (mdp.n_states,) and np.asarray(expert).dtype.kind in "iu":
        return mdp.always(array)
    return array


def _pair_weights(mdp: MDP, expert: ArrayLike) -> np.ndarray:
    array = _as_array(mdp, expert)
    if array.shape not in (mdp.available.shape, mdp.policy_shape):
        raise InputError(
            f"The expert has shape {array.shape}. Give recorded choices as Demos(observations=states, "
            f"actions=actions), or a policy or occupancy measure of shape {mdp.policy_shape}."
        )
    return mdp.as_pair_weights("expert", array)


def expert_occupancy(mdp: MDP, expert: Expert, *, by_step: bool = False) -> np.ndarray:
    if isinstance(expert, Demos):
        return empirical_occupancy(mdp, expert, by_step=by_step)
    array = _pair_weights(mdp, expert)
    # An occupancy whose rows all sum to 1 is its own policy, so the two cannot be confused.
    if (abs(array.sum(axis=-1) - 1) <= SUM_TOLERANCE).all():
        return occupancy(mdp, array, by_step=by_step)
    if not mdp.terminal.any() and abs(array.sum() / mdp.mass - 1) > 1e-3:
        raise InputError(
            f"The expert is neither a policy, whose rows sum to 1, nor an occupancy measure, whose mass is "
            f"{mdp.mass:g} here: its mass is {array.sum():g}."
        )
    if by_step and array.shape != mdp.policy_shape:
        raise InputError(f"With a horizon, give the expert's occupancy by step, as {mdp.policy_shape}.")
    return array if by_step else over_steps(array)


def expert_frequencies(mdp: MDP, expert: Expert) -> np.ndarray:
    """(S, A), in proportion in each state to how often the expert takes each action there."""
    if isinstance(expert, Demos):
        return Choices.within(mdp, expert).counts(mdp, by_step=False)
    return over_steps(_pair_weights(mdp, expert))


def expert_expectations(mdp: MDP, features: Features, expert: Expert) -> np.ndarray:
    if isinstance(expert, Demos) or (array := _as_array(mdp, expert)).ndim != 1:
        return features.expectations(expert_occupancy(mdp, expert))
    if len(array) != features.count:
        raise InputError(f"There are {features.count} features but {len(array)} feature expectations.")
    return array


def feature_expectations(mdp: MDP, features: FeatureArray, behaviour: Expert) -> np.ndarray:
    """μ = Σ ρ φ, of a policy, an occupancy measure or recorded choices."""
    return Features(mdp, features).expectations(expert_occupancy(mdp, behaviour))
