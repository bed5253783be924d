from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tabular.small_mdps import finite_differences, on_random_mdps, random_mdp, random_policy

from psistar import tabular
from psistar.demos import Demos
from psistar.errors import InputError
from psistar.tabular import entropy
from psistar.tabular.features import Features
from psistar.tabular.objectives import Agent, Likelihood, Matching, SquaredGap, moved
from psistar.tabular.planning import soft_backup

WEIGHTS = np.array([1.0, -0.5])


@pytest.fixture(scope="module")
def buses(shared_data):
    table = np.genfromtxt(shared_data / "bus_engines.csv", delimiter=",", names=True)
    return Demos(table["state"], table["replace"], table["next_state"])


def logit_problem(seed=0, **kind):
    rng = np.random.default_rng(seed)
    mdp, features = random_mdp(rng, **kind), rng.normal(size=(6, 3, 2))
    return mdp, features, tabular.soft_plan(mdp, features @ WEIGHTS).policy


def test_rusts_bus_engines(buses):
    mdp, features, names = tabular.worlds.bus_engines()
    fit = tabular.max_causal_entropy(mdp, features, Demos(buses.observations, buses.actions), names=names)
    assert fit.converged
    assert not fit.notes
    assert_allclose(fit.weights, [9.8009, 2.6572], atol=5e-5)
    assert fit.log_likelihood == pytest.approx(-299.187, abs=5e-4)
    assert_allclose(fit.stderr, [0.911, 0.476], atol=6e-4)
    assert_allclose(fit.score_stderr, [1.238, 0.622], atol=5e-4)
    assert ["mileage", "2.6572", "0.4760", "1.7243", "to", "3.5901"] in map(
        str.split, fit.summary().splitlines()
    )


def test_bus_transitions_counted_state_by_state(buses):
    mdp = tabular.estimate(buses, 0.9999, n_states=90)
    fit = tabular.max_causal_entropy(mdp, tabular.worlds.bus_engines().features, buses)
    assert_allclose(fit.weights, [10.2, 3.0], atol=0.05)


def objectives(mdp, rng, causal):
    features = Features(mdp, rng.normal(size=(*mdp.available.shape, 3)))
    agent = Agent(soft_backup(mdp, causal), features, 0.3 * rng.normal(size=3))
    shares = random_policy(rng, mdp)
    matching = (Matching if causal else SquaredGap)(agent, rng.normal(size=3), 2.0)
    return Likelihood(agent, shares / shares.sum()), matching


def derivative(point, name):
    return finite_differences(lambda w: getattr(moved(point, w), name), point.agent.weights)


@on_random_mdps(12)
def test_derivatives_agree_with_finite_differences(mdp, rng):
    for causal in (True, False) if mdp.horizon else (True,):
        likelihood, matching = objectives(mdp, rng, causal)
        assert_allclose(likelihood.gradient, derivative(likelihood, "loss"), atol=1e-6)
        assert_allclose(likelihood.hessian, derivative(likelihood, "gradient"), atol=1e-6)
        assert_allclose(matching.gradient, derivative(matching, "loss"), atol=1e-6)
        if causal:
            assert_allclose(matching.curvature, derivative(matching, "gradient"), atol=1e-6)


@on_random_mdps(12)
def test_likelihood_and_matching_agree_on_an_exact_occupancy(mdp, rng):
    likelihood, matching = objectives(mdp, rng, causal=True)
    rho = tabular.occupancy(mdp, random_policy(rng, mdp), by_step=True)
    matching = replace(matching, target=matching.agent.features.expectations(rho), mass=1)
    assert_allclose(replace(likelihood, shares=rho).gradient, matching.gradient, atol=1e-9)


def test_likelihood_and_matching_differ_on_a_sample():
    mdp, features, policy = logit_problem()
    demos = tabular.sample(mdp, policy, 10)
    likely = tabular.max_causal_entropy(mdp, features, demos)
    matched = tabular.max_causal_entropy(mdp, features, tabular.empirical_occupancy(mdp, demos))
    assert matched.stderr is None
    assert np.log(matched.policy[demos.observations, demos.actions]).sum() < likely.log_likelihood - 0.01


