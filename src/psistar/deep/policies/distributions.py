"""π(·|s) for a batch of states.

A *draw* is the raw sample, whose density is simple. Its *action* is what the task receives, encoded.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from psistar.deep.core.arrays import Array, clip, hottest, namespace, one_hot, split_columns

FORBIDDEN = -1e6
RAREST = 1e-3
"""Of a uniform policy's probability. A softmax that goes far below has no gradient left to come back by."""
REACH = 1.1
"""A squashed action is REACH·tanh(draw), clipped: experts sit on their bounds, and tanh alone never does."""


def censored_error(predicted: Array, action: Array) -> Array:
    """â − a for each entry, but 0 past a bound that a is on."""
    error = predicted - action
    return jnp.where((jnp.abs(action) >= 1) & (error * action > 0), 0, error)


def censored_squared_error(predicted: Array, action: Array) -> Array:
    """Its mean square over an action's entries, (N, width) to (N,)."""
    return (censored_error(predicted, action) ** 2).mean(axis=-1)


def cross_entropy(log_probs: Array, one_hot: Array, choices: int) -> Array:
    """Mean of −log π(a) over an action's independent choices, (N, width) to (N,)."""
    return -(one_hot * log_probs).sum(axis=-1) / choices


def masked(logits: Array, mask: Array | None) -> Array:
    """A forbidden value gets a probability of 0, and a logarithm that is still finite."""
    return logits if mask is None else namespace(logits).where(mask, logits, FORBIDDEN)


class Gaussian(NamedTuple):
    mean: Array
    log_std: Array
    squashed: bool

    def action(self, draw: Array) -> Array:
        return clip(self._stretch(draw), -1.0, 1.0)

    def mode(self) -> Array:
        return self.action(self.mean)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return self.mean + namespace(self.mean).exp(self.log_std) * rng.standard_normal(
            self.mean.shape, np.float32
        )

    def log_prob(self, draw: Array) -> Array:
        z = (draw - self.mean) * jnp.exp(-self.log_std)
        log_density = -0.5 * z**2 - self.log_std - 0.5 * math.log(2 * math.pi)
        if self.squashed:  # log(1 − tanh²), in a form that stays finite
            log_density -= math.log(4 * REACH) - 2 * (draw + jax.nn.softplus(-2 * draw))
        return log_density.sum(axis=-1)

    def draw_behind(self, action: Array) -> Array:
        return jnp.arctanh(action / REACH) if self.squashed else action

    def differentiable_action(self, key: jax.Array) -> tuple[Array, Array]:
        """An action and an entropy whose expectations a gradient can pass through."""
        draw = self.mean + jnp.exp(self.log_std) * jax.random.normal(key, self.mean.shape)
        return self.action(draw), -self.log_prob(draw)

    def kl(self, other: Gaussian) -> Array:
        """KL(self ‖ other)."""
        spread = jnp.exp(2 * self.log_std) + (self.mean - other.mean) ** 2
        return (other.log_std - self.log_std + 0.5 * spread * jnp.exp(-2 * other.log_std) - 0.5).sum(axis=-1)

    def cloning_loss(self, action: Array) -> Array:
        return censored_squared_error(self._stretch(self.mean), action)

    def excess(self, max_std: float) -> Array:
        """Σ (log σ − log σ_max)₊."""
        return jax.nn.relu(self.log_std - math.log(max_std)).sum(axis=1)

    def _stretch(self, draw: Array) -> Array:
        return REACH * namespace(draw).tanh(draw) if self.squashed else draw


class Categorical(NamedTuple):
    """Independent choices, their logits side by side. Draws and actions are both one-hot."""

    logits: Array
    sizes: tuple[int, ...]

    def action(self, draw: Array) -> Array:
        return draw

    def mode(self) -> Array:
        return self._best(self.logits)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        return self._best(self.logits + rng.gumbel(size=self.logits.shape))

    def log_prob(self, draw: Array) -> Array:
        return (draw * self._log_probs()).sum(axis=-1)

    def draw_behind(self, action: Array) -> Array:
        return action

    def differentiable_action(self, key: jax.Array) -> tuple[Array, Array]:
        """The probabilities themselves, which is exact for a critic that is linear in the one-hot action."""
        probs = jnp.exp(self._log_probs())
        return probs, -self.log_prob(probs)

    def kl(self, other: Categorical) -> Array:
        probs = jnp.exp(self._log_probs())
        return self.log_prob(probs) - other.log_prob(probs)

    def cloning_loss(self, action: Array) -> Array:
        return cross_entropy(self._log_probs(), action, len(self.sizes))

    def excess(self, max_std: float) -> Array:
        """The mean of (log π_min − log π(a))₊, to which forbidden values add nothing."""
        least = np.repeat(np.log(RAREST / np.array(self.sizes)), self.sizes)
        return jnp.where(self.logits > FORBIDDEN, jax.nn.relu(least - self._log_probs()), 0).mean(axis=1)

    def _log_probs(self) -> Array:
        choices = split_columns(self.logits, self.sizes)
        return jnp.concat([jax.nn.log_softmax(logits) for logits in choices], axis=-1)

    def _best(self, scores: Array) -> Array:
        return one_hot(hottest(scores, self.sizes), self.sizes)


Distribution = Gaussian | Categorical
