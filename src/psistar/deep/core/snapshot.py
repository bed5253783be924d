"""A moment of training as plain data: JSON facts and named arrays."""

from typing import Any, NamedTuple

import numpy as np


class Snapshot(NamedTuple):
    facts: dict[str, Any]
    arrays: dict[str, np.ndarray]

    @classmethod
    def of(cls, facts: dict[str, Any], **parts: dict[str, np.ndarray]) -> "Snapshot":
        return cls(
            facts,
            {f"{part}.{name}": array for part, arrays in parts.items() for name, array in arrays.items()},
        )

    @classmethod
    def nest(cls, facts: dict[str, Any], **parts: "Snapshot") -> "Snapshot":
        inner = {name: part.facts for name, part in parts.items()}
        return cls.of(facts | inner, **{name: part.arrays for name, part in parts.items()})

    def part(self, name: str) -> dict[str, np.ndarray]:
        prefix = f"{name}."
        return {
            key.removeprefix(prefix): array for key, array in self.arrays.items() if key.startswith(prefix)
        }

    def inner(self, name: str) -> "Snapshot":
        return Snapshot(self.facts[name], self.part(name))
