"""How a column of times runs: whether it rises, restarts or skips steps."""

from enum import Enum, auto

import numpy as np

from psistar.demos.episodes import Episodes

EVEN = 0.15
"""The share by which the steps of an even clock may differ."""
MOSTLY = 0.8
SAMPLE = 100_000


class Course(Enum):
    EVEN = auto()
    RESTARTING = auto()
    """Even, and back at its start now and then."""
    RISING = auto()
    """Unevenly, or with a few rows out of order."""
    COARSE = auto()
    """It never falls, and often stands still."""
    CONSTANT = auto()
    SHUFFLED = auto()
    """Even once it is sorted."""
    DISTINCT = auto()
    """It would give an order, but so would any measurement."""


def course(times: np.ndarray, key: np.ndarray | None, restarts: bool) -> Course | None:
    """Within the rows that share a `key`. With `restarts`, those may be several episodes."""
    key = np.zeros(len(times), np.int8) if key is None else key
    if (key[1:] < key[:-1]).any():
        times, key = times[order := np.argsort(key, kind="stable")], key[order]
    same = key[1:] == key[:-1]
    rises = np.diff(times)[same]
    back = np.flatnonzero(same & (times[1:] <= times[:-1])) + 1
    if not len(back):
        return Course.EVEN if _is_even(rises) else Course.RISING
    if (rises >= 0).all() and len(back) > (1 - MOSTLY) * len(rises):
        return Course.COARSE if rises.any() else Course.CONSTANT
    if restarts and starts_over(times, back):
        return Course.RESTARTING if _is_even(rises[rises > 0]) else Course.RISING
    ordered = np.diff(times[np.lexsort((times, key))])[same]
    if _is_even(ordered):
        return Course.SHUFFLED
    if len(back) <= (1 - MOSTLY) * len(rises) and ordered.all():
        return Course.RISING
    return Course.DISTINCT if ordered.all() else None


def _is_even(rises: np.ndarray) -> bool:
    """A real clock jitters, and a log has gaps. The gaps between sorted measurements vary far more."""
    if not len(rises := rises[:SAMPLE]):
        return True
    median = np.quantile(rises, 0.5, method="lower")
    return bool(median > 0 and (abs(rises - median) <= median / 2).mean() >= MOSTLY - 1 / len(rises))


def starts_over(times: np.ndarray, restarts: np.ndarray) -> bool:
    """Whether the clock goes back to its start at these rows, as it does not among shuffled rows."""
    rises = np.diff(times)
    if not len(restarts) or not (rises > 0).any():
        return False
    late = times[restarts] - times.min()
    if not late.any():
        return True
    # A real clock jitters. Shuffled rows can land near the start too, but fall no further than they rise.
    step = usual_rise(rises[rises > 0])
    return bool((late < step).all() and -np.median(rises[restarts - 1]) > 1.5 * step)


def usual_rise(rises: np.ndarray) -> float:
    """How long a step takes: the median, smoothed over the rises near it, since months differ in length."""
    sample = rises[:SAMPLE]
    median = np.quantile(sample, 0.5, method="lower")
    return float(sample[np.isclose(sample, median, rtol=EVEN, atol=0)].mean())


def steps_past_gaps(
    times: np.ndarray, episodes: Episodes, notes: list[str], counts_steps: bool = False
) -> np.ndarray | None:
    """Each row's step within its episode, if the clock shows that some are missing; or None."""
    inside = np.ones(len(times), bool)
    inside[episodes.last_rows] = False
    if not inside.any():
        return None
    rises = np.diff(times, append=times[-1])
    unit = 1 if counts_steps else usual_rise(rises[inside])
    gaps = inside & (rises > 1.5 * unit)
    if not gaps.any():
        return None
    notes.append(
        f"Time skips steps after {gaps.sum():,} rows: the rows that follow are not their successors."
    )
    elapsed = np.where(gaps, np.rint(np.clip(rises / unit, 2, 1e9)), 1).astype(np.int64)
    clock = np.cumsum(elapsed) - elapsed
    return clock - np.repeat(clock[episodes.first_rows], episodes.rows)
