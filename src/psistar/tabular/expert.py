"""The forms in which an expert is known, and what each method needs of them."""

import numpy as np
from numpy.typing import ArrayLike

from psistar.demos import End
from psistar.errors import InputError
from psistar.tabular.chain import Chain, start_source
from psistar.tabular.checks import SUM_TOLERANCE, finite_array
from psistar.tabular.choices import Choices, Record
from psistar.tabular.features import FeatureArray, Features
from psistar.tabular.mdp import MDP
from psistar.tabular.measures import occupancy, over_steps, policy_from_occupancy

type Expert = Record | ArrayLike
"""Recorded choices, a policy, an occupancy measure or, where they suffice, feature expectations (K,).

A policy may be one action per state, as integers.
"""


def empirical_occupancy(mdp: MDP, demos: Record, *, by_step: bool = False) -> np.ndarray:
    """The occupancy measure that recorded choices estimate, with the same mass as an exact one.

    Step t of an episode counts γ^t. A record that stops is no end, so the rest of each episode is filled in
    by following the recorded choice frequencies through the dynamics. Independent pairs are taken as draws
    from the measure itself.
    """
    choices = Choices.within(mdp, demos)
    cloned = Chain(mdp, mdp.as_policy(policy_from_occupancy(mdp, choices.frequencies(mdp, by_step=False))))
    discounts = 1.0 if choices.steps is None else mdp.discount**choices.steps
    counted = choices.frequencies(mdp, by_step, discounts)
    if choices.episodes is None or choices.episodes.thinned or choices.counts is not None:
        if not counted.any():
            raise InputError("The discount leaves no weight on any recorded step: raise it.")
        return counted * (cloned.occupancy().sum() / counted.sum())
    rest = np.maximum(cloned.flow(_where_records_stop(mdp, choices)), 0)
    return (counted + (rest if by_step else over_steps(rest))) / len(choices.episodes)


def _where_records_stop(mdp: MDP, choices: Choices) -> np.ndarray:
    """The discounted flow into the state after each episode's last row."""
    source, episodes = np.zeros_like(start_source(mdp)), choices.episodes
    assert episodes is not None
    for row, length, end in zip(episodes.last_rows, episodes.rows, episodes.ends, strict=True):
        if mdp.terminal[choices.states[row]] or length == mdp.horizon:
            continue
        if choices.following[row] >= 0:
            targets, odds = choices.following[[row]], np.ones(1)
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
    if isinstance(expert, Record):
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
    if isinstance(expert, Record):
        return Choices.within(mdp, expert).frequencies(mdp, by_step=False)
    return over_steps(_pair_weights(mdp, expert))


def expert_expectations(mdp: MDP, features: Features, expert: Expert) -> np.ndarray:
    if isinstance(expert, Record) or (array := _as_array(mdp, expert)).ndim != 1:
        return features.expectations(expert_occupancy(mdp, expert))
    if len(array) != features.count:
        raise InputError(f"There are {features.count} features but {len(array)} feature expectations.")
    return array


def feature_expectations(mdp: MDP, features: FeatureArray, behaviour: Expert) -> np.ndarray:
    """μ = Σ ρ φ, of a policy, an occupancy measure or recorded choices."""
    return Features(mdp, features).expectations(expert_occupancy(mdp, behaviour))
