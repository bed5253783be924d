"""What demonstrations achieve: a test of an episode, its words, and a wrapper that pays for it."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from psistar.demos.arrays import BARE, as_matrix, as_observations, as_steps, leaves, walk
from psistar.demos.columns import as_columns
from psistar.demos.record import Demos
from psistar.errors import InputError

AWAITED = 1.5
"""Tolerances by which the awaited terms may miss, whatever the others do."""
EDGE = math.exp(-1)
SLOWING = 0.9
"""What shrinks to under this share in a step is on its way to rest."""
IN_SUMMARY = 3
RESTS = "and it comes to rest within half of that"


class Term(NamedTuple):
    """x[plus] − x[minus] is within `tolerance` of `centre`. A `minus` of −1 stands for no column."""

    plus: int
    minus: int
    centre: float
    tolerance: float
    awaited: bool = False
    """It was still closing in on a fixed place, so it is what the recordings were stopped for."""

    def words(self, names: tuple[str, ...], verb: str) -> str:
        quantity = names[self.plus] + ("" if self.minus < 0 else f" − {names[self.minus]}")
        decimals = -math.floor(math.log10(self.tolerance))
        tolerance, centre = round(self.tolerance, decimals + 1), round(self.centre, decimals + 1) + 0.0
        centre *= abs(centre) > self.tolerance / 20
        return f"{quantity} {verb} within {tolerance:.10g} of {centre + 0.0:.10g}"


Condition = tuple[Term, ...]


class Event(NamedTuple):
    """A rare action that every demonstration takes, and where it is taken."""

    action: Term
    where: Condition


def values(states: np.ndarray, plus: np.ndarray, minus: np.ndarray) -> np.ndarray:
    """(..., columns) to (..., terms)."""
    return states[..., plus] - np.where(minus < 0, 0, states[..., minus])


def deviations(states: np.ndarray, condition: Condition) -> np.ndarray:
    """(..., terms), signed, in units of each term's tolerance."""
    plus, minus, centre, tolerance, _ = map(np.array, zip(*condition, strict=True))
    return (values(states, plus, minus) - centre) / tolerance


def size(deviations: np.ndarray) -> np.ndarray:
    """Their root mean square, which forgives a term that was only a habit."""
    return np.sqrt((deviations**2).mean(axis=-1))


def gap(states: np.ndarray, condition: Condition) -> np.ndarray:
    """A condition holds where this is at most 1."""
    off, awaited = deviations(states, condition), np.array([term.awaited for term in condition])
    return np.maximum(size(off), size(off[..., awaited]) / AWAITED) if awaited.any() else size(off)


