import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from tabular.small_mdps import on_random_mdps, random_mdp, random_policy, value_iteration, wide_mdp

from psistar import tabular
from psistar.demos import Demos
from psistar.errors import InputError
from psistar.tabular import linear
from psistar.tabular.chain import start_source
from psistar.tabular.measures import flow_matrix


@on_random_mdps()
def test_occupancy_obeys_the_flow_equations(mdp, rng):
    rho = tabular.occupancy(mdp, random_policy(rng, mdp), by_step=True)
    arrivals = mdp.discount * np.einsum("...sa,sat->...t", rho, mdp.dense_transitions)
    expected = mdp.start + arrivals if mdp.horizon is None else [mdp.start, *arrivals[:-1]]
    assert_allclose(rho.sum(axis=-1), expected, atol=1e-12)
    assert_allclose(flow_matrix(mdp) @ rho.ravel(), start_source(mdp).ravel(), atol=1e-12)
    if not mdp.terminal.any():
        assert rho.sum() == pytest.approx(sum(mdp.discount**t for t in range(mdp.horizon or 1000)))


@on_random_mdps()
def test_occupancy_times_reward_is_the_value(mdp, rng):
    policy, reward = random_policy(rng, mdp), rng.normal(size=mdp.available.shape)
    value = mdp.start @ tabular.evaluate(mdp, policy, reward)
    assert np.sum(tabular.occupancy(mdp, policy) * reward) == pytest.approx(value)


@on_random_mdps()
def test_policy_and_occupancy_determine_each_other(mdp, rng):
    policy = random_policy(rng, mdp)
    assert_allclose(tabular.policy_from_occupancy(mdp, tabular.occupancy(mdp, policy, by_step=True)), policy)


@on_random_mdps(15)
def test_plans_agree_with_value_iteration_and_earn_their_value(mdp, rng):
    reward = rng.normal(size=mdp.available.shape)
    for temperature in (0, 0.5):
        best = tabular.plan(mdp, reward, temperature)
        earned = np.sum(tabular.occupancy(mdp, best.policy) * reward)
        assert best.converged
        assert best.value == pytest.approx(mdp.start @ value_iteration(mdp, reward, temperature))
        assert best.value == pytest.approx(earned + temperature * tabular.causal_entropy(mdp, best.policy))


@on_random_mdps(10)
def test_empirical_occupancy_tends_to_the_exact_one(mdp, rng):
    policy = np.where(mdp.terminal[:, None], mdp.uniform_policy(), random_policy(rng, mdp))
    exact = tabular.occupancy(mdp, policy)
    # Records that are cut short must not lose the mass of what follows.
    estimate = tabular.empirical_occupancy(mdp, tabular.sample(mdp, policy, 3000, max_steps=5))
    assert abs(estimate - exact).sum() < 0.08 * exact.sum()


def test_empirical_occupancy_discounts_steps_and_scales_pairs():
    ring = tabular.MDP(np.roll(np.eye(3), 1, axis=1)[:, None], 0, 0.5)
    episode = Demos([0, 1], [0, 0], timeouts=[False, True])
    assert_allclose(tabular.empirical_occupancy(ring, episode).ravel(), np.array([8, 4, 2]) / 7)
    assert_allclose(tabular.empirical_occupancy(ring, Demos([0, 0, 0, 1], [0] * 4)).ravel(), [1.5, 0.5, 0])


def test_entropy_of_the_uniform_policy():
    mdp = random_mdp(np.random.default_rng(0))
    assert tabular.causal_entropy(mdp, mdp.uniform_policy()) == pytest.approx(10 * np.log(3))


def test_only_the_model_of_2008_takes_luck_for_choice():
    transitions = np.zeros((4, 2, 4))
    transitions[0] = [[0, 1, 0, 0], [0, 0, 0.5, 0.5]]
    mdp, reward = tabular.MDP(transitions, 0, 1, terminal=[1, 2, 3]), [0, 0, 2, -4]
    assert tabular.soft_plan(mdp, reward).policy[0, 1] == pytest.approx(0.269, abs=5e-4)
    assert tabular.soft_plan(mdp, reward, causal=False).policy[0, 1] == pytest.approx(0.787, abs=5e-4)


