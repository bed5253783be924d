"""Recorded choices as indices, with who made them, when and how often."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from psistar.demos import Demos, Episodes
from psistar.errors import InputError
from psistar.tabular.checks import index_array, nonnegative_array, refuse_where
from psistar.tabular.mdp import MDP

UNKNOWN = -1


@dataclass(frozen=True, eq=False, repr=False)
class Choices:
    """A panel of choices. Each field but `episodes` has one value for each row, and may be a list.

    A `Demos` is read as one in which each episode is a subject.
    """

    states: np.ndarray
    actions: np.ndarray
    successors: np.ndarray | None = None
    """The next states, and −1 where one is unknown."""
    steps: np.ndarray | None = None
    """How many steps of its episode came before. A horizon needs them."""
    subjects: np.ndarray | None = None
    """Who chose, by any labels. Standard errors are clustered by them, or else by episode."""
    periods: np.ndarray | None = None
    """When, by any labels that sort. Rewards that change go by them, or else by the steps."""
    counts: np.ndarray | None = None
    """How many choices the row stands for."""
    episodes: Episodes | None = None

    def __post_init__(self) -> None:
        checks: dict[str, Any] = {
            "states": lambda values: index_array("state", values),
            "actions": lambda values: index_array("action", values),
            "successors": lambda values: index_array("next state", values, lowest=UNKNOWN),
            "steps": lambda values: index_array("step", values),
            "subjects": np.ravel,
            "periods": np.ravel,
            "counts": lambda values: nonnegative_array("counts", values).ravel(),
        }
        for name, check in checks.items():
            if (values := getattr(self, name)) is not None:
                object.__setattr__(self, name, values := check(values))
                if len(values) != len(self):
                    raise InputError(f"There are {len(self):,} states but {len(values):,} {name}.")
        if not self.total:
            raise InputError("There is no choice: give a row, with a count above 0.")

    def __len__(self) -> int:
        return len(self.states)

    def __repr__(self) -> str:
        return f"Choices({len(self):,} rows)"

    @classmethod
    def of(cls, record: Record, n_states: int | None, n_actions: int | None) -> Choices:
        choices = record if isinstance(record, Choices) else _of_demos(record)
        for name, values, count in (
            ("state", choices.states, n_states),
            ("action", choices.actions, n_actions),
            ("next state", choices.following, n_states),
        ):
            if count is not None and values.max() >= count:
                index_array(name, values.clip(0), count)
        return choices

    @classmethod
    def within(cls, mdp: MDP, record: Record) -> Choices:
        choices = cls.of(record, mdp.n_states, mdp.n_actions)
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

    @cached_property
    def following(self) -> np.ndarray:
        return np.full(len(self), UNKNOWN) if self.successors is None else self.successors

    @cached_property
    def repeats(self) -> np.ndarray:
        return np.ones(len(self)) if self.counts is None else self.counts

    @cached_property
    def total(self) -> float:
        return float(self.repeats.sum())

    def weighted(self, weights: np.ndarray) -> Choices:
        return replace(self, counts=self.repeats * weights)

    def cells(self, mdp: MDP, by_step: bool = True) -> np.ndarray:
        """Each row's place in a flattened policy or, unless `by_step`, among the pairs."""
        pairs = self.states * mdp.n_actions + self.actions
        if not by_step or mdp.horizon in (None, 1):
            return pairs
        if self.steps is None:
            raise InputError(
                "With a horizon, a choice depends on its step, and these are independent pairs: "
                "mark the episodes' ends, or drop the horizon."
            )
        return pairs + self.steps * mdp.available.size

    def frequencies(self, mdp: MDP, by_step: bool, weights: Any = 1.0) -> np.ndarray:
        """How often each pair was chosen: (S, A), or with `by_step` in the shape of a policy."""
        shape = mdp.policy_shape if by_step else mdp.available.shape
        return np.bincount(self.cells(mdp, by_step), self.repeats * weights, np.prod(shape)).reshape(shape)


Record = Demos | Choices


def _of_demos(demos: Demos) -> Choices:
    if demos.actions is None or isinstance(demos.observations, dict):
        raise InputError("The exact methods need a state index and an action index in each row.")
    rows, following = demos.successors()
    successors = np.full(len(demos), UNKNOWN)
    if len(rows):
        successors[rows] = index_array("next state", following)  # type: ignore[arg-type]
    steps = demos.timesteps
    if steps is None and demos.episodes and not demos.episodes.thinned:
        steps = demos.episodes.positions
    return Choices(demos.observations, demos.actions, successors, steps, episodes=demos.episodes)
