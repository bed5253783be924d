"""Frozen dataclasses whose annotations carry their ranges, and whose defaults may adapt to a run."""

import dataclasses
import math
import numbers
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, Self, cast, get_args, get_origin

import numpy as np

from psistar.errors import InputError


class Range(NamedTuple):
    holds: Callable[[float], bool]
    wanted: str


_POSITIVE = Range(lambda x: 0 < x < math.inf, "above 0")
_NOT_NEGATIVE = Range(lambda x: 0 <= x < math.inf, "0 or more")
Positive = Annotated[float, _POSITIVE]
Count = Annotated[int, _POSITIVE]
NotNegative = Annotated[float, _NOT_NEGATIVE]
Natural = Annotated[int, _NOT_NEGATIVE]
BelowOne = Annotated[float, Range(lambda x: 0 <= x < 1, "at least 0 and below 1")]
Fraction = Annotated[float, Range(lambda x: 0 <= x <= 1, "between 0 and 1")]


class Auto:
    """A default that a run may replace. Until then it is a number, so unresolved settings work too."""

    def __repr__(self) -> str:
        return f"auto({self:g})"


class _AutoReal(Auto, float): ...


class _AutoCount(Auto, int): ...


def auto[Value](usual: Value) -> Value:
    return cast(Value, _AutoCount(usual) if isinstance(usual, int) else _AutoReal(cast(float, usual)))


class Context(NamedTuple):
    """All that a default may depend on."""

    actions: int = 1
    """Entries of an action."""
    pairs: int = 1
    """Demonstrated rows that are learned from."""
    augmentable: bool = False
    """Whether a Gaussian process can be fitted to them."""
    cloned: bool = True
    """Whether the policy starts as a clone."""
    task_reward: bool = False
    """Whether the reward is the task's own, whose scale is unknown."""
    columns: int = 1
    """Of a state, images aside."""
    shows_actions: bool = True
    gait: bool = False
    """Whether GAIL and SAC learn continuous actions that head for no end, with no other reward."""
    cheap_steps: bool = False
    """Whether PPO has a compiled sampler, so that its updates cost more than its steps."""

    @property
    def from_scratch(self) -> bool:
        """Whether a gait must be found with no clone of recorded actions to start from."""
        return self.gait and not (self.cloned and self.shows_actions)

    @property
    def action_weight(self) -> float:
        """Times this, an action is as long a vector as a state. Else a wide state would drown it out."""
        return math.sqrt(max(1, self.columns / self.actions))


@dataclasses.dataclass(frozen=True)
class Settings:
    """They refuse a value outside the range of its annotation. None stands for an `auto` default."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is None and isinstance(field.default, Auto):
                object.__setattr__(self, field.name, field.default)
            elif not isinstance(value, Auto):
                object.__setattr__(self, field.name, _checked(field.name, field.type, value))

    def resolved(self, context: Context) -> Self:
        """These settings as a run uses and records them, with no `auto` left."""
        usual: dict[str, Any] = {name: value for name, value in vars(self).items() if isinstance(value, Auto)}
        return self.filled(**{name: float(value) for name, value in usual.items()})

    def filled(self, **defaults: Any) -> Self:
        """With these values wherever a setting is still `auto`."""
        unset = {name: value for name, value in defaults.items() if isinstance(vars(self).get(name), Auto)}
        return dataclasses.replace(self, **unset) if unset else self


def _checked(name: str, annotation: Any, value: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if arguments[1:] == (type(None),):
        return None if value is None else _checked(name, arguments[0], value)
    if origin is tuple and get_origin(arguments[0]) is Annotated:
        return tuple(_checked(name, arguments[0], each) for each in np.atleast_1d(value).tolist())
    if origin is Literal and value not in arguments:
        raise InputError(f"{name} must be one of {arguments}, and is {value!r}.")
    if annotation is bool and value is not None:
        if value not in (True, False):
            raise InputError(f"{name} must be true or false, and is {value!r}.")
        return bool(value)
    if origin is not Annotated or not isinstance(arguments[1], Range):
        return value
    kind, (holds, wanted) = arguments[:2]
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise InputError(f"{name} must be a number, and is {value!r}.")
    if not holds(value):
        raise InputError(f"{name} must be {wanted}, and is {value}.")
    if kind is int and value % 1:
        raise InputError(f"{name} must be a whole number, and is {value}.")
    return kind(value)  # so that 1e5 is a count