@pytest.mark.parametrize("horizon", [None, 5])
def test_both_entropy_models_agree_when_deterministic_and_undiscounted(horizon):
    mdp = tabular.gridworld(["S..", ".#.", "..G"], 1, horizon=horizon)
    reward = np.random.default_rng(0).uniform(-3, -2, (9, 4))
    assert_allclose(
        tabular.soft_plan(mdp, reward, causal=False).policy, tabular.soft_plan(mdp, reward).policy
    )


@pytest.mark.parametrize("temperature", [0, 1])
def test_huge_rewards_give_finite_answers(temperature):
    rng = np.random.default_rng(0)
    mdp = random_mdp(rng, discount=0.9999)
    best = tabular.plan(mdp, rng.choice([-1000, 1000], (6, 3)), temperature)
    assert best.converged
    assert tabular.occupancy(mdp, best.policy).sum() == pytest.approx(1e4)


def test_shortest_paths_need_no_discount():
    mdp = tabular.from_gymnasium("CliffWalking-v1", 1)
    best = tabular.plan(mdp, mdp.reward)
    assert best.value == pytest.approx(-13)
    assert tabular.occupancy(mdp, best.policy)[~mdp.terminal].sum() == pytest.approx(13)


def test_endless_undiscounted_sums_are_refused():
    mdp = tabular.gridworld(["S.G"], 1)
    with pytest.raises(InputError, match="never ends from state 0"):
        tabular.occupancy(mdp, [3, 1, 1])
    for temperature, reward in ((0, 1.0), (1, -0.1)):
        with pytest.raises(InputError, match="never ends from state"):
            tabular.plan(mdp, np.full(3, reward), temperature)


def test_a_plan_that_runs_out_of_iterations_says_so():
    mdp, _, _ = tabular.worlds.bus_engines()
    assert not tabular.plan(mdp, mdp.reward, 1, max_iterations=1).converged


def assert_solved_in_few_steps(mdp, reward, temperature):
    best = tabular.plan(mdp, reward, temperature, max_iterations=40)
    rho = tabular.occupancy(mdp, best.policy)
    assert best.converged
    assert rho.sum() == pytest.approx(mdp.mass, rel=1e-8)
    bonus = temperature * tabular.causal_entropy(mdp, best.policy)
    assert np.vdot(rho, mdp.as_reward(reward)) + bonus == pytest.approx(best.value, rel=1e-7)


@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize("odds", [[0.3, 0.3, 0.4], [0.999, 0.001], [1.0]])
def test_wide_graphs_are_never_filled_in(odds, temperature, monkeypatch):
    def sparse_only(matrix, factorise=linear.factorise):
        assert (matrix != 0).sum() <= 2 * matrix.shape[0]
        return factorise(matrix)

    monkeypatch.setattr(linear, "factorise", sparse_only)
    rng = np.random.default_rng(0)
    assert_solved_in_few_steps(wide_mdp(rng, 8000, odds, 0.9999), rng.random((8000, 2)), temperature)


@pytest.mark.parametrize("temperature", [0, 0.001])
def test_a_far_reward_is_found_past_many_near_ones(temperature):
    mdp = tabular.gridworld(["S" + "." * 2999], 0.9999)
    reward = np.append(np.linspace(0.1, 0, 2999), 1)
    assert_solved_in_few_steps(mdp, reward, temperature)
    assert tabular.plan(mdp, reward, temperature).value > 7000


def test_a_wide_graph_that_mixes_slowly():
    rng = np.random.default_rng(0)
    ring = sparse.csr_array((np.ones(16_000), (np.arange(16_000), (np.arange(16_000) // 2 + 1) % 8000)))
    mdp = wide_mdp(rng, 8000, [1.0], 0.9999)
    mdp = mdp.replace(transitions=0.9999 * ring + 0.0001 * mdp.transitions, start=0)
    assert mdp.width > linear.MAX_WIDTH
    assert_solved_in_few_steps(mdp, rng.random((8000, 2)), 1)


@pytest.mark.parametrize("temperature", [0, 1])
def test_grids_and_long_chains_at_a_discount_near_one(temperature):
    for mdp in (tabular.worlds.abbeel_ng_grid(40).mdp, tabular.worlds.bus_engines(20_000).mdp):
        assert_solved_in_few_steps(mdp.replace(discount=0.9999), mdp.reward, temperature)
