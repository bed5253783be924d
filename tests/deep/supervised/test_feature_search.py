import gymnasium as gym
import numpy as np
import pytest

import psistar as ps
from psistar.deep.data.problem import Problem
from psistar.deep.envs.task import NoTask
from psistar.deep.policies.recipe import Recipe
from psistar.deep.supervised.windows import IDLE, Windows

NAMES = np.array(["hand", "target", "noise", "constant", "last hand", "angle", "switch"])


def fitted(order, recipe=None, period=2 * np.pi):
    """A hand closes in on its target. One action is where it goes next, and the other is unrelated."""
    rng, episodes = np.random.default_rng(0), []
    for _ in range(12):
        start, target = rng.uniform(-5, 5, 2)
        hand = target + (start - target) * 0.8 ** np.arange(42)
        angle = (rng.random() + np.arange(40) / 25) % 1 * period
        columns = hand[1:-1], target, rng.normal(size=40), 7, hand[:-2], angle, np.arange(40) // 9 % 2
        states = np.stack(np.broadcast_arrays(*columns), axis=1)
        episodes.append((states[:, order], np.c_[hand[2:], rng.uniform(-1, 1, 40)]))
    task = NoTask(gym.spaces.Box(-400, 400, (7,)), gym.spaces.Box(-9, 9, (2,)))
    problem = Problem.of(ps.Demos.from_episodes(episodes), task)
    windows = Windows.of(problem)
    return (
        problem,
        windows,
        windows.new_planner(problem, recipe or Recipe(), ps.Architecture((4,), "relu"), rng),
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_same_inputs_are_found_in_any_order_of_the_columns(seed):
    order = np.random.default_rng(seed).permutation(7)
    planner, names = fitted(order)[2], NAMES[order]
    features = planner.features
    assert set(names[features.columns.index]) == {"hand", "target", "noise", "switch"}
    assert {*names[features.plus.index], *names[features.minus.index]} == {"hand", "target"}
    assert [*names[features.angles.index]] == ["angle"]
    assert [*names[planner.anchor.index[planner.anchor.gain != 0]]] == ["hand"]


@pytest.mark.parametrize("period", [2 * np.pi, 360])
def test_an_angle_has_no_seam_and_a_constant_has_no_say(period):
    problem, _, planner = fitted(np.arange(7), period=period)
    seen = np.float32([[1, 2, 0, 7, 1, 0, 0], [1, 2, 0, -50, 1, period, 0], [1, 2, 0, 7, 1, period / 2, 0]])
    inputs = planner.features(problem.normalizer({"observation": seen}), [])
    np.testing.assert_allclose(inputs[0], inputs[1], atol=1e-4)
    assert abs(inputs[0] - inputs[2]).max() > 1


def test_a_target_is_measured_from_the_state():
    problem, windows, planner = fitted(np.arange(7))
    hand = problem.demos.observations[:, 0]
    np.testing.assert_allclose(problem.actions.decode(planner.anchor(windows.states))[:, 0], hand, atol=1e-4)


def test_windows_stay_within_their_episodes_and_idle_rows_weigh_less():
    states = np.float32([[0], [0], [0], [1], [2], [5], [6]])
    windows = Windows(states, states, np.array([0] * 5 + [5] * 2), np.array([4] * 5 + [6] * 2))
    rows, known = windows.ahead(np.array([3, 5]), 3)
    assert (rows.tolist(), known.tolist()) == ([[3, 4, 4], [5, 6, 6]], [[True, True, False]] * 2)
    assert [each.ravel().tolist() for each in windows.earlier(np.array([4, 6]), 2)] == [[1, 5], [0, 5]]
    np.testing.assert_allclose(windows.weights() / windows.weights().max(), [IDLE, IDLE, 1, 1, 1, 1, 1])
