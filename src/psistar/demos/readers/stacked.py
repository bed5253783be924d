"""Arrays shaped (episodes, steps, ...), perhaps padded; or (steps, envs, ...), as a vector env gives them."""

import numpy as np

from psistar.demos.arrays import as_flags, each, leaves, take
from psistar.demos.options import ReadOptions
from psistar.demos.readers.grouping import Fields, with_episodes
from psistar.demos.record import Demos
from psistar.errors import InputError

FEWEST_STEPS = 8
"""Where shapes alone could mean either, a shorter second axis is taken for part of the observation."""
CORNER, ALIKE = 64, 0.7


def is_stacked(fields: Fields) -> bool:
    observed = next(iter(leaves(fields["observations"]).values()))
    for name in ("rewards", "terminals", "timeouts"):
        if name in fields:
            return fields[name].size > len(fields[name])
    if "actions" not in fields or fields["actions"].ndim < 2 or observed.ndim < 3:
        return False
    steps = fields["actions"].shape[1]
    return observed.shape[1] in (steps, steps + 1) and (fields["actions"].ndim > 2 or steps >= FEWEST_STEPS)


def unstack(fields: Fields, options: ReadOptions, notes: list[str], lengths: np.ndarray | None) -> Demos:
    by_env = _time_comes_first(fields) if options.time_major is None else options.time_major
    if by_env and min(leaf.ndim for value in fields.values() for leaf in leaves(value).values()) > 1:
        fields = {name: each(lambda leaf: leaf.swapaxes(0, 1), value) for name, value in fields.items()}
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
        f"Read the arrays as {steps:,} steps of {episodes:,} envs (--time-major False undoes this)."
        if by_env
        else f"Read the arrays as {episodes:,} episodes of {steps:,} steps (--stacked False undoes this)."
    )
    for name, value in fields.items():
        fields[name] = each(lambda leaf: leaf.reshape(episodes * steps, *leaf.shape[2:]), value)

    if lengths is None:
        held = _before_padding(fields, episodes, steps)
    elif lengths.shape == (episodes,) and np.isin(lengths, np.arange(1, steps + 1)).all():
        held = lengths.astype(int)
    else:
        raise InputError(
            f"The lengths do not fit {episodes:,} episodes of {steps:,} steps. Pass --ignore with their key."
        )
    last = (np.arange(steps) == held[:, None] - 1).ravel()
    if (held < steps).any():
        notes.append(f"Left out {(steps - held).sum():,} rows of padding after the ends of episodes.")
        kept = np.flatnonzero(np.arange(steps) < held[:, None])
        fields, last = {name: take(value, kept) for name, value in fields.items()}, last[kept]
    for name in fields.keys() & {"terminals", "timeouts"}:
        last |= as_flags(name, fields[name])
    return Demos(**with_episodes(fields, np.flatnonzero(last), notes), notes=tuple(notes))


def _time_comes_first(fields: Fields) -> bool:
    """Neighbours in time are alike, while the order of episodes or envs means nothing."""
    observed = next(iter(leaves(fields["observations"]).values()))
    others = {leaf.shape[:2] for value in fields.values() for leaf in leaves(value).values()}
    if observed.ndim < 2 or min(observed.shape[:2]) < 2 or min(map(len, others)) < 2:
        return False
    if len(others) > 1:  # the final observations lie along time
        return len({shape[0] for shape in others}) > 1
    corner = observed[:CORNER, :CORNER]
    corner = corner.reshape(*corner.shape[:2], -1)[..., :CORNER].astype(float)
    corner = np.nan_to_num(corner, posinf=0, neginf=0).clip(-1e30, 1e30)
    corner /= corner.std(axis=(0, 1)) + 1e-12
    near = [abs(np.diff(corner, axis=axis)).mean() for axis in (0, 1)]
    shuffled = [np.random.default_rng(0).permutation(corner, axis) for axis in (0, 1)]
    ordered = [near[axis] < ALIKE * abs(np.diff(shuffled[axis], axis=axis)).mean() for axis in (0, 1)]
    ordered[1] &= corner.shape[1] >= FEWEST_STEPS  # a few envs may lie in order by chance
    if ordered[0] and near[0] < near[1] and not ordered[1]:
        return True
    flags = [fields[name] == 1 for name in fields.keys() & {"terminals", "timeouts"}]
    broken = any((flag[:, :-1] & ~flag[:, 1:]).any() for flag in flags) and len(observed) > observed.shape[1]
    if (near[0] < near[1] and ordered[0]) or (broken and not ordered[1]):
        raise InputError(
            f"The arrays begin {observed.shape[:2]}, and it is unclear which of those is time. Pass "
            "--time-major True for (steps, envs, ...), or --time-major False for (episodes, steps, ...)."
        )
    return False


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
