"""How far ahead the chooser looks: the likelihood, profiled over the discount."""

import inspect
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import optimize, special

from psistar.tabular.choices import Record
from psistar.tabular.entropy import max_causal_entropy, panel_problem
from psistar.tabular.features import FeatureArray
from psistar.tabular.fit import Fit, Profile
from psistar.tabular.guesses import doubting_guesses
from psistar.tabular.identification import Identification, masked
from psistar.tabular.mdp import MDP
from psistar.tabular.newton import maximised
from psistar.tabular.objectives import Agent, Likelihood
from psistar.tabular.panel import Panel
from psistar.tabular.planning import soft_backup
from psistar.tabular.standard_errors import Evidence, errors_of

GRID = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.999, 0.9999)
MAX_REFINEMENTS, PRECISION = 30, 1e-5
VAGUE = 0.5
"""An interval wider than this says little."""


class Profiler:
    """The best weights at each discount. Each fit starts from that of the nearest discount so far."""

    def __init__(self, start: Likelihood) -> None:
        self._start, mdp = start, start.agent.backup.mdp
        self.grid = (*GRID[:-1], 1.0) if mdp.horizon else GRID
        self._fits: dict[float, tuple[np.ndarray, float, bool]] = {}

    def at(self, discount: float) -> tuple[np.ndarray, float, bool]:
        """The weights, their loss per choice, and whether they converged."""
        if discount not in self._fits:
            nearest = min(self._fits, key=lambda known: abs(known - discount), default=None)
            point, converged = maximised(self.point(discount, nearest))
            self._fits[discount] = point.agent.weights, point.loss, converged
        return self._fits[discount]

    def point(self, discount: float, weights_of: float | None) -> Likelihood:
        agent = self._start.agent
        weights = agent.weights if weights_of is None else self.at(weights_of)[0]
        backup = soft_backup(agent.backup.mdp.replace(discount=discount), causal=True)
        return replace(self._start, agent=Agent(backup, agent.features, weights))

    def loss(self, discount: float) -> float:
        return self.at(discount)[1]

    def best(self) -> float:
        """On the grid, and then between the neighbours of its best."""
        at = int(np.argmin([self.loss(discount) for discount in self.grid[::-1]][::-1]))
        bounds = self.grid[max(at - 1, 0)], self.grid[min(at + 1, len(self.grid) - 1)]
        limits = {"xatol": PRECISION, "maxiter": MAX_REFINEMENTS}
        found = optimize.minimize_scalar(self.loss, bounds=bounds, method="bounded", options=limits)  # type: ignore[call-overload]
        return float(min(self.grid[at], found.x, key=self.loss))

    def interval(self, best: float, rise: float) -> tuple[float, float]:
        """From the lowest discount to the highest at which the loss is within `rise` of the best."""
        tried = sorted({*self.grid, best})

        def excess(discount: float) -> float:
            return self.loss(discount) - self.loss(best) - rise

        inside = [at for at, discount in enumerate(tried) if excess(discount) <= 0]
        low, high = (
            optimize.brentq(excess, tried[at], tried[beyond], xtol=PRECISION, disp=False)
            if 0 <= beyond < len(tried)
            else tried[at]
            for at, beyond in ((inside[0], inside[0] - 1), (inside[-1], inside[-1] + 1))
        )
        return float(low), float(high)


@doubting_guesses
def estimate_discount(
    mdp: MDP,
    features: FeatureArray,
    expert: Record,
    *,
    names: Sequence[str] | None = None,
    penalty: float = 0.0,
) -> Fit:
    """`max_causal_entropy`, with the discount estimated too, whatever the MDP's own is.

    The fit's `mdp` has that discount, its `profile` shows how well others do, and its errors allow for it.
    """
    mdp = mdp.replace(discount=GRID[-1])
    described, choices = panel_problem("Estimating the discount", mdp, features, names, expert, penalty)
    agent = Agent(soft_backup(mdp, causal=True), described, np.zeros(described.count))
    profiler = Profiler(Likelihood.of(agent, choices.frequencies(mdp, by_step=True), penalty))
    best = profiler.best()
    trusting = inspect.unwrap(max_causal_entropy)  # the guesses are tested on the whole estimate
    fit = trusting(mdp.replace(discount=best), features, choices, names=names, penalty=penalty)

    evidence = Evidence(Panel(fit.mdp, choices), fit.agent, choices.repeats, with_discount=True)
    penalties = np.append(np.full(described.count, penalty), 0)
    information = (evidence.information + np.diag(penalties)) / choices.total
    magnitudes = np.append(described.magnitudes, abs(evidence.agent.plan.values).max() * (1 - best) + 1)
    inverse, loose = Identification(information, information, magnitudes).inverse(information)
    errors = errors_of(evidence, inverse := inverse / choices.total, penalties)
    # Subjects who differ, and counted transitions, widen the likelihood ratio's range as they do the error.
    widening = 1 if loose[-1] else max(1, errors.covariance[-1, -1] / inverse[-1, -1])
    cutoff = widening * special.stdtrit(errors.degrees_of_freedom[-1], 0.975) ** 2 / 2
    low, high = profiler.interval(best, cutoff / choices.total)
    weights, losses, converged = map(np.array, zip(*map(profiler.at, profiler.grid), strict=True))
    likelihoods = penalty / 2 * (weights**2).sum(axis=1) - choices.total * losses
    profile = Profile(np.array(profiler.grid), likelihoods, weights, converged, (low, high))
    fit = replace(fit, profile=profile, notes=(*fit.notes, _statement(best, profile)))
    if fit.stderr is None:
        return fit
    loose = loose[:-1] | np.isinf(fit.stderr)
    return replace(
        fit,
        covariance=masked(errors.covariance[:-1, :-1], loose),
        model_covariance=masked(inverse[:-1, :-1], loose),
        score_covariance=None,
        degrees_of_freedom=errors.degrees_of_freedom[:-1],
        errors=f"{errors.statement} They allow for the discount being estimated.",
    )


def _statement(best: float, profile: Profile) -> str:
    low, high = profile.interval
    fix = "Fix it from what else you know, and report the weights for several values."
    if (low, high) == (profile.discounts[0], profile.discounts[-1]):
        return f"The data cannot tell the discount: every value from 0 to {high:g} fits about as well. {fix}"
    if high - low > VAGUE:
        return f"The data can hardly tell the discount: any value from {low:.4g} to {high:.4g} fits. {fix}"
    return (
        f"The discount is {best:.4g}, with a 95% interval of {low:.4g} to {high:.4g}. That holds if the "
        "features are right: a reward that they leave out can pass for patience, or for the lack of it."
    )
