"""Rewards that are linear in features, w·φ: FEM takes w from the ℓ2 ball, and GTAL from the simplex."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from psistar.deep.core.arrays import Array, Metrics
from psistar.deep.core.settings import BelowOne, Count, Positive, Settings
from psistar.deep.core.usercode import Code, resolve
from psistar.deep.data.buffer import Batch, Buffer
from psistar.deep.data.view import View
from psistar.deep.envs.controllers import as_stored
from psistar.deep.rewards.adversary import Adversary, Game, Reward
from psistar.errors import InputError
from psistar.weights import ball_weights, simplex_weights

LOOK_AHEAD = 20
"""Rounds for which the present gap is taken to go on."""


class Basis(NamedTuple):
    """The fixed arrays behind φ."""

    game: Game
    view: View
    mean: Array = 0.0
    scale: Array = 1.0
    frequencies: Array = None
    phases: Array = None


class State(NamedTuple):
    basis: Basis
    gap: Array
    """μ_E − μ_π. Its last entry belongs to the absorbing state."""
    ascent: Array
    weights: Array


def _into_ball(w: Array) -> Array:
    return w / jnp.maximum(1, jnp.linalg.norm(w))


@dataclass(frozen=True)
class Linear(Settings, Adversary[State]):
    features: Code = None
    """Your own φ(observations, actions) for a batch, written in jax.numpy, as module:function."""
    basis: Literal["fourier", "quadratic"] = "fourier"
    """The built-in φ: standardised inputs x with Fourier features, or the paper's [x, (0.01x)², 1]."""
    fourier_features: Count = 256
    """How many random Fourier features there are."""
    batch_size: Count = 1024
    """Transitions from each side per estimate of the feature expectations."""
    smoothing: BelowOne = 0.8
    """How much of the last estimate each round keeps."""
    step_size: Positive | None = 0.01
    """How far each round's gap moves the weights. With None, they are the best response to the latest gap."""
    absorbing_feature: Positive = 5.0
    """The value of the feature that marks the absorbing state, where all others are 0."""

    def weights(self, gap: Array) -> Array:
        """The reward weights under which the expert is furthest ahead."""
        raise NotImplementedError

    def init(self, rng: np.random.Generator, game: Game, expert: Buffer) -> State:
        basis, examples = Basis(game, View.of(expert)), expert.spread()
        x = np.asarray(self._inputs(basis, examples), np.float32)
        if self.features or basis.view.beside == "action":
            std = x.std(axis=0)
            # States are standardised already, and one-hot columns are best left as they are.
            keep = np.arange(x.shape[1]) < (0 if self.features else examples.state.shape[1])
            keep |= not self.features and bool(game.policy.actor.sizes)
            basis = basis._replace(
                mean=np.where(keep, 0, x.mean(axis=0)), scale=np.where(keep | (std < 1e-6), 1, std)
            )
        if not self.features and self.basis == "fourier":
            # Wavelengths from a quarter of the demonstrations' radius up to all of it.
            radius = math.sqrt(((x - basis.mean) / basis.scale).var(axis=0).sum()) or 1.0
            sharpness = np.geomspace(1, 4, self.fourier_features) / radius
            frequencies = rng.standard_normal((x.shape[1], self.fourier_features)) * sharpness
            phases = rng.uniform(0, 2 * math.pi, self.fourier_features)
            basis = basis._replace(
                frequencies=frequencies.astype(np.float32), phases=phases.astype(np.float32)
            )
        size = 1 + jax.eval_shape(lambda batch: self._phi(basis, batch), examples).shape[1]
        return State(basis, *np.zeros((3, size), np.float32))

    def update(
        self, state: State, key: jax.Array, game: Game, expert: Buffer, learner: Buffer
    ) -> tuple[State, Metrics]:
        def expectations(side: Buffer, batch: Batch) -> Array:
            absorbed = side.absorbed(game.discount)
            return jnp.append(
                (1 - absorbed) * self._phi(state.basis, batch).mean(axis=0), absorbed * self.absorbing_feature
            )

        keys = jax.random.split(key)
        latest = expectations(expert, expert.sample(keys[0], self.batch_size))
        latest -= expectations(learner, learner.sample_recent(keys[1], self.batch_size, game.round_steps))
        gap = self.smoothing * state.gap + (1 - self.smoothing) * latest
        metrics = {"feature_gap": self.weights(gap) @ gap}
        if self.step_size is None:
            return State(state.basis, gap, gap, self.weights(gap)), metrics
        # Best responses cycle. So ascend: past gaps sum toward the answer, and the present one damps it.
        ascent = _into_ball(state.ascent + self.step_size * gap)
        lead = _into_ball(ascent + LOOK_AHEAD * self.step_size * gap)
        weights = jnp.linalg.norm(lead) * ball_weights(self.weights(lead))  # the lead sets only their size
        return State(state.basis, gap, ascent, weights), metrics

    def reward(self, state: State, batch: Batch) -> Reward:
        return Reward(
            self._phi(state.basis, batch) @ state.weights[:-1], state.weights[-1] * self.absorbing_feature
        )

    def _inputs(self, basis: Basis, batch: Batch) -> Array:
        if self.features is None:
            return basis.view(batch)
        observations = jax.tree.map(jnp.asarray, batch.rows.observation)
        actions = (
            basis.game.policy.actions.decode(jnp.asarray(batch.action))
            if basis.view.beside == "action"
            else None
        )
        try:
            phi = resolve(self.features)(as_stored(observations), actions)
            return jnp.asarray(phi, jnp.float32).reshape(len(batch.state), -1)
        except InputError:
            raise
        except Exception as error:
            cause = str(error).partition("\n")[0]
            raise InputError(
                f"the feature function failed with {type(error).__name__}: {cause} "
                "It must map a batch of observations and actions to rows of features, using jax.numpy."
            ) from error

    def _phi(self, basis: Basis, batch: Batch) -> Array:
        x = (self._inputs(basis, batch) - basis.mean) / basis.scale
        if self.features:
            return x
        if self.basis == "fourier":
            waves = jnp.cos(x @ basis.frequencies + basis.phases) * math.sqrt(2 / self.fourier_features)
            return jnp.concat([x / math.sqrt(x.shape[1]), 3 * waves], axis=1)
        per_action = basis.view.beside == "action" and bool(basis.game.policy.actor.sizes)
        x = batch.state if per_action else x
        phi = jnp.concat([x, (0.01 * x) ** 2, jnp.ones_like(x[:, :1])], axis=1)
        return (batch.action[:, :, None] * phi[:, None]).reshape(len(x), -1) if per_action else phi


@dataclass(frozen=True)
class FEM(Linear):
    """Feature expectation matching (Abbeel & Ng 2004): it shrinks ‖μ_E − μ_π‖₂."""

    def weights(self, gap: Array) -> Array:
        return ball_weights(gap)


@dataclass(frozen=True)
class GTAL(Linear):
    """Game-theoretic apprenticeship learning (Syed & Schapire 2008): it shrinks the worst feature's gap."""

    sharpness: Positive = 3.0
    """How strongly the weights favour the worst feature. A large value rewards that one alone."""

    def weights(self, gap: Array) -> Array:
        """On the simplex over [φ, −φ], so that overshooting the expert is a gap too."""
        both = jnp.concat([gap, -gap])
        up, down = jnp.split(simplex_weights(self.sharpness * both / (both.max() + 1e-12)), 2)
        return up - down
