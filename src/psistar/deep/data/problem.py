"""Demonstrations and a task, checked against each other and put in the networks' terms."""

from dataclasses import dataclass, replace

import jax
import numpy as np

from psistar.deep.data.buffer import Buffer, Transitions
from psistar.deep.data.rollout import Collector, single_precision
from psistar.deep.envs.task import Task
from psistar.deep.policies.action_scaler import ActionScaler
from psistar.deep.policies.normalizer import ObservationNormalizer
from psistar.deep.policies.policy import Architecture, Policy
from psistar.demos import Demos, End
from psistar.demos.conform import conform
from psistar.demos.spaces import infer_spaces, leaves

DEFAULT_LIMIT = 1000
"""Where a task has no step limit, episodes are cut here, or at twice the longest demonstration."""


@dataclass(frozen=True)
class Problem:
    demos: Demos | None
    """None when the task's own reward is optimised."""
    task: Task | None
    """None for cloning without an environment."""
    encoder: ObservationNormalizer
    actions: ActionScaler
    steps: int = 0
    """Environment steps that setting it up took."""

    @classmethod
    def of(cls, demos: Demos, task: Task | None) -> "Problem":
        spaces = (task.observation_space, task.action_space) if task else infer_spaces(demos)
        demos = conform(demos, *spaces, task.step_limit if task else None)
        encoder, widening = ObservationNormalizer.fit(spaces[0], leaves(demos.observations)), 1.0
        if task and (starts := task.starts()):
            encoder, widening = encoder.covering(starts)
        return cls(demos, task, encoder, ActionScaler.fit(spaces[1], demos.actions, widening=widening))

    @classmethod
    def without_demos(cls, task: Task, seed: int = 0, steps: int = 0) -> "Problem":
        """For plain RL. About `steps` random steps show the scale of the observations."""
        space = task.observation_space
        blind = cls(
            None, task, ObservationNormalizer.from_bounds(space), ActionScaler.fit(task.action_space, None)
        )
        rng, envs = np.random.default_rng([seed, 2]), task.envs(1, blind.limit)
        if steps < envs.count:
            return blind
        walk = Collector(envs, rng).collect(
            blind.new_policy(rng, Architecture((), "tanh")), steps // envs.count
        )
        seen = jax.tree.map(lambda leaf: np.concatenate(leaf), walk.observation)
        return cls(None, task, ObservationNormalizer.from_bounds(space, seen), blind.actions, envs.steps)

    @property
    def limit(self) -> int:
        """The longest that an episode may be."""
        if self.task and self.task.step_limit:
            return self.task.step_limit
        episodes = self.demos.episodes if self.demos else None
        return max(DEFAULT_LIMIT, 2 * int(episodes.steps.max()) if episodes else 0)

    def with_whole_action_range(self) -> "Problem":
        """For DAgger, whose expert corrects mistakes with actions that it never needed in a demonstration."""
        assert self.task is not None
        assert self.demos is not None
        return replace(
            self, actions=ActionScaler.fit(self.task.action_space, self.demos.actions, whole_range=True)
        )

    def new_policy(self, rng: np.random.Generator, design: Architecture) -> Policy:
        return Policy.create(rng, self.encoder, self.actions, design)

    def expert(self, successors: bool = False) -> Buffer:
        """The demonstrations as a buffer. With `successors`, the rows that have one, if any do."""
        demos = self.demos
        assert demos is not None
        terminated = np.zeros(len(demos), bool) if demos.terminals is None else demos.terminals
        actions = None if demos.actions is None else self.actions.encode(demos.actions)
        rows = Transitions(leaves(demos.observations), actions, None, terminated)
        if successors and len((known := demos.successors())[0]):
            rows = jax.tree.map(lambda column: column[known[0]], rows)._replace(
                next_observation=leaves(known[1])
            )
        rows = jax.tree.map(lambda column: single_precision(column)[:, None], rows)
        episodes = demos.episodes
        rate = (episodes.ends == End.TERMINATED).sum() / episodes.steps.sum() if episodes else 0.0
        return Buffer(
            rows, self.encoder, np.array(len(rows.terminated), np.int32), np.array(rate, np.float32)
        )