@dataclass(frozen=True, repr=False)
class Goal:
    """An episode reaches it if at some step it is at one of the `ends`, having had all the `events`."""

    widths: dict[str, int]
    """The parts of an observation that are its columns, in order."""
    names: tuple[str, ...]
    action_names: tuple[str, ...]
    ends: tuple[Condition, ...]
    events: tuple[Event, ...]
    demonstrated: float = 1.0
    """The share of the demonstrations that reach it."""
    rests: bool = False
    """The recordings were stopped on their way to rest there, so what counts is how an episode ends."""

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Goal:
        def condition(terms: list[list[Any]]) -> Condition:
            return tuple(Term(*term) for term in terms)

        events = tuple(Event(Term(*action), condition(where)) for action, where in saved["events"])
        names = tuple(saved["names"]), tuple(saved["action_names"])
        ends = tuple(map(condition, saved["ends"]))
        return cls(saved["widths"], *names, ends, events, saved["demonstrated"], saved.get("rests", False))

    def __call__(self, observations: Any, actions: Any = None) -> bool:
        """Whether an episode reaches the goal. Give all its observations, or one episode as `Demos`."""
        if isinstance(observations, Demos):
            if len(reached := self.reached(observations)) > 1:
                raise InputError("these are several episodes. `goal.reached(demos)` tests each.")
            return bool(reached[0])
        return self.arrival(as_observations("observations", observations, as_steps), actions) is not None

    def reached(self, demos: Demos) -> np.ndarray:
        """For each episode. Rows without episodes are taken for one."""
        return np.array([self.arrival(*episode) is not None for episode in demos.each_episode()])

    def arrival(self, observations: Any, actions: Any = None) -> int | None:
        """The first step at which the goal holds."""
        holds = self._course(observations, actions) >= EDGE
        return int(holds.argmax()) if holds.any() else None

    def closest(self, observations: Any, actions: Any = None) -> float:
        """An episode's greatest closeness."""
        return float(self._course(observations, actions).max())

    def closeness(self, observations: Any) -> np.ndarray:
        """exp(−gap) to the nearest end, for each row: 1 at its centre, and `EDGE` at its edge."""
        states = self._states(observations)
        gaps = [gap(states, end) for end in self.ends] or [np.zeros(len(states))]
        return np.exp(-np.min(gaps, axis=0))

    def lasting(self, closeness: np.ndarray) -> np.ndarray:
        """If it `rests`, a step is as close as the farthest after it, and a gap that stays is doubled."""
        if not self.rests:
            return closeness
        closing_in = closeness[-1] > closeness[-2:][0] ** SLOWING
        return np.minimum.accumulate(closeness[::-1])[::-1] ** (1 if closing_in else 2)

    def happening(self, observations: Any, actions: Any) -> np.ndarray:
        """(rows that have an action, events): whether each happens there."""
        if not self.events:
            return np.zeros((1, 0), bool)
        if actions is None:
            raise InputError("this goal includes an action. Call it as goal(observations, actions).")
        states = self._states(observations)
        states, taken = states[: len(actions)], as_matrix(np.asarray(actions))[: len(states)]
        return np.transpose(
            [(gap(taken, (act,)) <= 1) & (gap(states, at) <= 1 if at else True) for act, at in self.events]
        )

    def _course(self, observations: Any, actions: Any) -> np.ndarray:
        """The closeness at each step of an episode, and 0 before all the events have happened."""
        closeness = self.lasting(self.closeness(observations))
        ready = np.all(np.logical_or.accumulate(self.happening(observations, actions)), axis=1)
        return closeness * np.pad(ready, (0, len(closeness) - len(ready)), mode="edge")

    def _states(self, observations: Any) -> np.ndarray:
        parts = leaves(observations)
        if list(parts) == [BARE] and parts[BARE][0].size == len(self.names):
            return as_columns(parts, parts)
        if any(path not in parts or parts[path][0].size != width for path, width in self.widths.items()):
            given = {path: leaf[0].size for path, leaf in parts.items()}
            raise InputError(f"the goal is for steps with the columns {self.widths}, and these have {given}.")
        return as_columns(parts, self.widths)

    def wrap(self, env: gym.Env) -> gym.Env:
        """The environment with a reward of 1 at each step at which the goal holds, and 0 at the others."""
        if not isinstance(env, gym.Env):
            raise InputError("a goal wraps a single environment. Wrap each one before vectorising.")
        return GoalWrapper(env, self)

    @property
    def summary(self) -> str:
        events = [self._event_words(event, IN_SUMMARY) for event in self.events]
        ends = "; or ".join(self._listed(end, "ends", IN_SUMMARY) for end in self.ends)
        return f"The goal: {'; '.join(filter(None, [*events, ends]))}{f', {RESTS}' * self.rests}."

    def __str__(self) -> str:
        lines = [f"Reached by {self.demonstrated:.0%} of the demonstrations. Its terms must hold on average."]
        lines += [f"  {self._event_words(event, None)}" for event in self.events]
        for number, end in enumerate(self.ends):
            lines += ["or else"] * (number > 0) + [f"  {term.words(self.names, 'ends')}" for term in end]
        return "\n".join(lines + [RESTS] * self.rests)

    __repr__ = __str__

    def _event_words(self, event: Event, most: int | None) -> str:
        where = f", when {self._listed(event.where, 'is', most)}" if event.where else ""
        return event.action.words(self.action_names, "is at some step") + where

    def _listed(self, condition: Condition, verb: str, most: int | None) -> str:
        shown = [term.words(self.names, verb) for term in condition[:most]]
        more = len(condition) - len(shown)
        return ", ".join(shown) + (f", and {more} more like these" if more else "")


class GoalWrapper(gym.Wrapper):
    """The task's own reward moves to `info["task_reward"]`. `info["goal_reached"]` is the episode's test."""

    def __init__(self, env: gym.Env, goal: Goal) -> None:
        super().__init__(env)
        self._goal = goal
        self._begin(env.observation_space.sample())
        goal.closeness(self._seen)  # which refuses a task with other columns

    def _begin(self, observation: Any) -> None:
        self._seen = self._as_batch(observation)
        self._happened, self._reached = np.zeros(len(self._goal.events), bool), False

    def _as_batch(self, observation: Any) -> dict[str, np.ndarray]:
        return {path: np.array(leaf)[None] for path, leaf in walk(observation)}

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self._begin(observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._happened |= self._goal.happening(self._seen, [action])[0]
        observation, task_reward, terminated, truncated, info = self.env.step(action)
        before, self._seen = self._seen, self._as_batch(observation)
        closeness = np.r_[self._goal.closeness(before), self._goal.closeness(self._seen)]
        holds = bool(self._happened.all() and self._goal.lasting(closeness)[-1] >= EDGE)
        self._reached = holds or (self._reached and not self._goal.rests)
        more = {"task_reward": task_reward, "goal_reached": self._reached}
        return observation, float(holds), terminated, truncated, info | more
