import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special
from scipy.spatial.distance import jensenshannon
from tabular.small_mdps import on_random_mdps, random_mdp, random_policy

from psistar import tabular
from psistar.errors import InputError


def two_occupancies(seed):
    rng = np.random.default_rng(seed)
    mdp = random_mdp(rng, states=4, actions=2)
    return [tabular.occupancy(mdp, random_policy(rng, mdp)).ravel() for _ in range(2)]


@pytest.mark.parametrize("seed", range(3))
def test_the_conjugate_is_the_discriminators_game_and_jensen_shannon(seed):
    rho, expert = two_occupancies(seed)
    found = optimize.minimize(
        lambda cost: tabular.gail_regulariser(cost, expert) - (rho - expert) @ cost,
        -np.ones(8),
        bounds=[(None, -1e-9)] * 8,
        tol=1e-14,
    )
    best = rho / (rho + expert)
    assert -found.fun == pytest.approx(tabular.gail_conjugate(rho, expert))
    assert -found.fun == pytest.approx(rho @ np.log(best) + expert @ np.log(1 - best))
    assert -found.fun == pytest.approx((2 * jensenshannon(rho, expert) ** 2 - np.log(4)) / (1 - 0.9))
    assert_allclose(found.x, np.log(best), atol=1e-4)


def test_a_perfect_match_costs_log_four_and_a_free_cost_is_barred():
    rho, _ = two_occupancies(0)
    assert -0.1 * tabular.gail_conjugate(rho, rho) == pytest.approx(np.log(4))
    assert tabular.gail_regulariser(np.zeros(8), rho) == np.inf


@on_random_mdps(15)
def test_without_entropy_gail_recovers_the_expert_and_no_reward(mdp, rng):
    expert = random_policy(rng, mdp)
    fit = tabular.gail(mdp, expert, tolerance=1e-9)
    assert fit.converged
    assert_allclose(fit.occupancy(), tabular.occupancy(mdp, expert), atol=1e-5)
    assert abs(fit.reward[..., mdp.available]).max() < 1e-3


def test_the_reward_is_softplus_of_a_logit_that_is_high_for_the_expert():
    fit = tabular.gail(tabular.MDP(np.ones((1, 2, 1)), 0, 0.9), [[0.9, 0.1]], entropy=1)
    logit = np.log([[0.9, 0.1]] / fit.policy)
    assert_allclose(fit.reward + np.log(2), np.logaddexp(0, logit))
    assert fit.reward[0, 0] > 0 > fit.reward[0, 1]
    with pytest.raises(InputError, match="no reward that holds after a change"):
        fit.policy_under()


def test_with_entropy_gail_finds_the_least_objective():
    rng = np.random.default_rng(0)
    mdp = random_mdp(rng, states=4, actions=2)
    demos = tabular.sample(mdp, [0, 1, 1, 0], 3)
    expert = tabular.empirical_occupancy(mdp, demos)

    def objective(logits):
        policy = special.softmax(logits.reshape(4, 2), axis=1)
        rho = tabular.occupancy(mdp, policy)
        return tabular.gail_conjugate(rho, expert) - 0.3 * tabular.causal_entropy(mdp, policy)

    fit = tabular.gail(mdp, demos, entropy=0.3)
    assert fit.history["objective"][-1] == pytest.approx(optimize.minimize(objective, np.zeros(8)).fun)


@pytest.mark.parametrize("discount", [0.9, 1])
def test_gail_is_not_paid_for_staying_alive(discount):
    mdp = tabular.gridworld(["S...G"], discount)
    fit = tabular.gail(mdp, np.eye(4)[[1] * 5])
    assert fit.converged
    assert fit.policy[:, 1].min() > 0.999
