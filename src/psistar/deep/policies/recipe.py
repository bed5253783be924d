"""The choices by which the candidates of a race differ."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """`Cloning` describes each."""

    chunk: int = 1
    execute: int = 1
    history: int = 0
    modes: int = 4
    relations: bool = True
    sparsity: float = 0.0
    hindsight: bool = False

    @property
    def stateful(self) -> bool:
        return self.execute > 1 or self.history > 0

    def __str__(self) -> str:
        numbers = [f"{name} {value:g}" for name, value in vars(self).items() if not isinstance(value, bool)]
        relations = "relations" if self.relations else "no relations"
        return ", ".join([*numbers, relations, *["hindsight"] * self.hindsight])
