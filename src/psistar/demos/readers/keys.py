"""Arrays under names, and the role that each plays."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from psistar.demos.arrays import StoredObservations, as_numbers, as_observations, as_rows
from psistar.demos.guards import Budget, Unopened, damage
from psistar.demos.names import STEP_ROLES, flag, listing, matching, named, recognise
from psistar.demos.options import ReadOptions
from psistar.demos.readers.grouping import Fields
from psistar.demos.tables.columns import TIMESTAMP
from psistar.errors import InputError


class Keys:
    """Arrays by path. Each is read only once it is known to play a role."""

    def __init__(self, arrays: Mapping[str, Any], options: ReadOptions, budget: Budget) -> None:
        self.arrays, self.options, self.budget = _lifted(dict(_paths(arrays))), options, budget
        ignored = named(
            "--ignore", options.ignore, dict.fromkeys([*_tops(self.arrays), *self.arrays]), "keys"
        )
        self.arrays = {
            key: each for key, each in self.arrays.items() if not {key, *_tops([key])} & {*ignored}
        }
        self.tops = _tops(self.arrays)
        self.columns: tuple[str, ...] = ()
        self.taken: dict[str, list[str]] = {}
        """The keys that play each role."""
        self.used: set[str] = set()
        self.unmeasured: set[str] = set()

    def __getitem__(self, key: str) -> Any:
        """An array, or the dict of those in a group."""
        if key in self.arrays:
            self.used.add(key)
            return self.budget.read(key, self.arrays[key])
        return {path: self[f"{key}/{path}"] for path in under(key, self.arrays)}

    def left_out(self) -> list[str]:
        """The keys that were not used. A group goes by its own name if none of it was."""
        used = self.used - self.unmeasured
        touched = _tops(used)
        return list(
            dict.fromkeys(
                key if key.split("/")[0] in touched else key.split("/")[0]
                for key in self.arrays
                if key not in used
            )
        )

    def values(self, key: str) -> np.ndarray | None:
        """A key's numbers, dates or text, if those are in one dimension."""
        if (array := self.arrays.get(key)) is None:
            return None
        with damage(f"The array {key!r}"):
            shape = array().shape if isinstance(array, Unopened) else np.shape(array)
            if not shape or shape[0] != np.prod(shape):
                return None
            values = np.asarray(self.budget.read(key, array)).reshape(-1)
            if values.dtype.kind in "USO":  # h5py hands its strings over as objects
                return _dates_or_text(np.array(values.tolist()).astype(str))
        if values.dtype.kind in "mM":
            return None if np.isnat(values).any() else values
        return as_rows(key, values)

    def step_fields(self, without: str | None = None) -> Fields:
        roles = (role for role in STEP_ROLES if role != without)
        fields = {role: value for role in roles if (value := self.role(role)) is not None}
        if "observations" not in fields:
            raise InputError(
                f"Found no observations among the keys {listing(self.tops)}. Name them with --observations."
            )
        return fields

    def role(self, role: str) -> Any:
        """What plays a role, as numbers whose values are still to be checked; or None."""
        group = recognise(role, self.tops)
        patterns = self.options.named(role)
        if role == "next_observations" and not patterns and self.options.observations:
            # The successors of chosen parts are the same parts of the group of successors.
            patterns = tuple(pattern.split("/", 1)[-1] for pattern in self.options.observations)
            if not all(matching(pattern, under(group, self.arrays)) for pattern in patterns):
                return None
            patterns = tuple(f"{group}/{pattern}" for pattern in patterns)
        keys = [key for pattern in patterns for key in self.find(role, pattern, group)]
        if not (keys := keys or ([group] if group else [])):
            return None
        self.taken[role] = keys
        if "observations" in role:
            parts = {key: as_observations(key, self[key], as_numbers, self.unmeasured) for key in keys}
        else:
            parts = {key: as_numbers(key, self[key]) for key in keys}
        if len(parts) == 1:
            return next(iter(parts.values()))
        return self._join(role, {key.removeprefix(f"{group}/"): part for key, part in parts.items()})

    def find(self, role: str, pattern: str, group: str | None = None) -> list[str]:
        found = matching(pattern, dict.fromkeys([*self.tops, *self.arrays]))
        found = found or [f"{group}/{key}" for key in matching(pattern, under(group, self.arrays))]
        found = found or [key for key in self.arrays if pattern.partition("/")[2] == key]
        if not found:
            raise InputError(f"{flag(role)} names {pattern!r}, but the keys are {listing(self.arrays, 30)}.")
        return found

    def _join(self, role: str, parts: dict[str, Any]) -> StoredObservations:
        """Several named arrays side by side, in the order named. Images stay apart, in a dict."""
        stacked = bool(self.options.stacked)
        if any(isinstance(part, dict) or part.ndim > 2 + stacked for part in parts.values()):
            if role == "actions":
                raise InputError(
                    "Actions in several arrays must be vectors; or, if by episode, pass --stacked True."
                )
            return as_observations(role, parts, as_numbers)
        parts = {key: part if part.ndim == 2 + stacked else part[..., None] for key, part in parts.items()}
        if len({part.shape[:-1] for part in parts.values()}) > 1:
            shapes = {key: part.shape for key, part in parts.items()}
            raise InputError(f"The arrays named by {flag(role)} differ in length: {shapes}.")
        if role == "observations":
            self.columns = tuple(f"{key}_{i}" for key, part in parts.items() for i in range(part.shape[-1]))
        return np.concatenate(list(parts.values()), axis=-1)


def under(group: str | None, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """The members of a group, by their paths within it."""
    prefix = f"{group}/"
    return {key.removeprefix(prefix): value for key, value in arrays.items() if key.startswith(prefix)}


def _tops(keys: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(key.split("/")[0] for key in keys))


def _paths(arrays: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in arrays.items():
        if isinstance(value, Mapping):
            yield from _paths(value, f"{prefix}{key}/")
        elif value is not None:
            yield f"{prefix}{key}", value


def _lifted(arrays: dict[str, Any]) -> dict[str, Any]:
    """Without the groups that only wrap the rest, as data/ and meta/ do in zarr, and steps/ in RLDS."""
    if any(recognise(role, _tops(arrays)) for role in ("observations", "actions")):
        return arrays
    inner = {key.partition("/")[2] or key: each for key, each in arrays.items()}
    wrapped = len(inner) == len(arrays) and any(
        recognise(role, _tops(inner)) for role in ("observations", "actions")
    )
    return inner if wrapped else arrays


def _dates_or_text(text: np.ndarray) -> np.ndarray:
    if not TIMESTAMP.fullmatch(text[0]):
        return text
    with warnings.catch_warnings(), suppress(ValueError):
        warnings.simplefilter("ignore")  # NumPy applies a time zone, and warns that it keeps none.
        return text.astype("datetime64[us]")
    return text
