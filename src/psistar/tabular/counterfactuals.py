"""What a fitted agent would do after a change, and how sure that is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from psistar.demos.names import listing, matching
from psistar.errors import InputError
from psistar.tabular.features import FeatureArray, Features
from psistar.tabular.fit import Fit
from psistar.tabular.guesses import ERRORS, LEAST, SHARE, refusal
from psistar.tabular.mdp import MDP
from psistar.tabular.measures import occupancy
from psistar.tabular.text import aligned

MAX_DIRECTIONS, ACTIONS_SHOWN = 100, 30
NUDGE = 1e-3
"""Of a standard error, for the slopes of the delta method."""


@dataclass(frozen=True, eq=False)
class Counterfactual:
    policy: np.ndarray
    occupancy: np.ndarray
    shares_before: np.ndarray
    """(A,): each action's share of the discounted choices."""
    shares: np.ndarray
    stderr: np.ndarray | None
    """Of each share's change, from the errors of the weights."""

    def table(self, actions: Sequence[str]) -> str:
        change = self.shares - self.shares_before
        rows = [["action", "share", "after", "change", "std. error"]]
        for action in np.sort(np.argsort(-abs(change), kind="stable")[:ACTIONS_SHOWN]):
            shares = (f"{each[action]:.2%}" for each in (self.shares_before, self.shares))
            error = "-" if self.stderr is None else f"{self.stderr[action]:.2%}"
            rows.append([actions[action], *shares, f"{change[action]:+.2%}", error])
        return aligned(rows)


def counterfactual(
    fit: Fit,
    *,
    weights: Mapping[str, float] | None = None,
    factors: Mapping[str, float] | None = None,
    features: FeatureArray | None = None,
    mdp: MDP | None = None,
) -> Counterfactual:
    """The same agent with some weights set or multiplied, with other features, or in another MDP."""
    if fit.weights is None or fit.features is None:
        raise InputError(f"{fit.method} gives no weights that hold after a change.")
    mdp, fitted = mdp or fit.mdp, fit.features
    described = fitted if features is None else Features(mdp, features, fit.names)
    scale, offset = np.ones(fitted.count), np.zeros(fitted.count)
    for name, factor in (factors or {}).items():
        scale[position(name, fit.names)] = factor
    for name, value in (weights or {}).items():
        scale[at := position(name, fit.names)], offset[at] = 0, value

    def played(truth: np.ndarray, mdp: MDP = mdp) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The new policy and occupancy, and the shares before and after."""
        policy = fit.policy_under(reward=described.reward(scale * truth + offset), mdp=mdp)
        before, after = occupancy(fit.mdp, fit.policy_under(weights=truth)), occupancy(mdp, policy)
        moving = [rho[~each.terminal].sum(axis=0) for rho, each in ((before, fit.mdp), (after, mdp))]
        return policy, after, np.array([each / each.sum() for each in moving])

    policy, rho, shares = played(fit.weights)
    stderr = None
    if fit.covariance is not None and np.isfinite(fit.covariance).all() and fitted.count <= MAX_DIRECTIONS:
        variances, axes = np.linalg.eigh(fit.covariance)
        nudges = NUDGE * (axes * np.sqrt(variances.clip(0))).T
        slopes = [np.diff(played(fit.weights + nudge)[2] - shares, axis=0)[0] / NUDGE for nudge in nudges]
        stderr = np.linalg.norm(slopes, axis=0)
    # A change can lead the chooser to pairs that the record, and so the fit, kept away from.
    tally = fit.mdp.tally
    if tally and tally.doubtful and _moves_alike(fit.mdp, mdp):
        other = played(fit.weights, mdp.replace(transitions=tally.staying))[2][1]
        room = np.maximum(SHARE * abs(shares[1] - shares[0]), LEAST)
        apart = abs(other - shares[1]) / np.maximum(room, 0 if stderr is None else ERRORS * stderr)
        if apart[at := apart.argmax()] > 1:
            change = f"after the change, an action's share goes from {shares[1, at]:.1%} to {other[at]:.1%}"
            raise refusal(tally.doubtful, change)
    return Counterfactual(policy, rho, shares[0], shares[1], stderr)


def _moves_alike(fitted: MDP, changed: MDP) -> bool:
    """Whether the pairs that are still available keep their transitions."""
    if changed.transitions.shape != fitted.transitions.shape:
        return False
    return bool(abs(changed.transitions - fitted.transitions).sum(axis=1) @ changed.available.ravel() < 1e-9)


def position(name: str, names: Sequence[str]) -> int:
    if len(found := matching(name, names)) != 1:
        raise InputError(f"There is no feature {name!r}. The features are {listing(names)}.")
    return names.index(found[0])
