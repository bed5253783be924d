"""Asking an expert what it would have done in the learner's states."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from psistar.deep.core.snapshot import Snapshot
from psistar.deep.data.buffer import Transitions
from psistar.deep.data.problem import Problem
from psistar.deep.envs.controllers import as_stored, checked_action, observation_at
from psistar.deep.envs.vector import Observations
from psistar.demos import Demos, leaves


class Labeller:
    """Replaces a round's actions with the expert's, and keeps every label."""

    def __init__(self, expert: Callable[[Any], Any], problem: Problem, earlier: Demos | None) -> None:
        """`earlier` are labels from before a resumption. Those past the checkpoint are not asked again."""
        self._expert, self._earlier = expert, earlier
        self._task, self._actions = problem.task, problem.actions
        self._observations: list[Observations] = []
        self._labels: list[np.ndarray] = []

    @property
    def queries(self) -> int:
        return len(self._labels)

    def __call__(self, fresh: Transitions) -> Transitions:
        observations = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), fresh.observation)
        self._observations.append(observations)
        for row in range(fresh.terminated.size):
            self._labels.append(self._label(observations, row))
        labels = self._actions.encode(np.stack(self._labels[-fresh.terminated.size :]))
        return fresh._replace(action=labels.reshape(fresh.action.shape))

    def _label(self, observations: Observations, row: int) -> np.ndarray:
        earlier, at = self._earlier, self.queries
        if earlier and earlier.actions is not None and at < len(earlier):
            asked = leaves(earlier.observations)
            if all(np.array_equal(leaf[at], observations[path][row]) for path, leaf in asked.items()):
                return earlier.actions[at]
        observation = observation_at(self._task.observation_space, observations, row)
        return checked_action(self._expert, observation, self._task.action_space, "the expert")

    def demos(self) -> Demos | None:
        """The labels so far, as independent pairs."""
        if self.queries <= len(self._earlier or ()):
            return self._earlier
        held = self.snapshot()
        return Demos(as_stored(held.part("observations")), held.arrays["labels"])

    def snapshot(self) -> Snapshot:
        if not self._labels:
            return Snapshot({}, {})
        observations = jax.tree.map(lambda *parts: np.concatenate(parts)[: self.queries], *self._observations)
        return Snapshot.of({}, observations=observations, labels=np.stack(self._labels))

    def restore(self, snapshot: Snapshot) -> None:
        if snapshot.arrays:
            self._observations, self._labels = [snapshot.part("observations")], [*snapshot.arrays["labels"]]
