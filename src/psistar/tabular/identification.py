"""Which weights the behaviour pins down, and how tightly."""

import numpy as np

from psistar.tabular.objectives import Likelihood, Objective

FLAT = 1e-10
"""Information below this, where each feature alone began with 1, is none."""
NAMES_SHOWN = 6


class Identification:
    """Splits the directions in weight space into those that choices respond to and those that are flat.

    It compares the Fisher information at the first weights with that at the fitted ones.
    """

    def __init__(self, first: Objective, last: Objective) -> None:
        features = last.agent.features
        # A match stops at a loose tolerance, where the slope that is left says nothing of infinite weights.
        slope = last.gradient if isinstance(last, Likelihood) else np.zeros(features.count)
        spread = np.sqrt(np.diag(first.information).clip(0))
        # A feature that moves no choice leaves only rounding error, which must not be scaled up.
        self._scale = np.where(spread > 1e-9 * features.magnitudes, spread, features.magnitudes)
        self._names = np.array(features.names)
        information, axes = np.linalg.eigh(self._scaled(last.information))
        # Where the best weights are infinite, information vanishes as fast as the slope does.
        flat = information < np.maximum(FLAT, 1e3 * abs(axes.T @ (slope / self._scale)))
        self._firm_axes, self._flat_axes = axes[:, ~flat], axes[:, flat]
        self.loose = np.linalg.norm(self._flat_axes, axis=1) > 1e-3
        """The weights that are not identified."""
        self.unbounded = bool(flat.sum() > (np.linalg.eigvalsh(self._scaled(first.information)) < FLAT).sum())
        """Whether the fit would go on improving as some weights grow without end."""

    def covariance(self, information: np.ndarray) -> np.ndarray:
        """Its inverse for the identified weights. The others have infinite variance."""
        axes = self._firm_axes
        strengths, turn = np.linalg.eigh(axes.T @ self._scaled(information) @ axes)
        axes, firm = axes @ turn, strengths > FLAT * strengths.max(initial=0)
        covariance = self._scaled((axes[:, firm] / strengths[firm]) @ axes[:, firm].T)
        loose = self.loose | (np.linalg.norm(axes[:, ~firm], axis=1) > 1e-3)
        covariance[loose] = covariance[:, loose] = np.nan
        covariance[loose, loose] = np.inf
        return covariance

    def statement(self) -> tuple[str, ...]:
        if not self.loose.any():
            return ()
        names = self._names[self.loose]
        listed = ", ".join(names[:NAMES_SHOWN])
        if len(names) > NAMES_SHOWN:
            listed += f" and {len(names) - NAMES_SHOWN:,} more"
        opening = f"The weight{'s' * (len(names) > 1)} of {listed} cannot be identified"
        if self.unbounded:
            return (
                f"{opening}: some choices are predicted perfectly, so the fit improves for ever as weights "
                "grow. The policy is sound where the expert was seen, but the weights' size means nothing. "
                "Record more choices, or use fewer features.",
            )
        count = self._flat_axes.shape[1]
        if count == len(names):
            return (f"{opening}: no value would change any of the expert's choices. Drop such features.",)
        return (
            f"{opening}: they can move together without changing any of the expert's choices, so these "
            f"values are one answer of many. Drop {count:,} of these features to measure the rest against.",
        )

    def _scaled(self, matrix: np.ndarray) -> np.ndarray:
        return matrix / np.outer(self._scale, self._scale)
