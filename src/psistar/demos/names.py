"""What files call things. Earlier names outrank later ones."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

import numpy as np

from psistar.errors import InputError

ALIASES = {
    "observations": ("observations", "observation", "obs", "states", "state"),
    "actions": ("actions", "action", "acts", "act", "acs"),
    "next_observations": (
        *("next_observations", "next_observation", "next_obs", "obs_next", "next_states", "next_state"),
        "new_obs",
    ),
    "rewards": ("rewards", "reward", "rews", "rew", "next_reward"),
    "terminals": (
        *("terminals", "terminal", "terminations", "termination", "terminated", "is_terminal"),
        *("is_terminated", "absorbing", "dones", "done", "is_done", "dones_float"),
    ),
    "timeouts": ("timeouts", "timeout", "truncations", "truncation", "truncated", "is_truncated"),
    "successes": (),  # only where the user names it
}

STEP_ROLES = ("observations", "actions", "next_observations", "rewards", "terminals", "timeouts")
"""The roles that become fields of a `Demos`."""


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A name without its case and punctuation: "Next Obs.0" and "nextObs[0]" are both "next_obs_0"."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).casefold()
    return re.sub(r"[\W_]+", "_", words).strip("_")


def recognise(role: str, names: Iterable[str]) -> str | None:
    """The one of `names` that best stands for a role."""
    spelled = {plain(name): name for name in names}
    return next((spelled[alias] for alias in ALIASES[role] if alias in spelled), None)


def listing(names: Iterable[str], most: int = 12) -> str:
    """Names for a message, shortened if there are many."""
    shown = [name[:60] for name in names]
    if len(shown) > most:
        return f"{', '.join(shown[: most - 2])}, ..., {shown[-1]} ({len(shown):,} in all)"
    return ", ".join(shown) or "nothing"


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """The names that a user means: the same, the same but for case and punctuation, or a match to 'x_*'.

    Columns without names are also meant by their numbers, such as 3 or 0-2.
    """
    names = list(names)
    if pattern not in names and (span := re.fullmatch(r"([0-9]{1,6})(?:-([0-9]{1,6}))?", pattern)):
        wanted = [f"column_{index}" for index in range(int(span[1]), int(span[2] or span[1]) + 1)]
        return wanted if set(wanted) <= set(names) else []
    return (
        [name for name in names if name == pattern]
        or [name for name in names if plain(name) == plain(pattern)]
        or sorted((name for name in names if fnmatchcase(name.casefold(), pattern.casefold())), key=natural)
    )


def named(flag: str, patterns: Iterable[str], names: Iterable[str], kind: str = "columns") -> list[str]:
    """The names that a flag's words mean. "x,v" is as natural to type as "x v"."""
    names, found = list(names), []
    for pattern in patterns:
        for part in [pattern] if matching(pattern, names) else pattern.split(","):
            if not (meant := matching(part.strip(), names)):
                raise InputError(f"{flag} names {part!r}, but the {kind} are {listing(names, 30)}.")
            found += meant
    return found


def unused(names: Iterable[str], kind: str) -> list[str]:
    """The note that every reader gives on what it left out, if anything."""
    names = list(names)
    marks = [name for name in names if re.fullmatch(r"(.*_)?success(es|ful)?", plain(name))]
    hints = [f"--success-column {name} keeps only the episodes that succeeded." for name in marks[:1]]
    return [f"Did not use the {kind} {listing(names, 60)}.", *hints] if names else []


def natural(name: str) -> list[tuple[int, str]]:
    """A sort key that puts "demo_2" before "demo_10"."""
    parts = re.split(r"([0-9]+)", name)
    return [
        (len(part.lstrip("0")), part.lstrip("0")) if index % 2 else (0, part)
        for index, part in enumerate(parts)
    ]


def is_numbered(stem: str, name: str) -> bool:
    """Whether a name is the stem and nothing but numbers, as obs, obs3 and obs_3_1 are."""
    return re.fullmatch(rf"{stem}(_?\d)*", plain(name)) is not None


def by_number(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: natural(plain(name)))


def option(role: str) -> str:
    """The field of `ReadOptions` that names a role."""
    return {"episode": "episode_column", "time": "time_column", "successes": "success_column"}.get(role, role)


def flag(role: str) -> str:
    return "--" + option(role).replace("_", "-")


def natural_ranks(labels: np.ndarray) -> np.ndarray:
    """Numbers in place of text labels, rising in the labels' natural order."""
    listed = labels.tolist()
    ranks = {
        label: rank for rank, label in enumerate(sorted(set(listed), key=lambda x: (natural(str(x)), x)))
    }
    return np.array([ranks[label] for label in listed])
