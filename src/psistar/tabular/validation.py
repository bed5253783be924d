"""How well a model predicts choices that it was not fitted to, beside two that need no planning."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from psistar.errors import InputError
from psistar.tabular.choices import Choices, Record
from psistar.tabular.classes import LatentClasses
from psistar.tabular.discounting import Profiler
from psistar.tabular.em import EM, TRACE, by_shares, in_order
from psistar.tabular.fit import Fit
from psistar.tabular.newton import maximised
from psistar.tabular.objectives import Agent, Likelihood
from psistar.tabular.panel import Panel, Units
from psistar.tabular.planning import soft_backup
from psistar.tabular.text import aligned

FOLDS, MAX_FOLDS, EM_ROUNDS = 5, 100, 100

Predictor = Callable[[np.ndarray], np.ndarray]
"""From the rows' counts in a training set, each row's log-probability."""


@dataclass(frozen=True, eq=False, repr=False)
class HeldOut:
    by: str
    """What was held out whole: "subject", "episode" or "choice"."""
    folds: int
    log_likelihoods: dict[str, float]
    """Per choice, of the model and then of each that it is compared with."""
    stderr: dict[str, float]
    """Of each one's difference from the model."""

    def summary(self) -> str:
        rows = [["model", "log-likelihood", "difference", "std. error"]]
        model, *others = self.log_likelihoods
        rows.append([model, f"{self.log_likelihoods[model]:.4f}", "", ""])
        for name in others:
            own, best = self.log_likelihoods[name], self.log_likelihoods[model]
            rows.append([name, f"{own:.4f}", f"{own - best:+.4f}", f"{self.stderr[name]:.4f}"])
        return f"Per choice, on held-out {self.by}s ({self.folds} folds; higher is better):\n{aligned(rows)}"

    __repr__ = summary


def held_out(model: Fit | LatentClasses, expert: Record, *, folds: int = FOLDS, seed: int = 0) -> HeldOut:
    """Cross-validate a fit to these choices, by subject. The transitions stay as they are.

    It is compared with cloning, and with a myopic logit, which has the same features and a discount of 0.
    """
    require_folds(folds, seed)
    fit = model if isinstance(model, Fit) else model.pooled
    agent, choices = fit.agent, Choices.within(fit.mdp, expert)
    if choices.total < 2 * folds:
        raise InputError(f"{choices.total:g} choices are too few for {folds} folds.")
    panel = Panel(fit.mdp, choices)
    units = next((each for each in panel.groupings if len(each) > 1), None)
    folds = min(folds, len(units or range(folds)))
    myopic = Agent(soft_backup(fit.mdp.replace(discount=0), True), agent.features, 0 * agent.weights)
    predictors = {"this one": _refitting(panel, agent, fit.penalty, fit.profile is not None)}
    if isinstance(model, LatentClasses):
        predictors = {"this one": _refitting_classes(panel, model), "one reward": predictors["this one"]}
    predictors |= {"myopic logit": _refitting(panel, myopic, fit.penalty), "cloning": _cloning(panel)}

    totals, squares = np.zeros((2, len(choices), len(predictors)))
    for tested in _folds(choices, units, folds, np.random.default_rng(seed)):
        logs = np.column_stack([predict(choices.repeats - tested) for predict in predictors.values()])
        totals += tested[:, None] * logs
        squares += tested[:, None] * (logs - logs[:, :1]) ** 2
    means = totals.sum(axis=0) / choices.total
    gaps = means - means[0]
    if units:
        excess = totals - totals[:, :1] - np.outer(choices.repeats, gaps)
        sums = np.array([np.bincount(units.of_rows, column) for column in excess.T])
        variances = (sums**2).sum(axis=1) * len(units) / (len(units) - 1)
    else:
        variances = (squares.sum(axis=0) - choices.total * gaps**2).clip(0)
    values = (
        dict(zip(predictors, each.tolist(), strict=True)) for each in (means, variances**0.5 / choices.total)
    )
    return HeldOut(units.kind if units else "choice", folds, *values)


def require_folds(folds: int, seed: int) -> None:
    if not isinstance(folds, int | np.integer) or not 2 <= folds <= MAX_FOLDS or seed < 0:
        raise InputError(f"The folds must be from 2 to {MAX_FOLDS}, and the seed 0 or more.")


def _folds(
    choices: Choices, units: Units | None, folds: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """How many of each row's choices each fold tests."""
    if units:
        own = (rng.permutation(len(units)) % folds)[units.of_rows]
        yield from (choices.repeats * (own == fold) for fold in range(folds))
        return
    left = whole = np.ceil(choices.repeats).astype(np.int64)
    for fold in range(folds):
        drawn = rng.binomial(left, 1 / (folds - fold))
        left = left - drawn
        yield drawn * choices.repeats / whole.clip(1)


def _refitting(panel: Panel, agent: Agent, penalty: float, with_discount: bool = False) -> Predictor:
    def predict(repeats: np.ndarray) -> np.ndarray:
        point = Likelihood.of(agent, panel.scattered(panel.counts(repeats)), penalty)
        if with_discount:
            profiler = Profiler(point)
            point = profiler.point(best := profiler.best(), best)
        return panel.log_policy(maximised(point)[0].agent)[panel.cells]

    return predict


def _refitting_classes(panel: Panel, model: LatentClasses) -> Predictor:
    units, agents, repeats = model.units, [fit.agent for fit in model.fits], panel.choices.repeats

    def predict(trained: np.ndarray) -> np.ndarray:
        counts, typed = panel.counts_by(units, trained), model.kind == "type"
        kept = np.flatnonzero(counts.sum(axis=1) > 0) if typed else np.arange(len(units))
        posterior = by_shares if typed else in_order
        em = EM(panel, counts[kept], posterior, model.pooled.penalty, agents, model.membership[kept])
        em.run(EM_ROUNDS)
        if not typed:
            logs = np.column_stack([panel.log_policy(agent)[panel.cells] for agent in em.agents])
            return special.logsumexp(logs, b=em.membership[units.of_rows], axis=1)
        # A subject's choices are predicted together, so each gets an equal part of their log-probability.
        tested = panel.counts_by(units, repeats - trained)
        whole = special.logsumexp(em.likelihoods(tested), b=em.membership.mean(axis=0) + TRACE, axis=1)
        return (whole / tested.sum(axis=1).clip(TRACE))[units.of_rows]

    return predict


def _cloning(panel: Panel) -> Predictor:
    """Each state's frequencies, with one more choice that is spread as all choices are: else it meets −∞."""
    mdp, choices = panel.mdp, panel.choices

    def predict(repeats: np.ndarray) -> np.ndarray:
        counts = replace(choices, counts=repeats).frequencies(mdp, by_step=False)
        usual = mdp.available * (counts.sum(axis=0) + 1)
        counts += usual / usual.sum(axis=1, keepdims=True)
        return np.log(counts[choices.states, choices.actions] / counts.sum(axis=1)[choices.states])

    return predict
