"""The methods that are linear programs, solved by HiGHS within stated limits.

Those of Ng & Russell (2000) seek a reward under which the expert's choices stand out, and LPAL a policy.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, sparse

from psistar.errors import InputError, TrainingError
from psistar.tabular import graphs
from psistar.tabular.apprenticeship import Responses
from psistar.tabular.chain import Chain, start_source
from psistar.tabular.checks import index_array, refuse_past
from psistar.tabular.expert import Expert, expert_expectations, expert_frequencies
from psistar.tabular.features import FeatureArray, Features, indicator_features
from psistar.tabular.fit import Fit
from psistar.tabular.guesses import doubting_guesses
from psistar.tabular.mdp import MDP
from psistar.tabular.measures import flow_matrix, policy_from_occupancy
from psistar.tabular.planning import Bellman, plan

MAX_PAIRS = 50_000
MAX_SECONDS = 600
JUST_BELOW = 0.999
NO_REWARD = "No reward of this kind sets the expert's choices apart from the others, so the answer is zero."


class _Comparisons:
    """The expert's action in each state, against each of its rivals there.

    Its action is its most frequent. Where it was never seen it is taken to act at random, and has no rivals.
    """

    def __init__(self, mdp: MDP, expert: Expert, states: ArrayLike | None = None) -> None:
        if mdp.horizon is not None:
            raise InputError("This program is for a stationary expert: drop the horizon, and discount.")
        frequencies = expert_frequencies(mdp, expert)
        seen, actions = frequencies.sum(axis=1) > 0, frequencies.argmax(axis=1)
        chosen = mdp.always(actions)
        self.policy = np.where(seen[:, None], chosen, mdp.uniform_policy())
        self.notes: tuple[str, ...] = ()
        if unseen := np.count_nonzero(~seen & ~mdp.terminal):
            self.notes = (
                f"This program needs the expert's action everywhere, and it is unknown in {unseen:,} states. "
                "The methods that work from trajectories will recover more.",
            )
        if states is not None:
            seen &= np.bincount(index_array("state", states, mdp.n_states), minlength=mdp.n_states) > 0
        self.rivals = np.flatnonzero(mdp.available & ~chosen & (seen & ~mdp.terminal)[:, None])
        if not self.rivals.size:
            raise InputError("The expert is never seen in a state with more than one action to choose from.")
        _refuse_large_program(len(self.rivals))
        compared = self.rivals // mdp.n_actions
        self.chosen = compared * mdp.n_actions + actions[compared]
        self.by_state = indicator_features(np.unique(compared, return_inverse=True)[1])
        """(comparisons, states compared): which state each comparison is in."""


@doubting_guesses
def finite_lp(mdp: MDP, expert: Expert, *, penalty: float | None = None, max_reward: float = 1.0) -> Fit:
    """A reward for each state: maximise Σ_s min_a g(s, a)·R − λ‖R‖₁ under g·R ≥ 0 and |R| ≤ `max_reward`.

    Here g(s, a) = (P*(s) − P_a(s))(I − γP*)⁻¹. The program is written over V = (I − γP*)⁻¹R, which keeps it
    sparse. Above a threshold λ₀ the answer is R = 0, and by default the `penalty` λ is just below it.
    """
    if (penalty is not None and not 0 <= penalty < np.inf) or not 0 < max_reward < np.inf:
        raise InputError("The penalty must be at least 0, and max_reward above 0.")
    _refuse_large_program(mdp.available.size)
    compared = _Comparisons(mdp, expert)
    n, m = mdp.n_states, compared.by_state.shape[1]
    gaps = mdp.transitions[compared.chosen] - mdp.transitions[compared.rivals]
    one = sparse.eye_array(n)
    bellman = one - mdp.discount * (graphs.action_sums(compared.policy) @ mdp.transitions)
    # Over (V, R⁺, R⁻, t): R⁺ − R⁻ = (I − γP*)V, and 0 ≤ t(s) ≤ (P*(s) − P_a(s))V.
    margins = sparse.hstack([-gaps, sparse.csr_array((gaps.shape[0], 2 * n)), compared.by_state])
    total_margin, size = np.repeat([0, 0, 1], [n, 2 * n, m]), np.repeat([0, 1, 0], [n, 2 * n, m])

    def best(gain: np.ndarray, largest: float, rows: Any, limits: np.ndarray) -> Any:
        return _maximise(
            gain,
            A_ub=rows,
            b_ub=limits,
            A_eq=sparse.hstack([bellman, -one, one, sparse.csr_array((n, m))]),
            b_eq=np.zeros(n),
            bounds=np.repeat([[-np.inf, np.inf], [0, largest], [0, np.inf]], [n, 2 * n, m], axis=0),
        )

    # The objective is homogeneous in R, so λ₀ is the largest total margin that ‖R‖₁ ≤ 1 allows.
    zeros = np.zeros(margins.shape[0])
    threshold = best(
        total_margin, np.inf, sparse.vstack([margins, sparse.csr_array(size[None])]), np.append(zeros, 1)
    ).fun
    penalty = JUST_BELOW * threshold if penalty is None else penalty
    result = best(total_margin - penalty * size, 1, margins, zeros)
    found = result.fun > 1e-9
    reward = mdp.as_reward(found * max_reward * (result.x[n : 2 * n] - result.x[2 * n : 3 * n]) + 0.0)
    why_not = (
        f"The penalty is past {threshold:.6g}, so the answer is zero." if threshold > 1e-9 else NO_REWARD
    )
    notes = compared.notes if found else (why_not,)
    fit = _planned("Ng & Russell's finite program", mdp, reward, max_reward * result.fun, found, notes)
    return replace(fit, figures={"penalty": penalty, "penalty threshold": threshold})


@doubting_guesses
def basis_lp(
    mdp: MDP,
    features: FeatureArray,
    expert: Expert,
    *,
    names: Sequence[str] | None = None,
    states: ArrayLike | None = None,
) -> Fit:
    """R = α·φ with |α| ≤ 1: maximise Σ_s min_a p(Q(s, expert) − Q(s, a)), where p(x) = min(x, 2x).

    The sum is over `states`, by default all in which the expert is seen. For features of the state alone,
    the difference is γ times the paper's E[V(s') | expert] − E[V(s') | a].
    """
    checked = Features(mdp, features, names)
    compared = _Comparisons(mdp, expert, states)
    _, advantages, _, _ = next(Chain(mdp, compared.policy).advantages(checked.dense))
    advantages = advantages.reshape(-1, checked.count)
    weights, objective = _penalised_margins(-advantages[compared.rivals], compared.by_state)
    reward, found = checked.reward(weights), bool(weights.any())
    notes = compared.notes if found else (NO_REWARD,)
    fit = _planned("Ng & Russell's program over basis functions", mdp, reward, objective, found, notes)
    return replace(fit, weights=weights, features=checked)


@doubting_guesses
def trajectory_lp(
    mdp: MDP,
    features: FeatureArray,
    expert: Expert,
    *,
    names: Sequence[str] | None = None,
    tolerance: float = 1e-3,
    max_iterations: int = 100,
) -> Fit:
    """Repeat: maximise Σ_j p(α·(μ_E − μ_j)) over the policies so far, plan for α, and add that policy.

    It stops when the new policy beats those so far by less than `tolerance` times the expert's first lead.
    """
    responses = Responses(mdp, features, expert, names, max_iterations)
    epsilon = tolerance * abs(responses.add(responses.policy)).sum()
    for _ in range(max_iterations):
        leads = -np.array(responses.surpluses)
        weights, objective = _penalised_margins(leads, sparse.eye_array(len(leads), format="csr"))
        regret = weights @ responses.respond(weights, tolerance / 10)
        responses.history.append({"objective": objective, "expert's regret": regret})
        if settled := regret + (leads @ weights).min() <= epsilon:
            break
    last = np.append(np.zeros(len(leads)), 1)
    notes = () if weights.any() else (NO_REWARD,)
    fit = responses.fit(
        "Ng & Russell's program from trajectories", weights, last, settled and not notes, notes=notes
    )
    return replace(fit, policy=responses.policy, mixture=None)


def _planned(
    method: str, mdp: MDP, reward: np.ndarray, objective: float, found: bool, notes: tuple[str, ...]
) -> Fit:
    """The result of one program: its reward, and the best policy for that."""
    policy, history = plan(mdp, reward).policy, {"objective": np.array([objective])}
    return Fit(method, mdp, policy, found, history, reward, notes=notes, backup=Bellman(mdp, 0))


def _penalised_margins(margins: np.ndarray, groups: sparse.csr_array) -> tuple[np.ndarray, float]:
    """The α with |α| ≤ 1 that maximises the sum of each group's least p(margin·α), and that sum."""
    k, m = margins.shape[1], groups.shape[1]
    scale = abs(margins).max() or 1.0
    rows = sparse.hstack([sparse.csr_array(-margins / scale), groups, groups])
    # Over (α, t⁺, t⁻): t⁺ + t⁻ ≤ margin·α, where t⁺ ≥ 0 counts once and t⁻ ≤ 0 twice.
    result = _maximise(
        np.repeat([0, 1, 2], [k, m, m]),
        A_ub=rows,
        b_ub=np.zeros(len(margins)),
        bounds=np.repeat([[-1, 1], [0, np.inf], [-np.inf, 0]], [k, m, m], axis=0),
    )
    return (result.x[:k] + 0.0, scale * result.fun) if result.fun > 1e-9 else (np.zeros(k), 0.0)


@doubting_guesses
def lpal(mdp: MDP, features: FeatureArray, expert: Expert, *, names: Sequence[str] | None = None) -> Fit:
    """The game of `mwal` as one linear program (Syed, Bowling & Schapire 2008). The weights are its duals."""
    steps = mdp.horizon or 1
    _refuse_large_program(steps * mdp.available.size)
    checked = Features(mdp, features, names)
    target = expert_expectations(mdp, checked, expert)
    flow = flow_matrix(mdp)
    phi = sparse.hstack([sparse.csr_array(checked.matrix.T)] * steps)
    most = np.where(np.tile(mdp.available.ravel(), steps), np.inf, 0)
    # Over (ρ, v): maximise v under v ≤ φᵀρ − μ_E and Fρ = start.
    result = _maximise(
        np.append(np.zeros(len(most)), 1),
        A_ub=sparse.hstack([-phi, sparse.csr_array(np.ones((checked.count, 1)))]),
        b_ub=-target,
        A_eq=sparse.hstack([flow, sparse.csr_array((flow.shape[0], 1))]),
        b_eq=start_source(mdp).ravel(),
        bounds=np.vstack([np.column_stack([np.zeros(len(most)), most]), [-np.inf, np.inf]]),
    )
    weights = -result.ineqlin.marginals
    return Fit(
        "LPAL",
        mdp,
        policy_from_occupancy(mdp, result.x[:-1].clip(0, most).reshape(mdp.policy_shape)),
        converged=True,
        history={"worst surplus": np.array([result.fun])},
        reward=checked.reward(weights),
        weights=weights,
        features=checked,
        backup=Bellman(mdp, 0),
    )


def _refuse_large_program(pairs: int) -> None:
    fix = "use a smaller MDP, or projection, MWAL or maximum causal entropy"
    refuse_past(MAX_PAIRS, pairs, "The state-action pairs in the linear program", fix)


def _maximise(gain: np.ndarray, **program: Any) -> optimize.OptimizeResult:
    """Maximise gain·x under `linprog`'s constraints. The result's `fun` is the maximum."""
    for method in ("highs-ipm", "highs-ds"):
        result = optimize.linprog(-gain, method=method, options={"time_limit": MAX_SECONDS}, **program)
        if result.status in (0, 1):  # Solved, or out of time. Anything else is numerical trouble.
            break
    if not result.success:
        raise TrainingError(f"The linear program was not solved: {result.message}")
    result["fun"] = 0.0 - result["fun"]
    return result
