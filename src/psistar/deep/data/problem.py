"""Demonstrations and a task, fitted to each other and put in the networks' terms."""

import functools
from dataclasses import dataclass, replace

import jax
import numpy as np

from psistar.deep.data.buffer import Buffer, Transitions
from psistar.deep.data.collector import Collector
from psistar.deep.envs.task import Task
from psistar.deep.envs.watching import Endings
from psistar.deep.policies.action_scaler import ActionScaler
from psistar.deep.policies.architecture import Architecture
from psistar.deep.policies.normalizer import ObservationNormalizer
from psistar.deep.policies.policy import Policy
from psistar.deep.policies.scaling import fit_action_scaler, fit_normalizer, normalizer_from_bounds, widened
from psistar.demos import Demos, End, conform, leaves
from psistar.demos.goal import Goal

DEFAULT_LIMIT = 1000
"""Where a task has no step limit, episodes are cut here, or at twice the longest demonstration."""


@dataclass(frozen=True)
class Problem:
    demos: Demos | None
    """None in reinforcement learning."""
    task: Task
    normalizer: ObservationNormalizer
    actions: ActionScaler
    successors: bool = False
    """Whether to learn only from the rows that have a next observation, if any do."""
    steps: int = 0
    """Environment steps that setting it up took."""
    endings: Endings | None = None
    """None if the task was not watched."""
    goal: Goal | None = None
    absorbing_discount: float | None = None
    """Where a termination's reward is for all the steps after it, the γ that those were summed with."""

    @classmethod
    def of(cls, demos: Demos, task: Task, successors: bool = False, whole_range: bool = False) -> Problem:
        """With `whole_range`, the policy may use all of the action bounds, whatever was demonstrated."""
        demos = conform(demos, task.observation_space, task.action_space, None)
        normalizer, widening = fit_normalizer(task.observation_space, leaves(demos.observations)), 1.0
        if starts := task.starts():
            normalizer, widening = widened(normalizer, starts)
        actions = fit_action_scaler(task.action_space, demos.actions, whole_range, widening)
        return cls(demos, task, normalizer, actions, successors or demos.actions is None)

    @classmethod
    def without_demos(cls, task: Task, seed: int = 0, steps: int = 0) -> Problem:
        """For plain RL. About `steps` random steps show the scale of the observations."""
        space = task.observation_space
        blind = cls(None, task, normalizer_from_bounds(space), fit_action_scaler(task.action_space))
        rng, envs = np.random.default_rng([seed, 2]), task.envs(1, blind.limit)
        if steps < envs.count:
            return blind
        at_random = blind.new_policy(rng, Architecture((), "tanh"))
        walk = Collector(envs, rng).collect(at_random, steps // envs.count)
        seen = jax.tree.map(np.concatenate, walk.observation)
        return cls(None, task, normalizer_from_bounds(space, seen), blind.actions, steps=envs.steps)

    @property
    def limit(self) -> int:
        """The longest that an episode may be."""
        episodes = self.demos.episodes if self.demos else None
        return self.task.step_limit or max(DEFAULT_LIMIT, 2 * int(episodes.steps.max()) if episodes else 0)

    @property
    def ending_rate_known(self) -> bool:
        """False where no demonstration is known to terminate, and yet a termination may be no fall."""
        if self.demos is None or (self.demos.episodes and (self.demos.episodes.ends == End.TERMINATED).any()):
            return True
        marked = self.demos.episodes and (self.demos.episodes.ends == End.TRUNCATED).any()
        return self.goal is None and bool(marked or (self.endings and self.endings.falls))

    @property
    def terminates(self) -> bool:
        """Whether most demonstrations do."""
        return bool(self.demos and self.demos.episodes and self.demos.episodes.mostly_terminated)

    @property
    def steady(self) -> bool:
        """Whether the expert, for all that is known, heads for no end."""
        return not (self.goal or self.terminates)

    @property
    def constant_columns(self) -> np.ndarray:
        """Those of a state that never vary in the demonstrations. Images have no columns, and give none."""
        specs, seen = self.normalizer.specs, self.expert.rows.observation
        if any(spec.kind == "image" for spec in specs):
            return np.zeros(0, bool)
        return np.concatenate([spec.constant_columns(seen[spec.path][:, 0]) for spec in specs])

    def new_policy(self, rng: np.random.Generator, design: Architecture) -> Policy:
        return Policy.create(rng, self.normalizer, replace(self.actions, masked=self.task.masked), design)

    @functools.cached_property
    def expert(self) -> Buffer:
        """The demonstrations as a buffer, which is empty if there are none."""
        if (demos := self.demos) is None:
            return Buffer.holding(Transitions({}, None, None, np.zeros(0, bool)), self.normalizer)
        terminated = np.zeros(len(demos), bool) if demos.terminals is None else demos.terminals
        actions = None if demos.actions is None else self.actions.compact(demos.actions)
        rows = Transitions(leaves(demos.observations), actions, None, terminated)
        if self.successors and len((known := demos.successors())[0]):
            rows = jax.tree.map(lambda column: column[known[0]], rows)
            rows = rows._replace(next_observation=leaves(known[1]))
        episodes = demos.episodes
        rate = (episodes.ends == End.TERMINATED).sum() / episodes.steps.sum() if episodes else 0.0
        return Buffer.holding(rows, self.normalizer, rate, self.actions.spec.sizes)
