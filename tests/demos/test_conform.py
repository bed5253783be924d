from collections import OrderedDict

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple

from psistar.demos import Demos, End, conform, infer_spaces, leaf_spaces, leaves, load_demos
from psistar.errors import InputError

LINE = Box(-np.inf, np.inf, (1,))
IMAGE = Box(0, 255, (32, 48, 3), np.uint8)


def fit_actions(actions, space):
    return conform(Demos(np.zeros(len(actions)), actions), LINE, space, None)


def test_the_declared_space_wins_over_the_files_types():
    box = fit_actions([[14, 6], [10, 8]], Box(0, 20, (2,))).actions
    assert (box.dtype, box.tolist()) == (np.float32, [[14, 6], [10, 8]])
    choices = fit_actions([[-1.0], [1.0]], Discrete(3, start=-1)).actions
    assert (choices.dtype, choices.tolist()) == (np.int64, [-1, 1])


@pytest.mark.parametrize(
    ("actions", "space", "message"),
    [
        ([0, 1, 1.5], Discrete(3), "1.5 in row 2"),
        ([1, 0], Discrete(3, start=1), "0 in row 1"),
        ([[0, 2], [1, 3]], MultiDiscrete([2, 3]), "3 in row 1"),
        ([[0, 2]], MultiBinary(2), "2 in row 0"),
        ([[0.5]], Box(0, 5, (1,), np.int64), "0.5 in row 0"),
        ([[0, 1, 2]], Box(-1, 1, (2,)), r"\(3,\).*\(2,\)"),
        ([[1e300]], LINE, "too large"),
        ([0], Tuple([Discrete(2)]), "Tuple actions are not supported"),
    ],
)
def test_actions_that_do_not_fit_are_refused(actions, space, message):
    with pytest.raises(InputError, match=message):
        fit_actions(actions, space)


def test_actions_out_of_bounds_are_clipped_and_counted():
    fitted = fit_actions([[-3.0, 1.0], [0.5, 7.0]], Box(np.float32([-1, 0]), np.float32([1, np.inf])))
    assert fitted.actions.tolist() == [[-1, 1], [0.5, 7]]
    assert "1 of 4" in fitted.notes[0]


def test_an_expert_that_sits_on_the_bounds_is_not_out_of_them():
    assert fit_actions([[0.4], [-0.4]], Box(-0.4, 0.4, (1,))).notes == ()


def test_dict_observations_ignore_key_order_and_images_stay_uint8():
    space = Dict(OrderedDict(z=Discrete(3), image=IMAGE, arm=Tuple([LINE, MultiBinary(2)])), seed=0)
    steps = [space.sample() for _ in range(3)]
    reordered = [dict(reversed(step.items())) | {"extra": 0} for step in steps]
    fitted = conform(Demos(reordered, [[0, 1]] * 3), space, MultiDiscrete([2, 3]), None)
    assert list(fitted.observations) == list(leaf_spaces(space)) == ["arm/0", "arm/1", "image", "z"]
    for path, leaf in leaves(steps[1]).items():
        assert fitted.observations[path].dtype == leaf.dtype
        np.testing.assert_array_equal(fitted.observations[path][1], leaf)
    assert "extra" in fitted.notes[0]


def test_flat_rows_are_split_in_the_tasks_order_unless_the_columns_are_named(text_file):
    space = Dict(OrderedDict(vel=LINE, pos=Box(-9, 9, (2,))))
    assert conform(Demos([[1, 2, 3]]), space, LINE, None).observations["pos"].tolist() == [[2, 3]]
    named = load_demos(text_file("obs_pos_0,obs_pos_1,obs_vel,action", "1,2,3,0"))
    assert conform(named, space, LINE, None).observations["pos"].tolist() == [[1, 2]]


def test_flat_rows_are_reshaped_but_axes_are_never_mixed_up():
    assert conform(Demos(np.ones((2, 32 * 48 * 3))), IMAGE, LINE, None).observations.shape == (2, 32, 48, 3)
    with pytest.raises(InputError, match=r"\(3, 32, 48\).*\(32, 48, 3\)"):
        conform(Demos(np.ones((2, 3, 32, 48), np.uint8)), IMAGE, LINE, None)