@on_random_mdps(12)
def test_a_constant_regulariser_recovers_the_experts_occupancy(mdp, rng):
    mdp = mdp.replace(horizon=None, discount=0.9)
    rho = tabular.occupancy(mdp, random_policy(rng, mdp))
    one_per_pair = tabular.indicator_features(np.arange(rho.size))
    fit = tabular.max_causal_entropy(mdp, one_per_pair, rho, tolerance=1e-9)
    assert fit.converged
    assert_allclose(fit.occupancy(), rho, atol=1e-7)


@pytest.mark.parametrize("newton", [True, False])
@pytest.mark.parametrize("causal", [True, False])
def test_true_weights_are_recovered(causal, newton, monkeypatch):
    if not newton:
        monkeypatch.setattr(entropy, "MAX_NEWTON_FEATURES", 0)
    mdp, features, _ = logit_problem(discount=1, horizon=4)
    policy = tabular.soft_plan(mdp, features @ WEIGHTS, causal=causal).policy
    method = tabular.max_causal_entropy if causal else tabular.max_entropy
    for expert, error in ((policy, 1e-4), (tabular.sample(mdp, policy, 5000), 0.04)):
        fit = method(mdp, features, expert)
        assert fit.converged
        assert_allclose(fit.weights, WEIGHTS, atol=error)
        assert_allclose(fit.policy_under(weights=WEIGHTS), policy)


@pytest.mark.parametrize("method", [tabular.max_causal_entropy, tabular.max_entropy])
def test_route_choice_on_a_map_with_loops_and_no_discount(method):
    mdp = tabular.gridworld(["S..", "...", "..G"], 1)
    features = np.column_stack([np.ones(9), np.arange(9) == 4])
    policy = tabular.soft_plan(mdp, features @ [-2, -1]).policy
    assert_allclose(method(mdp, features, policy).weights, [-2, -1], atol=1e-4)


def test_the_model_of_2008_needs_an_end():
    mdp, features, policy = logit_problem()
    with pytest.raises(InputError, match="give a horizon, or terminal states"):
        tabular.max_entropy(mdp, features, tabular.sample(mdp, policy, 1))
    with pytest.raises(InputError, match="cannot match a discounted expert"):
        tabular.max_entropy(mdp, features, policy)


def test_intervals_cover_the_true_weights_95_times_in_100():
    mdp, features, policy = logit_problem()
    fits = [
        tabular.max_causal_entropy(mdp, features, tabular.sample(mdp, policy, 50, seed=k)) for k in range(400)
    ]
    for kind in ("stderr", "score_stderr"):
        covered = np.mean([abs(fit.weights - WEIGHTS) < 1.96 * getattr(fit, kind) for fit in fits], axis=0)
        assert_allclose(covered, 0.95, atol=0.03)


@pytest.mark.parametrize("discount", [0.9, 0.9999])
def test_weights_that_cannot_be_identified_are_named(discount):
    mdp, features, policy = logit_problem(discount=discount)
    demos = tabular.sample(mdp, policy, 30, 10)
    plain = tabular.max_causal_entropy(mdp, features, demos)
    for extra, statement in {
        "constant": "weight of extra cannot be identified: no value would change",
        "copy": "weights of b, extra cannot be identified: they can move together",
    }.items():
        more = np.dstack([features, 3 * features[..., 1] if extra == "copy" else np.ones((6, 3))])
        fit = tabular.max_causal_entropy(mdp, more, demos, names=["a", "b", "extra"])
        assert fit.converged
        assert statement in fit.summary()
        assert fit.stderr[2] == np.inf
        assert fit.stderr[0] == pytest.approx(plain.stderr[0])
        assert_allclose(fit.policy, plain.policy, atol=1e-7)


