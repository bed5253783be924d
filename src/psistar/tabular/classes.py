"""Agents that differ and change: latent types of subjects, and phases of time, each with its own reward."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from psistar.errors import InputError
from psistar.tabular.checks import DENSE_LIMIT, refuse_past, require_count
from psistar.tabular.choices import Choices, Record
from psistar.tabular.em import EM, TRACE, Posterior, by_shares, in_order
from psistar.tabular.entropy import max_causal_entropy, panel_problem
from psistar.tabular.features import FeatureArray
from psistar.tabular.fit import Fit
from psistar.tabular.mdp import MDP
from psistar.tabular.panel import FEWEST_SUBJECTS, Panel, Units
from psistar.tabular.standard_errors import Evidence
from psistar.tabular.type_errors import with_joint_errors

STARTS, TRIAL_ROUNDS, MAX_ROUNDS = 8, 10, 500
MAX_CLASSES = 20


@dataclass(frozen=True, eq=False, repr=False)
class LatentClasses:
    """Types, the commonest first, or phases, the earliest first."""

    kind: str
    fits: tuple[Fit, ...]
    """One for each class."""
    units: Units
    """The subjects or periods. `units.labels` names the rows of `membership`."""
    membership: np.ndarray
    """(units, classes): the probability that each belongs to each, given its choices."""
    share_stderr: np.ndarray | None
    log_likelihood: float
    converged: bool
    history: dict[str, np.ndarray]
    pooled: Fit
    """With one reward for all."""
    starts: int

    @property
    def shares(self) -> np.ndarray:
        """Of the subjects, or of the periods."""
        return self.membership.mean(axis=0)

    @property
    def weights(self) -> np.ndarray:
        """(classes, K)"""
        return np.array([fit.weights for fit in self.fits])

    @property
    def beginnings(self) -> np.ndarray:
        """(phases, 3): the median of each phase's first period, and the ends of its 95% interval."""
        begun = np.cumsum(self.membership[:, ::-1], axis=1)[:, ::-1]
        return self.units.labels[(begun[..., None] >= [0.5, 0.025, 0.975]).argmax(axis=0)]

    @property
    def bic_gain(self) -> float:
        """How far the Bayesian information criterion is below that of one reward."""
        classes, count = self.weights.shape
        assert self.pooled.log_likelihood is not None
        if self.kind == "type":
            cost = (classes - 1) * (count + 1) * np.log(len(self.units))
        else:  # the likelihood has already paid for the boundaries
            cost = (classes - 1) * count * np.log(self.pooled.figures["choices"])
        return float(2 * (self.log_likelihood - self.pooled.log_likelihood) - cost)

    def summary(self) -> str:
        status = "converged" if self.converged else "NOT CONVERGED"
        rounds, many = len(self.history["log-likelihood"]), f"{len(self.fits)} {self.kind}s"
        blocks = [
            f"Maximum causal entropy with {many}: {status} after {rounds} rounds of EM, from the best of "
            f"{self.starts} starts\n{self.pooled.mdp}",
            f"log-likelihood: {self.log_likelihood:.2f}, against {self.pooled.log_likelihood:.2f} with one "
            f"reward\nchoices: {self.pooled.figures['choices']:,.10g}",
        ]
        for member, fit in enumerate(self.fits):
            blocks += [f"{self._heading(member)}\n{fit.table()}", *fit.notes]
        blocks.append(self.fits[0].errors)
        if (tally := self.pooled.mdp.tally) and tally.doubtful:
            blocks.append(f"With one reward: {self.pooled.notes[-1]}")
        if self.bic_gain <= 0:
            blocks.append(f"The data do not support {many}: by BIC, one reward does better. Use fewer.")
        if not self.converged:
            blocks.append("EM was still improving. Raise max_iterations, or use fewer classes.")
        return "\n\n".join(filter(None, blocks))

    __repr__ = summary

    def _heading(self, member: int) -> str:
        if self.kind == "type":
            error = np.inf if self.share_stderr is None else self.share_stderr[member]
            spread = f" ± {error:.1%}" if np.isfinite(error) else ""
            return f"Type {member + 1}: {self.shares[member]:.1%}{spread} of the {self.units.kind}s"
        first, low, high = self.beginnings[member]
        spread = f" (95% interval {low} to {high})" * (member > 0)
        return f"Phase {member + 1}: from {self.units.kind} {first}{spread}"


def latent_types(
    mdp: MDP,
    features: FeatureArray,
    expert: Record,
    types: int = 2,
    *,
    names: Sequence[str] | None = None,
    penalty: float = 0.0,
    starts: int = STARTS,
    max_iterations: int = MAX_ROUNDS,
    seed: int = 0,
) -> LatentClasses:
    """`max_causal_entropy` where each subject is of one of several types, which have their own weights.

    Each start gets ten rounds of EM, and the best goes on for up to `max_iterations`.
    """
    choices = panel_problem("A fit of types", mdp, features, names, expert, penalty)[1]
    panel = Panel(mdp, choices)
    units = panel.groupings[0] if panel.groupings else None
    _require_classes("types", types, units, max(FEWEST_SUBJECTS, 2 * types), starts, max_iterations, seed)
    assert units
    pooled = max_causal_entropy(mdp, features, choices, names=names, penalty=penalty)
    scores = Evidence(panel, pooled.agent, choices.repeats)
    splits = _splits_of_subjects(scores, types, starts, np.random.default_rng(seed))
    em = _best(panel, units, by_shares, pooled, splits).run(max_iterations)
    order = np.argsort(-em.membership.mean(axis=0), kind="stable")
    em.agents, em.membership = [em.agents[m] for m in order], em.membership[:, order]
    found = _classes("type", em, units, pooled, starts)
    fits, share_stderr = with_joint_errors(panel, found.fits, found.membership)
    return replace(found, fits=fits, share_stderr=share_stderr)


