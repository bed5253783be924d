"""Arrays shaped (episodes, steps, ...), perhaps padded after each episode's end."""

import numpy as np

from psistar.demos.arrays import as_flags, each, leaves, take
from psistar.demos.readers.grouping import Fields, with_episodes
from psistar.demos.record import Demos
from psistar.errors import InputError

FEWEST_STEPS = 8
"""Where shapes alone could mean either, a shorter second axis is taken for part of the observation."""


def is_stacked(fields: Fields) -> bool:
    observed = next(iter(leaves(fields["observations"]).values()))
    for name in ("rewards", "terminals", "timeouts"):
        if name in fields:
            return fields[name].size > len(fields[name])
    if "actions" not in fields or fields["actions"].ndim < 2 or observed.ndim < 3:
        return False
    steps = fields["actions"].shape[1]
    return observed.shape[1] in (steps, steps + 1) and (fields["actions"].ndim > 2 or steps >= FEWEST_STEPS)


def unstack(fields: Fields, notes: list[str]) -> Demos:
    shapes = {name: [leaf.shape[:2] for leaf in leaves(value).values()] for name, value in fields.items()}
    grid = next(
        shapes[name][0] for name in ("actions", "rewards", "terminals", "observations") if name in shapes
    )
    if len(grid) == 2 and set(shapes["observations"]) == {(grid[0], grid[1] + 1)}:
        observations = fields["observations"]
        fields["observations"] = each(lambda leaf: leaf[:, :-1], observations)
        fields["next_observations"] = each(lambda leaf: leaf[:, 1:], observations)
        shapes["observations"] = [grid]
    for name, found in shapes.items():
        if len(grid) < 2 or set(found) != {grid}:
            raise InputError(
                f"The arrays seem shaped (episodes, steps, ...) = {grid}, but {name} begins {found[0]}. "
                "If each row is one step, pass --stacked False."
            )
    episodes, steps = grid
    notes.append(
        f"Read the arrays as {episodes:,} episodes of {steps:,} steps (--stacked False undoes this)."
    )
    for name, value in fields.items():
        fields[name] = each(lambda leaf: leaf.reshape(episodes * steps, *leaf.shape[2:]), value)

    held = _before_padding(fields, episodes, steps)
    last = (np.arange(steps) == held[:, None] - 1).ravel()
    if (held < steps).any():
        notes.append(f"Left out {(steps - held).sum():,} rows of padding after the ends of episodes.")
        kept = np.flatnonzero(np.arange(steps) < held[:, None])
        fields, last = {name: take(value, kept) for name, value in fields.items()}, last[kept]
    for name in fields.keys() & {"terminals", "timeouts"}:
        last |= as_flags(name, fields[name])
    return Demos(**with_episodes(fields, np.flatnonzero(last), notes), notes=tuple(notes))


def _before_padding(fields: Fields, episodes: int, steps: int) -> np.ndarray:
    """How many steps of each episode are real. Padding is a tail of NaN, or of zeros, or of repeated ends."""
    held = np.full(episodes, steps)
    parts = [leaf.reshape(episodes, steps, -1) for leaf in leaves(fields["observations"]).values()]
    actions = [fields["actions"].reshape(episodes, steps, -1)] if "actions" in fields else []
    ended = np.zeros((episodes, steps), bool)
    for name in fields.keys() & {"terminals", "timeouts"}:
        if fields[name].size == ended.size:
            ended |= fields[name].reshape(episodes, steps) == 1

    def blank(episode: int, tail: slice) -> np.ndarray:
        cells = np.concatenate([part[episode, tail] for part in parts + actions], axis=1)
        return ((cells == 0) | np.isnan(cells)).all(axis=1)

    # One number that is zero may well be a real state: only a flag shows that what follows is padding.
    telling = sum(part.shape[2] for part in parts) > 1
    for episode in range(episodes):
        flagged = np.flatnonzero(ended[episode])
        if len(flagged) and ended[episode, flagged[0] :].all():
            held[episode] = flagged[0] + 1
        elif (telling or len(flagged)) and blank(episode, slice(-1, None))[0]:
            real = np.flatnonzero(~blank(episode, slice(None)) | ended[episode])
            held[episode] = real[-1] + 1 if len(real) else steps
    return held
