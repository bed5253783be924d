"""The one network: a perceptron, behind a torso for each image in its input."""

import math
from typing import Any, Literal

import equinox as eqx
import numpy as np

from psistar.deep.core.arrays import Array, Module, namespace, split_columns
from psistar.deep.policies.normalizer import Layout

Activation = Literal["relu", "tanh"]


class Dense(Module):
    weight: Array
    bias: Array

    @classmethod
    def create(cls, rng: np.random.Generator, inputs: int, outputs: int, gain: float = 1.0) -> Dense:
        weight = rng.standard_normal((inputs, outputs)) * gain / math.sqrt(inputs)
        return cls(weight.astype(np.float32), np.zeros(outputs, np.float32))

    def __call__(self, x: Array) -> Array:
        return x @ self.weight + self.bias


class Network(Module):
    """(N, inputs) to (N, outputs)."""

    torsos: tuple[Any, ...]
    layers: tuple[Dense, ...]
    layout: Layout = eqx.field(static=True)
    activation: Activation = eqx.field(static=True)
    layer_norm: bool = eqx.field(static=True)

    def __call__(self, x: Array) -> Array:
        xp = namespace(x)
        if any(self.torsos):
            parts = zip(self.torsos, split_columns(x, tuple(map(math.prod, self.layout))), strict=True)
            x = xp.concat([torso(part) if torso else part for torso, part in parts], axis=1)
        for layer in self.layers[:-1]:
            x = layer(x)
            if self.layer_norm:
                x = x * (xp.mean(x * x, axis=1, keepdims=True) + 1e-5) ** -0.5
            x = xp.tanh(x) if self.activation == "tanh" else xp.maximum(x, 0.0)
        return self.layers[-1](x)
