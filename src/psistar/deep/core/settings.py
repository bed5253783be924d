"""The allowed range of every numeric setting, by its name."""

import dataclasses
import math
from collections.abc import Callable
from typing import Literal, get_args, get_origin

import numpy as np

from psistar.errors import InputError

Range = tuple[Callable[[float], bool], str]

POSITIVE: Range = (lambda x: 0 < x < math.inf, "above 0")
NOT_NEGATIVE: Range = (lambda x: 0 <= x < math.inf, "0 or more")
BELOW_ONE: Range = (lambda x: 0 <= x < 1, "at least 0 and below 1")
FRACTION: Range = (lambda x: 0 <= x <= 1, "between 0 and 1")

# Any setting that is not named here must be positive.
RANGES = {
    **dict.fromkeys(("discount", "validation", "smoothing"), BELOW_ONE),
    **dict.fromkeys(("gae_lambda", "polyak"), FRACTION),
    **dict.fromkeys(("entropy_weight", "cloning_weight", "weight_decay", "gradient_penalty"), NOT_NEGATIVE),
    **dict.fromkeys(("entropy_bonus", "damping", "warmup", "seed", "least_steps"), NOT_NEGATIVE),
}


@dataclasses.dataclass(frozen=True)
class Settings:
    """Settings that refuse a value outside its range."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if get_origin(field.type) is tuple:
                object.__setattr__(self, field.name, value := tuple(np.atleast_1d(value).tolist()))
            if get_origin(field.type) is Literal and value not in get_args(field.type):
                raise InputError(f"{field.name} must be one of {get_args(field.type)}, and is {value!r}.")
            allowed, wanted = RANGES.get(field.name, POSITIVE)
            for number in value if isinstance(value, tuple) else (value,):
                if isinstance(number, bool) or not isinstance(number, int | float | np.number):
                    continue
                if not allowed(float(number)):
                    raise InputError(f"{field.name} must be {wanted}, and is {value}.")
                if field.type in (int, int | None) and number != int(number):
                    raise InputError(f"{field.name} must be a whole number, and is {value}.")
            if isinstance(value, float | np.number) and field.type in (int, int | None):
                object.__setattr__(self, field.name, int(value))  # so that 1e5 is a count