@pytest.mark.parametrize(
    ("observations", "space", "message"),
    [
        (np.full((1, 32, 48, 3), 0.5), IMAGE, "whole numbers"),
        ({"a": [0]}, Dict(a=LINE, b=LINE), "have b, which the demonstrations lack"),
        ({"a": [0], "b": [0]}, Box(0, 1, (2,)), "--observations"),
        ([[0, 1, 2]], Dict(a=LINE, b=LINE), "2 numbers in all"),
        ([0], Dict(a=Text(3)), r"Text space \(at a\) is not supported"),
    ],
)
def test_observations_that_do_not_fit_are_refused(observations, space, message):
    with pytest.raises(InputError, match=message):
        conform(Demos(observations), space, LINE, None)


def ends(demos, limit):
    fitted = conform(demos, LINE, LINE, limit)
    again = conform(fitted, LINE, LINE, limit)
    assert (again.digest(), again.notes) == (fitted.digest(), fitted.notes)
    return [End(end).name for end in fitted.episodes.ends]


@pytest.mark.parametrize("stride", [1, 2])
def test_the_step_limit_tells_ends_apart(stride):
    flagged = Demos(np.arange(7), terminals=[0, 0, 1, 0, 1, 0, 0]).thin(stride=stride)
    assert ends(flagged, 3) == ["TRUNCATED", "TERMINATED", "UNKNOWN"]
    started = load_demos({"obs": np.arange(5), "episode_starts": [1, 0, 0, 1, 0]}).thin(stride=stride)
    assert ends(started, 3) == ["TRUNCATED", "UNKNOWN"]
    assert ends(started, 2) == ["UNKNOWN", "TRUNCATED"]
    assert ends(started, None) == ["UNKNOWN", "UNKNOWN"]


def test_flags_follow_the_resolved_ends():
    fitted = conform(Demos(np.arange(5), terminals=[0, 0, 1, 0, 1]), LINE, LINE, 3)
    assert (fitted.timeouts.tolist(), fitted.terminals.tolist()) == ([0, 0, 1, 0, 0], [0, 0, 0, 0, 1])


def test_a_file_without_timeouts_is_cut_at_the_limit():
    run_on = Demos([0, 1, 2, 100, 101, 200], terminals=[0, 0, 0, 0, 1, 0])
    assert ends(run_on, 3) == ["TRUNCATED", "TERMINATED", "UNKNOWN"]
    assert conform(run_on, LINE, LINE, 3).successors()[1].ravel().tolist() == [1, 2, 101]


@pytest.mark.parametrize(
    ("actions", "expected"),
    [
        ([0.0, 1.0, 2.0], Discrete(3)),
        ([[-1], [1], [0]], Discrete(3, start=-1)),
        ([[0, 1], [1, 0]], MultiBinary(2)),
        ([[0, 1], [1, 2], [2, 1]], MultiDiscrete([3, 2], start=[0, 1])),
        ([[14, 6], [10, 8]], Box(np.float32([10, 6]), np.float32([14, 8]))),
        ([0.5, -2.0], Box(-2, 0.5, (1,))),
    ],
)
def test_action_spaces_are_inferred(actions, expected):
    assert infer_spaces(Demos(np.zeros(len(actions)), actions))[1] == expected


def test_inferred_spaces_always_fit_their_data():
    demos = Demos(
        {"image": np.zeros((2, 32, 48, 3), np.uint8), "cell": [0, 4], "x": [0.5, 9]}, [[0.1, 7.5], [0.3, 7.5]]
    )
    observation_space, action_space = infer_spaces(demos)
    assert observation_space == Dict(image=IMAGE, cell=Discrete(5), x=LINE)
    assert (action_space.low < action_space.high).all()
    assert conform(demos, observation_space, action_space, None).notes == ()
