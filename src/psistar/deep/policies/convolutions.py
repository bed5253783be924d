"""A small CNN, the torso for an image."""

import itertools
import math

import equinox as eqx
import numpy as np

from psistar.deep.core.arrays import Array, Module, namespace
from psistar.deep.policies.networks import Dense


class Convolutions(Module):
    """Convolutions whose stride equals their kernel. Each is one matrix product, which is fast on a CPU."""

    layers: tuple[Dense, ...]
    kernels: tuple[int, ...] = eqx.field(static=True)
    shape: tuple[int, ...] = eqx.field(static=True)
    outputs: int = eqx.field(static=True)

    @classmethod
    def create(cls, rng: np.random.Generator, shape: tuple[int, ...]) -> Convolutions:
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