def test_a_shaping_term_cannot_be_identified():
    mdp, features, policy = logit_problem()
    potential = np.arange(6.0)
    shaping = 0.9 * mdp.dense_transitions @ potential - potential[:, None]
    fit = tabular.max_causal_entropy(mdp, np.dstack([features, shaping]), tabular.sample(mdp, policy, 30))
    assert np.isfinite(fit.stderr).tolist() == [True, True, False]


def test_an_action_that_is_never_chosen_has_no_finite_weight():
    mdp = tabular.MDP(np.ones((1, 3, 1)), 0, 0.9)
    fit = tabular.max_causal_entropy(mdp, np.eye(3)[None, :, 1:], Demos([0] * 40, [0, 1, 1, 1] * 10))
    assert fit.weights[0] == pytest.approx(np.log(3))
    assert_allclose(fit.stderr, [np.sqrt(1 / 10 + 1 / 30), np.inf])
    assert "feature 1 cannot be identified: some choices are predicted perfectly" in fit.summary()


def test_the_units_of_features_do_not_matter():
    mdp, features, policy = logit_problem()
    demos, units = tabular.sample(mdp, policy, 30), np.array([1e-8, 1e8])
    plain, scaled = (tabular.max_causal_entropy(mdp, features * scale, demos) for scale in (1, units))
    assert_allclose([scaled.weights * units, scaled.stderr * units], [plain.weights, plain.stderr], rtol=1e-6)


def test_a_fit_that_fails_says_so():
    mdp, features, policy = logit_problem()
    assert "NOT CONVERGED" in tabular.max_causal_entropy(mdp, features, policy, max_iterations=1).summary()
    impossible = tabular.max_causal_entropy(mdp, features, [1e3, 1e3])
    assert not impossible.converged
    assert "No weights reach" in impossible.summary()
    assert np.isfinite(impossible.policy).all()


def test_only_a_costly_fit_gives_up_on_an_expert_without_noise(monkeypatch):
    mdp, features, _ = tabular.worlds.abbeel_ng_grid(16, regions=4)
    best = tabular.plan(mdp, mdp.reward)
    monkeypatch.setattr(entropy, "COSTLY_NUMBERS", 0)
    fit = tabular.max_causal_entropy(mdp, features, best.policy)
    assert not fit.converged
    assert "slowed to a crawl" in fit.summary()
    assert np.vdot(fit.occupancy(), mdp.reward) == pytest.approx(best.value, rel=1e-3)
    assert tabular.max_causal_entropy(mdp, features, best.policy, max_iterations=200).converged


def test_a_fit_whose_best_agent_never_ends_stops_short_of_it():
    mdp = tabular.from_gymnasium("FrozenLake-v1", 0.99)
    demos = tabular.sample(mdp, tabular.plan(mdp, mdp.reward).policy, 50)
    assert "give a horizon" in tabular.max_entropy(mdp, np.eye(16), demos, max_iterations=25).summary()


def test_a_horizon_needs_the_step_of_each_choice():
    mdp, features, _ = logit_problem(horizon=2)
    with pytest.raises(InputError, match="independent pairs"):
        tabular.max_causal_entropy(mdp, features, Demos([0, 1], [0, 0]))
    with pytest.raises(InputError, match="index 2 is step 3 of its episode"):
        tabular.max_causal_entropy(mdp, features, Demos([0, 1, 2], [0, 0, 0], timeouts=[0, 0, 1]))


def test_policies_under_a_changed_reward_and_changed_dynamics():
    mdp, features, _ = tabular.worlds.bus_engines()
    fit = tabular.max_causal_entropy(
        mdp, features, tabular.soft_plan(mdp, mdp.reward).policy, tolerance=1e-10
    )
    cheaper = fit.policy_under(weights=fit.weights * [0.5, 1])
    assert (cheaper[:, 1] > fit.policy[:, 1]).all()
    busier = tabular.worlds.bus_engines(advances=(1, 1, 8)).mdp
    assert_allclose(fit.policy_under(mdp=busier), tabular.soft_plan(busier, mdp.reward).policy, atol=1e-5)
