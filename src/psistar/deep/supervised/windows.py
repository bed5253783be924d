"""The demonstrations as windows of time, and an epoch of fitting a planner to them."""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from psistar.deep.core.arrays import Array
from psistar.deep.core.optimize import Optimized, scan
from psistar.deep.data.problem import Problem
from psistar.deep.policies.architecture import Architecture
from psistar.deep.policies.planner import Planner
from psistar.deep.policies.recipe import Recipe
from psistar.deep.supervised.feature_search import find_anchor, find_features
from psistar.demos import leaves

IDLE = 0.1
"""The weight of a step at which nothing moves."""
WEIGHT_DECAY = 0.1
SOON, HORIZON = 0.8, 40
"""In hindsight, this share of the aims are at most so many steps past the chunk. The others are the end."""


class Windows(NamedTuple):
    """Normalised states and compact actions, with the first and the last row of each row's episode."""

    states: Array
    actions: Array
    first: Array
    last: Array

    @classmethod
    def of(cls, problem: Problem) -> Windows:
        """Rows that have no time in them are each an episode of their own."""
        demos = problem.demos
        assert demos is not None
        first = last = np.arange(len(demos))
        if episodes := demos.timed:
            first, last = (
                np.repeat(rows, episodes.rows) for rows in (episodes.first_rows, episodes.last_rows)
            )
        states = problem.normalizer(leaves(demos.observations))
        return cls(
            states,
            problem.actions.compact(np.asarray(demos.actions)),
            first.astype(np.int32),
            last.astype(np.int32),
        )

    def ahead(self, rows: Array, chunk: int) -> tuple[Array, Array]:
        """The rows (N, chunk) from these on, and which of them lie within the episode."""
        wanted, last = rows[:, None] + np.arange(chunk), self.last[rows][:, None]
        return wanted.clip(max=last), wanted <= last

    def earlier(self, rows: Array, history: int) -> list[Array]:
        return [self.states[(rows - back).clip(min=self.first[rows])] for back in range(1, history + 1)]

    def later(self, rows: Array, chunk: int, key: Array) -> Array:
        """States that the expert came to afterwards."""
        soon, delay = jax.random.uniform(key, (2, len(rows)))
        steps = jnp.where(soon < SOON, chunk + (HORIZON * delay).astype(int), len(self.states))
        return self.states[jnp.minimum(rows + steps, self.last[rows])]

    def weights(self) -> np.ndarray:
        """Each row's share of the batches. Idle rows are many, and would teach the policy to stand still."""
        rows = np.minimum(np.arange(len(self.states)) + 1, self.last)
        speeds = np.linalg.norm(self.states[rows] - self.earlier(rows, 1)[0], axis=1).astype(float)
        weights = np.clip(speeds / (speeds.mean() or 1), IDLE, 1)
        return weights / weights.sum()

    def new_planner(
        self, problem: Problem, recipe: Recipe, design: Architecture, rng: np.random.Generator
    ) -> Planner:
        rows = np.arange(len(self.states))
        features = find_features(problem, self.states, rows == self.first, recipe)
        anchor, scale = find_anchor(problem, self.states, self.actions, self.ahead(rows, recipe.chunk)[0])
        inputs = features(self.states[:1], self.earlier(rows[:1], recipe.history)).shape[1:]
        network = design.build(rng, (inputs,), recipe.modes * (1 + recipe.chunk * anchor.size))
        # Modes that start alike would stay alike.
        network = eqx.tree_at(lambda each: each.layers[-1].weight, network, replace_fn=lambda w: 10 * w)
        return Planner(features, network, anchor, scale, None, recipe, problem.actions.spec.sizes, design)


def group_lasso(weights: Array) -> Array:
    """Σᵢ ‖Wᵢ‖ over the inputs i of the first layer. It switches off those that a policy can do without."""
    return jnp.sqrt((weights**2).sum(axis=1) + 1e-8).sum()


@eqx.filter_jit
def planning_epoch(
    optimized: Optimized, planner: Planner, windows: Windows, rows: Array, rates: Array, seed: Array
) -> tuple[Optimized, Array]:
    """After the batches `rows`, each at its rate: the planner's network, and its mean loss."""
    recipe = planner.recipe

    def step(optimized: Optimized, inputs: tuple[Array, Array, Array]) -> tuple[Optimized, Array]:
        rows, rate, key = inputs
        states = windows.states[rows]
        later = windows.later(rows, recipe.chunk, key) if recipe.hindsight else None
        features = planner.features(states, windows.earlier(rows, recipe.history), later)
        ahead, known = windows.ahead(rows, recipe.chunk)

        def loss(network: Array) -> tuple[Array, Array]:
            fitted = dataclasses.replace(planner, network=network)
            error = fitted.loss(states, features, windows.actions[ahead], known).mean()
            return error + recipe.sparsity * group_lasso(network.layers[0].weight), error

        return optimized.step(optax.adamw(rate, weight_decay=WEIGHT_DECAY), loss)

    keys = jax.random.split(jax.random.wrap_key_data(seed, impl="philox2x32"), len(rows))
    return scan(step, optimized, (rows, rates, keys))
