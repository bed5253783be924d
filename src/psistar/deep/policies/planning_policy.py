"""A policy that acts by a planner, and still answers a lone observation."""

from typing import Any

import numpy as np

from psistar.deep.core.arrays import Array
from psistar.deep.envs.masks import MASK
from psistar.deep.envs.vector import Observations
from psistar.deep.policies.distributions import masked
from psistar.deep.policies.planner import Planner
from psistar.deep.policies.policy import Policy, State
from psistar.deep.policies.recipe import Recipe


class PlanningPolicy(Policy):
    """Without its state, a planner may wait for ever, so then `reflex` answers, or else the plain `actor`."""

    planner: Planner
    reflex: Planner | None = None
    """The best candidate that needs no state, if the planner needs one."""

    @property
    def recipe(self) -> Recipe:
        return self.planner.recipe

    @property
    def stateless(self) -> Planner | None:
        return self.reflex if self.recipe.stateful else self.planner

    def initial_state(self, count: int) -> State:
        return self.planner.initial_state(count, len(self.normalizer.mean))

    def step(self, observations: Observations, state: State, rng: Any = None) -> tuple[Array, State]:
        return self._by(self.planner, observations, state, rng)

    def planned(self, observations: Observations, *earlier: Observations) -> Array:
        state = self.initial_state(len(next(iter(observations.values()))))
        if earlier:
            state["step"] += self.recipe.execute
            state["history"] = np.stack([self.normalizer(each) for each in earlier], axis=1)
        return self.step(observations, state)[0]

    def act(self, observations: Observations, rng: Any = None) -> Array:
        planner = self.stateless
        return self._by(planner, observations, {}, rng)[0] if planner else Policy.act(self, observations, rng)

    def _by(self, planner: Planner, observations: Observations, state: State, rng: Any) -> Any:
        encoded, state = planner(self.normalizer(observations), state, rng)
        return self.actions.decode(masked(encoded, observations.get(MASK))), state
