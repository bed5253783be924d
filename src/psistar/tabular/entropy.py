"""Maximum entropy (Ziebart et al. 2008) and maximum causal entropy (Ziebart et al. 2010)."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.sparse.linalg import lsqr

from psistar.errors import InputError
from psistar.tabular.chain import FIX_FOR_ENDLESS, Chain, EndlessError
from psistar.tabular.checks import DENSE_LIMIT, require_count
from psistar.tabular.choices import Choices, Record
from psistar.tabular.expert import Expert, expert_expectations
from psistar.tabular.features import FeatureArray, Features
from psistar.tabular.fit import Fit, as_history
from psistar.tabular.guesses import doubting_guesses
from psistar.tabular.identification import Identification, masked
from psistar.tabular.mdp import MDP
from psistar.tabular.newton import lbfgs, newton
from psistar.tabular.objectives import Agent, Likelihood, Matching, Objective, SquaredGap
from psistar.tabular.panel import Panel
from psistar.tabular.planning import Bellman, soft_backup
from psistar.tabular.standard_errors import Evidence, errors_of

MAX_NEWTON_FEATURES = 1000
MAX_NEWTON_NUMBERS = DENSE_LIMIT // 2
COSTLY_NUMBERS = 2**20


@doubting_guesses
def max_causal_entropy(
    mdp: MDP,
    features: FeatureArray,
    expert: Expert,
    *,
    names: Sequence[str] | None = None,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    penalty: float = 0.0,
) -> Fit:
    """The weights of an agent with π = exp(Q − V), V = logsumexp Q and Q = w·φ + γE[V'].

    Recorded choices are fitted by maximum likelihood, which also gives standard errors. A policy, an
    occupancy measure or feature expectations are fitted by matching the feature expectations.

    Args:
        tolerance: the largest gradient per choice, or feature gap per unit of mass, as a share of that
            feature's magnitude. The default is 1e-10 for a likelihood by Newton's method, and otherwise 1e-6.
        max_iterations: by default 200 of Newton's method, or 2,000 of L-BFGS, which takes over past 1,000
            features or 2²⁶ states × actions × features. If neither is given, a fit with more than 2²⁰ of
            those also gives up once it slows to a crawl.
        penalty: λ in the loss −log-likelihood + ½λ‖w‖², which is a normal prior of variance 1/λ.
    """
    return _fit(mdp, Features(mdp, features, names), expert, True, tolerance, max_iterations, penalty)


@doubting_guesses
def max_entropy(
    mdp: MDP,
    features: FeatureArray,
    expert: Expert,
    *,
    names: Sequence[str] | None = None,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    penalty: float = 0.0,
) -> Fit:
    """As `max_causal_entropy`, but with Q = w·φ + log E[exp V'], and without standard errors.

    This model ignores the discount, and needs a horizon or terminal states.
    """
    if mdp.discount != 1 and not isinstance(expert, Record):
        raise InputError(
            "Maximum entropy (2008) has no discount, so it cannot match a discounted expert: give recorded "
            "choices, or an MDP with a discount of 1 and a horizon or terminal states."
        )
    return _fit(mdp, Features(mdp, features, names), expert, False, tolerance, max_iterations, penalty)


def panel_problem(
    what: str, mdp: MDP, features: FeatureArray, names: Sequence[str] | None, expert: Expert, penalty: float
) -> tuple[Features, Choices]:
    """Checked input for a model that needs recorded choices, and Newton's method."""
    described = Features(mdp, features, names)
    _require_penalty(penalty, expert)
    if not isinstance(expert, Record):
        raise InputError(f"{what} needs recorded choices, and not a policy or an occupancy measure.")
    if not suits_newton(mdp, described):
        raise InputError(
            f"{what} takes at most {MAX_NEWTON_FEATURES:,} features, and {MAX_NEWTON_NUMBERS:,} states × "
            "actions × features: use fewer."
        )
    return described, Choices.within(mdp, expert)


def suits_newton(mdp: MDP, features: Features) -> bool:
    return features.count <= MAX_NEWTON_FEATURES and mdp.available.size * features.count <= MAX_NEWTON_NUMBERS


def is_costly(mdp: MDP, features: Features) -> bool:
    return mdp.available.size * features.count * (mdp.horizon or 1) > COSTLY_NUMBERS


def _require_penalty(penalty: float, expert: Expert) -> None:
    if not 0 <= penalty < np.inf:
        raise InputError(f"The penalty must be finite and at least 0, not {penalty}.")
    if penalty and not isinstance(expert, Record):
        raise InputError("A penalty is weighed against recorded choices: give some, or leave it out.")


def _fit(
    mdp: MDP,
    features: Features,
    expert: Expert,
    causal: bool,
    tolerance: float | None,
    cap: int | None,
    penalty: float,
) -> Fit:
    _require_penalty(penalty, expert)
    by_newton = suits_newton(mdp, features)
    impatient = by_newton and is_costly(mdp, features) and tolerance is None and cap is None
    if cap is None:
        cap = 200 if by_newton else 2000
    require_count("max_iterations", cap)
    choices = Choices.within(mdp, expert) if isinstance(expert, Record) else None
    recorded = choices.total if choices else 0
    if tolerance is None:
        tolerance = 1e-10 if by_newton and recorded else 1e-6
    first = _objective(soft_backup(mdp, causal), features, choices or expert, penalty)
    history, losses, errors = [], [], []

    def done(point: Objective) -> bool:
        if isinstance(point, Likelihood):
            history.append({"log-likelihood": recorded * point.mean_log_likelihood, "gradient": point.error})
        else:
            history.append({"feature gap": float(np.linalg.norm(point.gap))})
        losses.append(point.loss)
        errors.append(point.error)
        hopeless = isinstance(point, Matching) and point.is_hopeless(losses)
        stalled = impatient and _crawls(errors)
        return point.error <= tolerance or len(history) > cap or hopeless or stalled

    last = (newton if by_newton else lbfgs)(first, done)
    agent = last.agent
    fit = Fit(
        "Maximum causal entropy" if causal else "Maximum entropy (2008)",
        agent.backup.mdp,
        agent.policy,
        last.error <= tolerance and agent.plan.converged,
        as_history(history),
        reward=features.reward(agent.weights),
        weights=agent.weights,
        features=features,
        log_likelihood=recorded * last.mean_log_likelihood if isinstance(last, Likelihood) else None,
        figures={"choices": recorded} if recorded else {},
        backup=agent.backup,
        penalty=penalty,
    )
    if not fit.converged:
        note = f"The fit stopped with an error of {last.error:.2g}, above {tolerance:g}."
        if isinstance(last, Matching) and last.is_hopeless(losses):
            note += " No weights reach these feature expectations. If they are a sample's, pass its Demos."
        elif agent.backup.mdp.undiscounted:
            note += " The best weights may be ones under which the agent never ends: give a horizon."
        elif _crawls(errors):
            note += (
                " It had slowed to a crawl, as it does when the expert has no noise and the best weights are "
                "infinite. The policy is close to settled. Set max_iterations to go on."
            )
        return replace(fit, notes=(note,))
    if not by_newton:
        note = "At this size there are no standard errors, and no check of identification."
        return replace(fit, notes=(note,))
    found = Identification.of(first, last)
    fit = replace(fit, notes=found.statement(features.names))
    if not (isinstance(last, Likelihood) and choices and causal):
        return fit
    inverse, loose = found.inverse(last.hessian)
    spread = errors_of(Evidence(Panel(mdp, choices), agent, choices.repeats), inverse / recorded, penalty)
    outer = agent.score_moment(last.shares) + last.ridge * np.eye(features.count)
    return replace(
        fit,
        covariance=masked(spread.covariance, loose),
        model_covariance=masked(inverse / recorded, loose),
        score_covariance=masked(*found.inverse(outer)) / recorded,
        degrees_of_freedom=spread.degrees_of_freedom,
        errors=spread.statement,
    )


def _crawls(errors: list[float]) -> bool:
    """Whether the error is small, but the last five Newton steps together did less than one usually does."""
    return len(errors) > 5 and errors[-1] < 2e-4 and 5 * min(errors[-5:]) > min(errors[:-5])


def _objective(backup: Bellman, features: Features, expert: Expert, penalty: float) -> Objective:
    mdp = backup.mdp
    if isinstance(expert, Choices):
        return Likelihood.of(_first_agent(backup, features), expert.frequencies(mdp, by_step=True), penalty)
    target = expert_expectations(mdp, features, expert)
    agent = _first_agent(backup, features)
    mass = Chain(mdp, agent.policy).occupancy().sum() if mdp.undiscounted else mdp.mass
    return (Matching if backup.causal else SquaredGap)(agent, target, mass)


def _first_agent(backup: Bellman, features: Features) -> Agent:
    """The agent with zero weights or, if entropy alone would keep it going for ever, with a cost per step."""
    with suppress(EndlessError):
        return Agent(backup, features, np.zeros(features.count))
    mdp = backup.mdp
    step_cost = lsqr(features.matrix, -1.0 * (mdp.available & ~mdp.terminal[:, None]).ravel())[0]
    for size in 2.0 ** np.arange(8):
        with suppress(EndlessError):
            return Agent(backup, features, size * step_cost)
    raise InputError(
        "Without a discount the sum over all paths is infinite, and these features cannot make every step "
        f"cost: add a constant feature, or {FIX_FOR_ENDLESS} for the causal model."
    )
