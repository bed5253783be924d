import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from tabular.small_mdps import on_random_mdps, random_mdp, random_policy

from psistar import tabular
from psistar.demos import Demos
from psistar.tabular.apprenticeship import nearest_mixture
from psistar.weights import ball_weights, simplex_weights


def surplus(fit, features, expert):
    return np.subtract(*(tabular.feature_expectations(fit.mdp, features, x) for x in (fit.policy, expert)))


def test_the_rules_for_weights():
    assert_allclose(ball_weights(np.array([3.0, -4.0])), [0.6, -0.8])
    assert not ball_weights(np.zeros(2)).any()
    assert_allclose(simplex_weights(np.log([1, 3]) + 1000), [0.25, 0.75])


@on_random_mdps(12)
def test_the_margin_never_grows_and_bounds_every_value_gap(mdp, rng):
    features, expert = rng.random((*mdp.available.shape, 3)), random_policy(rng, mdp)
    for method in (tabular.projection, tabular.max_margin):
        fit = method(mdp, features, expert)
        margins = fit.history["margin"]
        assert fit.converged
        assert (np.diff(margins) <= 1e-12).all()
        assert margins[-1] + 1e-9 >= np.linalg.norm(surplus(fit, features, expert))
        reward = features @ ball_weights(rng.normal(size=3))
        gap = mdp.start @ (tabular.evaluate(mdp, expert, reward) - tabular.evaluate(mdp, fit.policy, reward))
        assert abs(gap) <= margins[-1] + 1e-9


def test_the_nearest_mixture_gives_the_largest_margin():
    leads = np.random.default_rng(0).normal(1, 1, (6, 4))
    constraints = {"type": "ineq", "fun": lambda x: np.append(leads @ x[1:] - x[0], 1 - x[1:] @ x[1:])}
    direct = optimize.minimize(lambda x: -x[0], np.zeros(5), constraints=constraints, tol=1e-12).x
    nearest = nearest_mixture(list(leads)) @ leads
    assert_allclose(direct, [np.linalg.norm(nearest), *ball_weights(nearest)], atol=1e-5)


def test_a_mixture_averages_occupancies_and_not_probabilities():
    rng = np.random.default_rng(1)
    mdp = random_mdp(rng)
    fit = tabular.max_margin(mdp, rng.random((6, 3, 4)), random_policy(rng, mdp))
    shares = fit.mixture.shares
    members = [fit.mixture.member(index) for index in range(len(shares))]
    assert_allclose(fit.occupancy(), np.tensordot(shares, [tabular.occupancy(mdp, x) for x in members], 1))
    assert abs(fit.policy - np.tensordot(shares, members, 1)).max() > 0.01


def test_an_expert_out_of_reach_is_approached_and_pointed_out():
    mdp = tabular.MDP(np.ones((1, 2, 1)), 0, 0.9)
    fit = tabular.projection(mdp, [[[0.0], [1.0]]], [12.0])
    assert fit.converged
    assert_allclose(fit.policy, [[0, 1]])
    assert "No policy comes within 2 " in fit.summary()


@pytest.mark.parametrize(("method", "mu"), [(tabular.projection, 5), (tabular.mwal, 10), (tabular.lpal, 10)])
def test_the_game_beats_a_poor_expert_that_projection_copies(method, mu):
    mdp, features = tabular.MDP(np.ones((1, 2, 1)), 0, 0.9), [[[0, 0], [1, 1]]]
    fit = method(mdp, features, [[0.5, 0.5]])
    assert_allclose(tabular.feature_expectations(mdp, features, fit.policy), [mu, mu])


@on_random_mdps(8)
def test_mwal_is_within_its_bound_of_lpal(mdp, rng):
    features, expert = rng.uniform(-1, 1, (*mdp.available.shape, 3)), random_policy(rng, mdp)
    exact, played = tabular.lpal(mdp, features, expert), tabular.mwal(mdp, features, expert, rounds=150)
    value = exact.history["worst surplus"][0]
    assert surplus(exact, features, expert).min() == pytest.approx(value, abs=1e-7)
    # The duals are the reward player's solution: no policy gains more than the value under them.
    ceiling = tabular.plan(mdp, exact.reward).value - np.vdot(tabular.occupancy(mdp, expert), exact.reward)
    assert ceiling == pytest.approx(value, abs=1e-7)
    reached = surplus(played, features, expert).min()
    assert reached == pytest.approx(played.history["worst surplus"][-1])
    assert -1e-7 <= value - reached <= 4 * (np.sqrt(2 * np.log(3) / 150) + np.log(3) / 150) * mdp.mass
    assert played.history["best possible, at most"][-1] >= value - 1e-3 * mdp.mass


def test_mwal_takes_the_papers_step():
    mdp, features = tabular.MDP(np.ones((1, 1, 1)), 0, 0.9), [[[1.0, -0.5]]]
    beta = 1 / (1 + np.sqrt(2 * np.log(2) / 2))
    second = beta ** ((0.1 * np.array([10, -5]) + 2) / 4)
    fit = tabular.mwal(mdp, features, [0.0, 0.0], rounds=2)
    assert_allclose(fit.weights, (0.5 + second / second.sum()) / 2)


def test_mwal_balances_features_that_no_single_policy_can():
    mdp, features = tabular.MDP(np.ones((1, 2, 1)), 0, 0.9), 100 * np.eye(2)[None]
    assert_allclose(tabular.mwal(mdp, features, [[0.3, 0.7]]).policy, [[0.3, 0.7]], atol=0.02)


def test_apprenticeship_needs_fewer_trajectories_than_cloning():
    mdp, features, _ = tabular.worlds.abbeel_ng_grid(24, regions=4)
    best = tabular.plan(mdp, mdp.reward)
    few, many = tabular.sample(mdp, best.policy, 3), tabular.sample(mdp, best.policy, 15)
    cloned = np.vdot(tabular.clone(mdp, many).occupancy(), mdp.reward)
    for method in (tabular.projection, tabular.max_margin):
        assert np.vdot(method(mdp, features, few).occupancy(), mdp.reward) > cloned


def test_cloning_counts_choices_and_guesses_elsewhere():
    fit = tabular.clone(tabular.MDP(np.full((2, 2, 2), 0.5), 0, 0.9), Demos([0] * 4, [0, 1, 1, 1]))
    assert_allclose(fit.policy, [[0.25, 0.75], [0.5, 0.5]])
    assert fit.log_likelihood == pytest.approx(np.log(0.25 * 0.75**3))
