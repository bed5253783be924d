"""Making networks, ours or the user's own."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import equinox as eqx
import numpy as np

from psistar.deep.core.arrays import Array, Module
from psistar.deep.core.usercode import Code, resolve
from psistar.deep.policies.convolutions import Convolutions
from psistar.deep.policies.networks import Activation, Dense, Network
from psistar.deep.policies.normalizer import Layout
from psistar.errors import InputError


@dataclass(frozen=True)
class Architecture:
    """The design of a network and, for a policy, of its continuous actions' standard deviation."""

    hidden: tuple[int, ...]
    activation: Activation
    network: Code = None
    initial_std: float = 1.0
    squashed: bool = False
    """SAC's Gaussian: passed through tanh, with a standard deviation that depends on the state."""

    def build(self, rng: np.random.Generator, layout: Layout, outputs: int, layer_norm: bool = False) -> Any:
        """From (N, columns of `layout`) to (N, outputs), near zero at first; or the user's `network`."""
        if self.network is not None:
            return OwnNetwork(resolve(self.network)(rng, sum(map(math.prod, layout)), outputs))
        torsos = tuple(Convolutions.create(rng, part) if len(part) == 3 else None for part in layout)
        inputs = sum(torso.outputs if torso else part[0] for torso, part in zip(torsos, layout, strict=True))
        sizes = [inputs, *self.hidden]
        layers = [Dense.create(rng, *pair) for pair in itertools.pairwise(sizes)]
        if layer_norm and layers:  # with no bias, a normalised layer would not see the size of its input
            layers[0] = Dense(layers[0].weight, rng.standard_normal(sizes[1]).astype(np.float32))
        layers.append(Dense.create(rng, sizes[-1], outputs, 0.01))
        return Network(torsos, tuple(layers), layout, self.activation, layer_norm)

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"network": self.network is not None}

    @classmethod
    def from_json(cls, saved: dict[str, Any], network: Code) -> Architecture:
        if saved["network"] and network is None:
            raise InputError("this run has a network of your own. Pass its factory as network=.")
        changed: Any = {"hidden": tuple(saved["hidden"]), "network": network if saved["network"] else None}
        return cls(**saved | changed)


class OwnNetwork(Module):
    """A user's Equinox module, which need not run on NumPy."""

    module: Any

    def __call__(self, x: Array) -> Array:
        return np.asarray(_compiled_call(self.module, x)) if isinstance(x, np.ndarray) else self.module(x)


@eqx.filter_jit
def _compiled_call(module: Any, x: Array) -> Array:
    return module(x)
