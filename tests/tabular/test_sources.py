import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_allclose
from tabular.small_mdps import random_mdp, random_policy

from psistar import tabular
from psistar.demos import Demos
from psistar.errors import InputError


def mean_return(env, act, episodes, discount):
    total = 0
    env.reset(seed=0)
    for _ in range(episodes):
        observation, _ = env.reset()
        weight, done = 1, False
        while not done:
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            total, weight, done = total + weight * reward, weight * discount, terminated or truncated
    return total / episodes


def test_the_env_follows_gymnasiums_rules():
    check_env(tabular.worlds.ng_russell_grid().mdp.env(max_steps=20), skip_render_check=True)


def test_the_env_earns_the_exact_value():
    rng = np.random.default_rng(0)
    mdp = random_mdp(rng, ends=True).replace(start=0)
    actions, reward = rng.integers(3, size=6), [0, 1, 0, 1, 0, 3]
    value = tabular.evaluate(mdp, actions, reward)[0]
    assert mean_return(mdp.env(reward), actions.__getitem__, 3000, 0.9) == pytest.approx(value, rel=0.03)


def test_the_env_tells_an_end_from_a_step_limit():
    mdp = tabular.gridworld(["S#G", "..."], 0.5)
    env = mdp.env(max_steps=2)
    env.reset()
    assert [env.step(1)[:4] for _ in range(2)] == [(0, 0, False, False), (0, 0, False, True)]
    env = mdp.env()
    env.reset()
    assert [env.step(action)[:4] for action in (2, 1, 1, 0)][-2:] == [
        (5, 0, False, False),
        (2, 0.5, True, False),
    ]
    with pytest.raises(InputError, match="Action 4 is not available"):
        env.step(4)


def test_slip_is_spread_over_all_four_moves():
    moves = tabular.gridworld(3, 0.9, slip=0.3).dense_transitions[4, 0]
    assert_allclose(moves, [0, 0.775, 0, 0.075, 0, 0.075, 0, 0.075, 0])


@pytest.mark.parametrize(
    ("task", "episodes"), [("FrozenLake-v1", 1000), ("Taxi-v4", 300), ("CliffWalking-v1", 1)]
)
def test_a_toy_text_plan_earns_its_value_in_the_real_task(task, episodes):
    mdp = tabular.from_gymnasium(task, 0.97)
    best = tabular.plan(mdp, mdp.reward)
    earned = mean_return(gymnasium.make(task), lambda state: best.policy[state].argmax(), episodes, 0.97)
    assert earned == pytest.approx(best.value, rel=0.1)


def test_a_discretised_plan_drives_the_real_car_home():
    mdp, cells = tabular.discretise("MountainCar-v0", 30, 0.99)
    actions = tabular.plan(mdp, mdp.reward).policy.argmax(axis=1)
    assert mean_return(gymnasium.make("MountainCar-v0"), lambda x: actions[cells.index(x)], 5, 1) > -140


def test_tasks_that_cannot_be_tabulated_say_why():
    with pytest.raises(InputError, match="try `discretise`"):
        tabular.from_gymnasium("MountainCar-v0", 0.9)
    with pytest.raises(InputError, match=r"Dimension 1 .* give finite `bounds`"):
        tabular.discretise("CartPole-v1", 4, 0.9)
    with pytest.raises(InputError, match="needs discrete actions"):
        tabular.discretise("Pendulum-v1", 4, 0.9)


def test_an_estimate_tends_to_the_true_mdp():
    rng = np.random.default_rng(0)
    mdp = random_mdp(rng, ends=True)
    found = tabular.estimate(tabular.sample(mdp, random_policy(rng, mdp), 10_000), 0.9)
    assert (found.terminal == mdp.terminal).all()
    assert_allclose(found.dense_transitions, mdp.dense_transitions, atol=0.06)
    assert_allclose(found.start, mdp.start, atol=0.02)


def test_untried_pairs_do_what_their_action_does_elsewhere():
    states, actions = [0, 1, 2, 0, 1], [0, 0, 1, 0, 1]
    mdp = tabular.estimate(Demos(states, actions, [1, 2, 0, 1, 0]), 0.9, n_states=4)
    assert mdp.dense_transitions.argmax(axis=2).tolist() == [[1, 0], [2, 0], [3, 0], [3, 0]]


def test_an_estimate_never_joins_two_episodes():
    demos = Demos([0, 1, 0, 2, 2], [0] * 5, timeouts=[0, 0, 1, 0, 1])
    assert tabular.estimate(demos, 0.9).dense_transitions[0, 0].tolist() == [0, 1, 0]
    with pytest.raises(InputError, match="No row has a known next state"):
        tabular.estimate(Demos([0, 1], [0, 0]), 0.9)


def test_episodes_that_could_end_but_go_on_are_held_to_the_step_limit(monkeypatch):
    monkeypatch.setattr("psistar.tabular.sampling.MAX_ROWS", 100)
    mdp = tabular.gridworld(["SG"], 0.9)
    assert len(tabular.sample(mdp, [1, 1], 100, 50)) == 100
    with pytest.raises(InputError, match="past the limit of 100"):
        tabular.sample(mdp, [3, 3], 10, 50)
