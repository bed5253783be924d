"""Practice on a frozen planner: the learner sees what it sees and plans, and acts by a small correction."""

import dataclasses
from collections.abc import Sequence

import jax
import numpy as np

from psistar.deep.core.array_spec import ArraySpec
from psistar.deep.data.buffer import Buffer, Transitions
from psistar.deep.data.problem import Problem
from psistar.deep.envs.vector import Envs, EnvsWrapper, Observations, Step
from psistar.deep.policies.action_scaler import ActionScaler
from psistar.deep.policies.architecture import Architecture
from psistar.deep.policies.normalizer import ObservationNormalizer
from psistar.deep.policies.planning_policy import PlanningPolicy
from psistar.deep.policies.policy import Policy, State
from psistar.deep.supervised.windows import Windows


class ResidualEnvs(EnvsWrapper):
    """The task as the residual meets it, with the planner as a part of it."""

    def __init__(self, envs: Envs, clone: PlanningPolicy) -> None:
        super().__init__(envs)
        self._clone = clone

    @property
    def observations(self) -> Observations:  # type: ignore[override]
        return {"state": self.carried["situation"]}

    def reset(self, seeds: Sequence[int], reseed: np.random.Generator | None = None) -> None:
        super().reset(seeds, reseed)
        self.carried = self._planned(self.inner.observations, self._clone.initial_state(self.count))

    def step(self, actions: np.ndarray) -> Step:
        clone = self._clone
        step = self.inner.step(clone.actions.decode(clone.planner.corrected(self.carried["action"], actions)))
        self.carried = going_on = self._planned(step.observation, self.carried)
        if (anew := step.ended | ~step.real).any():
            starting = self._planned(self.inner.observations, clone.initial_state(self.count))
            self.carried = jax.tree.map(lambda a, b: np.where(anew, a.T, b.T).T.copy(), starting, going_on)
        return step._replace(observation={"state": going_on["situation"]})

    def _planned(self, observations: Observations, state: State) -> State:
        states, planner = self._clone.normalizer(observations), self._clone.planner
        inputs, action, state = planner.plan(states, state)
        return state | {"action": action, "situation": planner.situation(states, inputs, action)}


def demonstrated_residuals(clone: PlanningPolicy, problem: Problem) -> Buffer:
    """The expert's own corrections of what the planner would have begun at each of its steps."""
    windows, planner, expert = Windows.of(problem), clone.planner, problem.expert
    rows = np.arange(len(windows.states))
    inputs = planner.features(windows.states, windows.earlier(rows, planner.recipe.history))
    planned = planner.likeliest(windows.states, inputs)[:, 0]
    residuals = ((windows.actions - planned) / planner.reach).clip(-1, 1)
    situations = planner.situation(windows.states, inputs, planned)
    held = Transitions({"state": situations}, residuals, None, expert.rows.terminated[:, 0])
    return Buffer.holding(
        held, ObservationNormalizer.identity(situations.shape[1]), float(expert.ending_rate)
    )


def new_residual(rng: np.random.Generator, expert: Buffer, design: Architecture) -> Policy:
    """Its actions start near 0, so practice starts from the clone's own skill."""
    ones = np.ones(expert.rows.action.shape[-1], np.float32)
    scaler = ActionScaler(ArraySpec("action", "real", ones.shape, "float32"), -ones, ones)
    return Policy.create(rng, expert.normalizer, scaler, design)


def with_residual(clone: PlanningPolicy, residual: Policy) -> PlanningPolicy:
    return dataclasses.replace(clone, planner=dataclasses.replace(clone.planner, residual=residual.actor))
