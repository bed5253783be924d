"""Which parameters the behaviour pins down, and how tightly."""

from collections.abc import Sequence

import numpy as np

from psistar.demos.names import listing
from psistar.tabular.objectives import Likelihood, Objective

FLAT = 1e-10
"""Information below this, where each feature alone began with 1, is none."""
NAMES_SHOWN = 7


class Identification:
    """Splits the directions in weight space into those that choices respond to and those that are flat.

    It compares the Fisher information per choice at the first weights with that at the fitted ones.
    """

    def __init__(
        self, first: np.ndarray, last: np.ndarray, magnitudes: np.ndarray, slope: np.ndarray | float = 0.0
    ) -> None:
        spread = np.sqrt(np.diag(first).clip(0))
        # A feature that moves no choice leaves only rounding error, which must not be scaled up.
        self._scale = np.where(spread > 1e-9 * magnitudes, spread, magnitudes)
        information, axes = np.linalg.eigh(self._scaled(last))
        # Where the best weights are infinite, information vanishes as fast as the slope does.
        flat = information < np.maximum(FLAT, 1e3 * abs(axes.T @ (slope / self._scale)))
        self._firm_axes = axes[:, ~flat]
        self.loose = _along(axes[:, flat])
        """The parameters that are not identified."""
        information, axes = np.linalg.eigh(self._scaled(first))
        self._idle_axes = axes[:, information < FLAT]
        self.unbounded = bool(flat.sum() > self._idle_axes.shape[1])
        """Whether the fit would go on improving as some weights grow without end."""

    @classmethod
    def of(cls, first: Objective, last: Objective) -> Identification:
        # A match stops at a loose tolerance, where the slope that is left says nothing of infinite weights.
        slope = last.gradient if isinstance(last, Likelihood) else 0.0
        return cls(first.information, last.information, last.agent.features.magnitudes, slope)

    def inverse(self, information: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its inverse along the firm directions, and the parameters for which that means nothing."""
        axes = self._firm_axes
        strengths, turn = np.linalg.eigh(axes.T @ self._scaled(information) @ axes)
        axes, firm = axes @ turn, strengths > FLAT * strengths.max(initial=0)
        inverse = self._scaled((axes[:, firm] / strengths[firm]) @ axes[:, firm].T)
        return inverse, self.loose | _along(axes[:, ~firm])

    def statement(self, names: Sequence[str]) -> tuple[str, ...]:
        """One for each cause: a feature that moves no choice, some that cancel, and perfect prediction."""
        tied = _along(self._idle_axes) & self.loose
        idle = tied & (np.linalg.norm(self._idle_axes, axis=1) > 1 - 1e-6)
        surplus = self._idle_axes.shape[1] - idle.sum()
        causes = {
            "no value would change any of the expert's choices. Drop such features.": idle,
            "they can move together without changing any of the expert's choices, so these values are one "
            f"answer of many. Drop {surplus:,} of these features to measure the rest against."
            + (self._first_to_drop(names, tied & ~idle) if surplus > 1 else ""): tied & ~idle,
        }
        if self.unbounded:
            perfect = (
                "some choices are predicted perfectly, so the fit improves for ever as weights grow. The "
                "policy is sound where the expert was seen, but those weights' size means nothing. Record "
                "more choices, use fewer features, or give a penalty (--penalty 1)."
            )
            causes[perfect] = self.loose & ~tied
        said = [f"{_opening(names, which)}: {cause}" for cause, which in causes.items() if which.any()]
        if self.unbounded and not (self.loose & ~tied).any():
            said.append(f"Besides, {perfect}")
        return tuple(said)

    def _first_to_drop(self, names: Sequence[str], tied: np.ndarray) -> str:
        """Holding one weight still pins down those that can only move with it."""
        moves = self._idle_axes[tied] / np.linalg.norm(self._idle_axes[tied], axis=1, keepdims=True)
        freed = (abs(moves @ moves.T) > 1 - 1e-6).sum(axis=1) - 1
        if not freed.any():
            return ""
        return (
            f" Dropping {np.array(names)[tied][freed.argmax()]} alone would pin down {freed.max():,} others."
        )

    def _scaled(self, matrix: np.ndarray) -> np.ndarray:
        return matrix / np.outer(self._scale, self._scale)


def masked(covariance: np.ndarray, loose: np.ndarray) -> np.ndarray:
    """With infinite variance for the loose parameters."""
    covariance = covariance.copy()
    covariance[loose] = covariance[:, loose] = np.nan
    covariance[loose, loose] = np.inf
    return covariance


def _along(axes: np.ndarray) -> np.ndarray:
    return np.linalg.norm(axes, axis=1) > 1e-3


def _opening(names: Sequence[str], which: np.ndarray) -> str:
    listed = listing(np.array(names)[which], NAMES_SHOWN)
    return f"The weight{'s' * int(which.sum() > 1)} of {listed} cannot be identified"
