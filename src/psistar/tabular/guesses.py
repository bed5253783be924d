"""No answer may rest on transitions that were guessed unasked."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np

from psistar.errors import InputError
from psistar.tabular.fit import Fit
from psistar.tabular.mdp import MDP

ERRORS, SHARE = 0.5, 0.05
"""How far an answer may move: in its standard errors or, with none, as a share of its size."""
LEAST = 1e-3
"""A discount or a share of choices that moves by less has not moved."""


def doubting_guesses[Method: Callable[..., Fit]](method: Method) -> Method:
    """The method is run again with the untried pairs staying put, and refuses if its answers differ."""

    @functools.wraps(method)
    def checked(mdp: MDP, *arguments: Any, **settings: Any) -> Fit:
        fit = method(mdp, *arguments, **settings)
        if mdp.tally is None or not mdp.tally.doubtful:
            return fit
        staying = method(mdp.replace(transitions=mdp.tally.staying), *arguments, **settings)
        if change := _change(fit, staying):
            raise refusal(mdp.tally.doubtful, change)
        note = (
            f"Pairs that were never tried ({mdp.tally.doubtful:,}) are taken to do what their action does "
            "elsewhere. The answer is much the same if they stay put."
        )
        return replace(fit, notes=(*fit.notes, note))

    return cast(Method, checked)


def refusal(pairs: int, change: str) -> InputError:
    return InputError(
        f"The answer depends on pairs of state and action that were never tried ({pairs:,}): {change} if "
        "they stay put, in place of doing what their action does elsewhere. Give the transitions, or choose "
        "with --untried pooled, stay or unavailable (untried= in Python)."
    )


def _change(first: Fit, second: Fit) -> str | None:
    """In words, if it matters."""
    if first.profile and second.profile:
        ranges = np.array([first.profile.interval, second.profile.interval])
        # An interval is about four standard errors wide.
        if np.ptp(ranges, axis=0).max() > max(ERRORS * np.ptp(ranges[0]) / 4, LEAST):
            before, after = (f"{low:.3g} to {high:.3g}" for low, high in ranges)
            return f"the discount's interval goes from {before}, to {after}"
    if first.weights is not None and second.weights is not None:
        room = SHARE * abs(first.weights).max() if first.stderr is None else ERRORS * first.stderr
        apart = abs(first.weights - second.weights) / np.maximum(room, 1e-300)
        if apart[k := apart.argmax()] > 1:
            return (
                f"the weight of {first.names[k]} goes from {first.weights[k]:.3g} to {second.weights[k]:.3g}"
            )
    if first.stderr is not None:
        return None
    moved = abs(np.subtract(*(rho / rho.sum() for rho in (first.occupancy(), second.occupancy())))).sum() / 2
    return f"{moved:.0%} of the policy's occupancy moves" if moved > SHARE else None
