"""The one network: a small CNN for each image in the input, then a perceptron."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, Literal

import equinox as eqx
import numpy as np

from psistar.deep.core.arrays import Array, Module, namespace
from psistar.deep.core.usercode import Code, resolve
from psistar.deep.policies.distributions import factors
from psistar.deep.policies.normalizer import Layout

Activation = Literal["relu", "tanh"]


class Dense(Module):
    weight: Array
    bias: Array

    @classmethod
    def create(cls, rng: np.random.Generator, inputs: int, outputs: int, gain: float = 1.0) -> "Dense":
        weight = rng.standard_normal((inputs, outputs)) * gain / math.sqrt(inputs)
        return cls(weight.astype(np.float32), np.zeros(outputs, np.float32))

    def __call__(self, x: Array) -> Array:
        return x @ self.weight + self.bias


class Convolutions(Module):
    """Convolutions whose stride equals their kernel. Each is one matrix product, which is fast on a CPU."""

    layers: tuple[Dense, ...]
    kernels: tuple[int, ...] = eqx.field(static=True)
    shape: tuple[int, ...] = eqx.field(static=True)
    outputs: int = eqx.field(static=True)

    @classmethod
    def create(cls, rng: np.random.Generator, shape: tuple[int, ...]) -> "Convolutions":
        (height, width, channels), layers, kernels = shape, [], []
        for kernel, features in itertools.chain([(4, 16)], itertools.repeat((2, 32))):
            layers.append(Dense.create(rng, kernel * kernel * channels, features, math.sqrt(2)))
            kernels.append(kernel)
            height, width, channels = math.ceil(height / kernel), math.ceil(width / kernel), features
            if height * width <= 16:
                break
        return cls(tuple(layers), tuple(kernels), shape, height * width * channels)

    def __call__(self, pixels: Array) -> Array:
        xp = namespace(pixels)
        x = xp.reshape(pixels, (-1, *self.shape))
        for layer, k in zip(self.layers, self.kernels, strict=True):
            _, height, width, channels = x.shape
            rows, columns = math.ceil(height / k), math.ceil(width / k)
            if height % k:  # the array API has no `pad`
                x = xp.concat([x, *[xp.zeros_like(x[:, :1, ...])] * (-height % k)], axis=1)
            if width % k:
                x = xp.concat([x, *[xp.zeros_like(x[:, :, :1, ...])] * (-width % k)], axis=2)
            patches = xp.permute_dims(xp.reshape(x, (-1, rows, k, columns, k * channels)), (0, 1, 3, 2, 4))
            x = xp.maximum(layer(xp.reshape(patches, (-1, k * k * channels))), 0.0)
            x = xp.reshape(x, (-1, rows, columns, layer.bias.shape[0]))
        return xp.reshape(x, (-1, self.outputs))


class Network(Module):
    """(N, inputs) to (N, outputs)."""

    torsos: tuple[Convolutions | None, ...]
    layers: tuple[Dense, ...]
    layout: Layout = eqx.field(static=True)
    activation: Activation = eqx.field(static=True)
    layer_norm: bool = eqx.field(static=True)

    def __call__(self, x: Array) -> Array:
        xp = namespace(x)
        if any(self.torsos):
            parts = zip(self.torsos, factors(x, tuple(map(math.prod, self.layout))), strict=True)
            x = xp.concat([torso(part) if torso else part for torso, part in parts], axis=1)
        for layer in self.layers[:-1]:
            x = layer(x)
            if self.layer_norm:
                x = x * (xp.mean(x * x, axis=1, keepdims=True) + 1e-5) ** -0.5
            x = xp.tanh(x) if self.activation == "tanh" else xp.maximum(x, 0.0)
        return self.layers[-1](x)


class OwnNetwork(Module):
    """A user's Equinox module, which need not run on NumPy."""

    module: Any

    def __call__(self, x: Array) -> Array:
        return np.asarray(_compiled_call(self.module, x)) if isinstance(x, np.ndarray) else self.module(x)


@eqx.filter_jit
def _compiled_call(module: Any, x: Array) -> Array:
    return module(x)


def make_network(
    rng: np.random.Generator,
    layout: Layout,
    outputs: int,
    hidden: Sequence[int],
    activation: Activation,
    own: Code = None,
    layer_norm: bool = False,
) -> Network | OwnNetwork:
    """A network that starts near zero, or the user's `own(rng, inputs, outputs)`."""
    if own is not None:
        return OwnNetwork(resolve(own)(rng, sum(map(math.prod, layout)), outputs))
    torsos = tuple(Convolutions.create(rng, part) if len(part) == 3 else None for part in layout)
    inputs = sum(torso.outputs if torso else part[0] for torso, part in zip(torsos, layout, strict=True))
    sizes = [inputs, *hidden]
    layers = [Dense.create(rng, *pair) for pair in itertools.pairwise(sizes)]
    if layer_norm and layers:  # with no bias, a normalised layer would not see the size of its input
        layers[0] = Dense(layers[0].weight, rng.standard_normal(sizes[1]).astype(np.float32))
    return Network(
        torsos, (*layers, Dense.create(rng, sizes[-1], outputs, 0.01)), layout, activation, layer_norm
    )
