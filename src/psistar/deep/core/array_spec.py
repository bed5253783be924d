"""The shape and kind of one array of a space, in a form that is hashable and fits in JSON."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import gymnasium as gym
import numpy as np

from psistar.deep.core.arrays import Array, namespace, one_hot
from psistar.demos.columns import is_image
from psistar.demos.spaces import choices


@dataclass(frozen=True)
class ArraySpec:
    path: str
    kind: Literal["real", "image", "choice"]
    shape: tuple[int, ...]
    dtype: str
    sizes: tuple[int, ...] = ()
    """For choices: how many values each entry has."""
    starts: tuple[int, ...] = ()
    """For choices: each entry's lowest value."""

    @classmethod
    def of(cls, path: str, space: gym.Space) -> ArraySpec:
        shape, dtype = tuple(int(side) for side in space.shape or ()), str(space.dtype)
        if isinstance(space, gym.spaces.Box):
            return cls(path, "image" if is_image(shape, dtype) else "real", shape, dtype)
        return cls(path, "choice", shape, dtype, *(tuple(each.tolist()) for each in choices(space)))

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> ArraySpec:
        tuples: dict[str, Any] = {key: tuple(saved[key]) for key in ("shape", "sizes", "starts")}
        return cls(**saved | tuples)

    @property
    def width(self) -> int:
        """Columns after `flatten`."""
        return sum(self.sizes) if self.kind == "choice" else math.prod(self.shape)

    @property
    def image_axes(self) -> tuple[int, ...]:
        """The axes as rows, columns and then channels: the picture is the widest two neighbouring axes."""
        axes = range(len(self.shape))
        rows = max(axes[:-1], key=lambda axis: min(self.shape[axis : axis + 2]))
        return (rows, rows + 1, *(axis for axis in axes if axis not in (rows, rows + 1)))

    @property
    def layout(self) -> tuple[int, ...]:
        """(height, width, channels) for an image, and (columns,) for anything else."""
        if self.kind != "image":
            return (self.width,)
        height, width = (self.shape[axis] for axis in self.image_axes[:2])
        return height, width, self.width // (height * width)

    def flatten(self, values: Array, double: bool = False) -> Array:
        """(N, *shape) to (N, width) in float32 unless `double`, with choices one-hot."""
        xp = namespace(values)
        if self.kind == "image":
            values = xp.permute_dims(values, (0, *(axis + 1 for axis in self.image_axes)))
        dtype = xp.float64 if double else xp.float32
        flat = xp.astype(xp.reshape(values, (-1, math.prod(self.shape))), dtype)
        if self.kind != "choice":
            return flat
        hot = one_hot(flat - np.array(self.starts, np.float32), self.sizes)
        return xp.astype(hot, dtype) if double else hot

    def constant_columns(self, values: np.ndarray) -> np.ndarray:
        """(width,): which columns of `flatten` are the same for all these values."""
        flat = values.reshape(len(values), -1)
        if self.kind != "choice":
            return flat.min(axis=0) == flat.max(axis=0)
        entries = zip(flat.T.astype(int), self.starts, self.sizes, strict=True)
        counts = np.concatenate([np.bincount(column - low, minlength=n) for column, low, n in entries])
        return counts % len(values) == 0
