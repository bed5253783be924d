"""Gradient descent on a model, and loops of it."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from psistar.deep.core.arrays import Array


class Optimized[Model](eqx.Module):
    """A model beside its optimiser's state."""

    model: Model
    moments: Any

    @classmethod
    def start(cls, model: Model, optimiser: optax.GradientTransformation) -> Optimized[Model]:
        """For an optimiser whose state starts at zero, as Adam's does. NumPy's zeros save compilations."""
        shapes = jax.eval_shape(optimiser.init, eqx.filter(model, eqx.is_inexact_array))
        return cls(model, jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes))

    def step(
        self, optimiser: optax.GradientTransformation, loss: Callable[[Model], tuple[Array, Any]]
    ) -> tuple[Optimized[Model], Any]:
        """One step down `loss`, which returns its value and whatever else is to be passed on."""
        gradient, passed_on = eqx.filter_grad(loss, has_aux=True)(self.model)
        updates, moments = optimiser.update(
            gradient, self.moments, eqx.filter(self.model, eqx.is_inexact_array)
        )
        return Optimized(eqx.apply_updates(self.model, updates), moments), passed_on


def scan[Carry](
    step: Callable[[Carry, Any], tuple[Carry, Any]], carry: Carry, inputs: Any
) -> tuple[Carry, Any]:
    """`jax.lax.scan` that returns the mean of the outputs, and allows functions among the carry's leaves."""
    arrays, rest = eqx.partition(carry, eqx.is_array)

    def array_step(arrays: Any, x: Any) -> tuple[Any, Any]:
        carry, outputs = step(eqx.combine(arrays, rest), x)
        return eqx.filter(carry, eqx.is_array), outputs

    arrays, outputs = jax.lax.scan(array_step, arrays, inputs)
    return eqx.combine(arrays, rest), jax.tree.map(lambda output: output.mean(axis=0), outputs)


def polyak[Model](model: Model, goal: Model, tau: float) -> Model:
    """Polyak averaging: θ ← θ + τ(θ_goal − θ)."""
    return jax.tree.map(
        lambda old, new: old + tau * (new - old) if eqx.is_inexact_array(old) else old, model, goal
    )


def select[Model](condition: Array, chosen: Model, otherwise: Model) -> Model:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b) if eqx.is_array(a) else a, chosen, otherwise)
