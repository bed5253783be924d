"""What a user says of the episodes: which ones to use, and how they ended."""

import re
from dataclasses import replace

import numpy as np

from psistar.demos.episodes import End
from psistar.demos.names import listing
from psistar.demos.options import ReadOptions
from psistar.demos.record import Demos
from psistar.errors import InputError


def as_chosen(demos: Demos, options: ReadOptions) -> Demos:
    for name in ("ends", "episode_list", "success_column"):
        if getattr(options, name) and demos.episodes is None:
            flag = name.replace("_", "-")
            raise InputError(f"These are independent pairs with no episodes marked: leave out --{flag}.")
    if options.ends and demos.episodes:
        episodes = replace(demos.episodes, ends=np.full(len(demos.episodes), End[options.ends.upper()]))
        demos = replace(demos, episodes=episodes, terminals=None, timeouts=None)
    if options.episode_list:
        demos = demos.only(_listed(options.episode_list, demos.names))
    if options.success_column and demos.episodes:
        demos = _successful(demos, demos.episodes.first_rows, options.success_column)
    return demos


def _successful(demos: Demos, first_rows: np.ndarray, column: str) -> Demos:
    if demos.successes is None:
        raise InputError("This format holds no marks of success. Choose episodes with --episode-list.")
    succeeded = np.logical_or.reduceat(demos.successes, first_rows)
    if not succeeded.any():
        raise InputError(f"{column!r} is true in no episode, so there is nothing to learn from.")
    kept = replace(demos, successes=None).only(succeeded)
    failed = listing(demos.names[~succeeded])
    return kept if succeeded.all() else kept.noting(f"Left out the episodes without {column!r}: {failed}.")


def _listed(words: tuple[str, ...], names: np.ndarray) -> np.ndarray:
    """Which episodes are meant, by their names or by the numbers that those end in."""
    numbers = np.array([float((re.findall(r"\d+$", name) or ["nan"])[0]) for name in names])
    chosen = np.zeros(len(names), bool)
    for word in filter(None, map(str.strip, ",".join(words).split(","))):
        meant = names == word
        if not meant.any() and (span := re.fullmatch(r"(\d+)(?:-(\d+))?", word)):
            meant = (float(span[1]) <= numbers) & (numbers <= float(span[2] or span[1]))
        if not meant.any():
            raise InputError(f"--episode-list names {word!r}, but the episodes are {listing(names)}.")
        chosen |= meant
    return chosen
