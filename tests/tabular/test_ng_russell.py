import numpy as np
import pytest
from numpy.testing import assert_allclose

from psistar import tabular

GRID = tabular.worlds.ng_russell_grid()
MDP = GRID.mdp
EXPERT = tabular.plan(MDP, MDP.reward).policy


def regret(mdp, policy, reward):
    return tabular.plan(mdp, reward).value - mdp.start @ tabular.evaluate(mdp, policy, reward)


@pytest.mark.parametrize(
    ("penalty", "correlation", "digits"), [(1.05, 0.984, 3), (0, 0.71, 2), (None, 0.984, 3)]
)
def test_the_papers_gridworld(penalty, correlation, digits):
    fit = tabular.finite_lp(MDP, EXPERT, penalty=penalty)
    assert round(np.corrcoef(fit.reward[:, 0], MDP.reward[:, 0])[0, 1], digits) == correlation
    assert 1.05 < fit.figures["penalty threshold"] < 1.06
    assert_allclose(
        tabular.evaluate(MDP, EXPERT, fit.reward), tabular.plan(MDP, fit.reward).values, atol=1e-7
    )


def test_past_the_threshold_the_reward_is_zero():
    fit = tabular.finite_lp(MDP, EXPERT, penalty=1.06)
    assert not fit.reward.any()
    assert not fit.converged
    assert "penalty is past 1.05" in fit.summary()


def test_the_sparse_program_has_the_papers_dense_objective():
    fit = tabular.finite_lp(MDP, EXPERT, penalty=0.5, max_reward=2)
    reward, own = fit.reward[:, 0], np.einsum("sa,sat->st", EXPERT, MDP.dense_transitions)
    margins = (own[:, None] - MDP.dense_transitions) @ np.linalg.inv(np.eye(25) - 0.9 * own) @ reward
    objective = np.where(EXPERT, np.inf, margins).min(axis=1).sum() - 0.5 * abs(reward).sum()
    assert fit.history["objective"][0] == pytest.approx(objective)
    assert abs(reward).max() == pytest.approx(2)


def test_the_basis_program_has_the_papers_objective():
    features, states = np.random.default_rng(0).random((25, 12)), np.arange(10, 16)
    fit = tabular.basis_lp(MDP, features, EXPERT, states=states)
    future = MDP.dense_transitions @ tabular.evaluate(MDP, EXPERT, fit.reward)
    margins = 0.9 * np.where(EXPERT, np.inf, (EXPERT * future).sum(axis=1)[:, None] - future)[states]
    assert fit.converged
    assert fit.history["objective"][0] == pytest.approx(np.minimum(margins, 2 * margins).min(axis=1).sum())
    assert abs(fit.weights).max() == pytest.approx(1)


def test_the_basis_program_finds_the_mountain_cars_goal():
    mdp, features, _ = tabular.worlds.mountain_car(24)
    fit = tabular.basis_lp(mdp, features, tabular.plan(mdp, mdp.reward).policy)
    assert regret(mdp, fit.policy, mdp.reward) < 0.1 * regret(mdp, mdp.uniform_policy(), mdp.reward)


def test_trajectories_suffice_to_act_like_the_expert():
    fit = tabular.trajectory_lp(MDP, GRID.features, tabular.sample(MDP, EXPERT, 500, 100))
    assert fit.converged
    assert regret(MDP, fit.policy, MDP.reward) < 0.1 * regret(MDP, MDP.uniform_policy(), MDP.reward)


def test_an_expert_known_in_part_is_pointed_out():
    assert "unknown in" in tabular.finite_lp(MDP, tabular.sample(MDP, EXPERT, 1)).summary()