def reward_phases(
    mdp: MDP,
    features: FeatureArray,
    expert: Record,
    phases: int = 2,
    *,
    names: Sequence[str] | None = None,
    penalty: float = 0.0,
    starts: int = STARTS,
    max_iterations: int = MAX_ROUNDS,
    seed: int = 0,
) -> LatentClasses:
    """`max_causal_entropy` with a reward that changes at unknown periods, the same for all subjects.

    The agent does not foresee a change: in each phase it plans as if that reward would last.
    """
    choices = panel_problem("A fit of phases", mdp, features, names, expert, penalty)[1]
    units = periods_of(choices)
    _require_classes("phases", phases, units, phases, starts, max_iterations, seed)
    assert units
    pooled = max_causal_entropy(mdp, features, choices, names=names, penalty=penalty)
    splits = _splits_of_time(len(units), phases, starts, np.random.default_rng(seed))
    em = _best(Panel(mdp, choices), units, in_order, pooled, splits).run(max_iterations)
    return _classes("phase", em, units, pooled, starts)


def periods_of(choices: Choices) -> Units | None:
    if choices.periods is not None:
        return Units.of("period", choices.periods)
    return None if choices.steps is None else Units.of("step", choices.steps)


def _require_classes(
    name: str, count: int, units: Units | None, fewest: int, starts: int, rounds: int, seed: int
) -> None:
    if not isinstance(count, int | np.integer) or not 2 <= count <= MAX_CLASSES:
        raise InputError(f"The number of {name} must be from 2 to {MAX_CLASSES}, not {count!r}.")
    require_count("starts", starts)
    require_count("max_iterations", rounds)
    if seed < 0:
        raise InputError(f"The seed must be 0 or more, not {seed}.")
    who = "subject" if name == "types" else "period"
    if units is None:
        raise InputError(f"Telling {name} apart needs the {who} of each choice. Name it with --{who}.")
    if len(units) < fewest:
        raise InputError(f"{count} {name} need at least {fewest} {units.kind}s, and there are {len(units)}.")


def _splits_of_subjects(
    evidence: Evidence, types: int, starts: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """By how each subject would pull the pooled weights: along the way they differ most, and then others."""
    subjects, count = len(evidence.panel.groupings[0]), evidence.agent.features.count
    refuse_past(DENSE_LIMIT // 4, subjects * types * count, "Subjects × types × features", "use fewer")
    refuse_past(2000, types * count, "Types × features", "use fewer")
    pulls = evidence.by_subject / np.sqrt(np.diag(evidence.information)).clip(1e-9)
    widest = np.linalg.eigh(pulls.T @ pulls)[1][:, -1]
    for start in range(starts):
        ranks = np.argsort(np.argsort(pulls @ (rng.normal(size=count) if start else widest)))
        yield _cut(subjects, types, rng if start else None)[ranks]


def _splits_of_time(periods: int, phases: int, starts: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    return (_cut(periods, phases, rng if start else None) for start in range(starts))


def _cut(units: int, classes: int, rng: np.random.Generator | None) -> np.ndarray:
    """A membership that parts a row of units evenly, or else at random."""
    cuts = np.arange(1, classes) * units // classes
    if rng:
        cuts = np.sort(1 + rng.choice(units - 1, classes - 1, replace=False))
    return np.eye(classes)[np.searchsorted(cuts, np.arange(units), "right")]


def _best(panel: Panel, units: Units, posterior: Posterior, pooled: Fit, splits: Iterable[np.ndarray]) -> EM:
    counts, agent = panel.counts_by(units, panel.choices.repeats), pooled.agent
    # A split that is not quite sharp keeps a small class from predicting its choices perfectly.
    softened = (0.98 * split + 0.02 * split.mean(axis=0) for split in splits)
    trials = (EM(panel, counts, posterior, pooled.penalty, [agent] * len(each.T), each) for each in softened)
    return max((em.run(TRIAL_ROUNDS) for em in trials), key=lambda em: em.history[-1])


def _classes(kind: str, em: EM, units: Units, pooled: Fit, starts: int) -> LatentClasses:
    """Each class is fitted once more, as far as the choices are its own, for its notes and errors."""
    assert pooled.features
    mdp, choices = pooled.mdp, em.panel.choices
    trusting = inspect.unwrap(max_causal_entropy)  # the pooled fit has tested the guesses
    settings = {"names": pooled.names, "penalty": pooled.penalty}
    fits = tuple(
        trusting(mdp, pooled.features.dense, choices.weighted(own[units.of_rows]), **settings)
        for own in np.where(em.membership > TRACE, em.membership, 1e-300).T
    )
    if kind == "phase":
        fits = tuple(
            replace(fit, errors=f"{fit.errors} They take the phases' bounds as known.") for fit in fits
        )
    converged = em.converged and all(fit.converged for fit in fits)
    history = {"log-likelihood": np.array(em.history)}
    return LatentClasses(
        kind, fits, units, em.membership, None, em.log_likelihood, converged, history, pooled, starts
    )
