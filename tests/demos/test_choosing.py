"""What a user says of the episodes, and what is suspected of the actions."""

import h5py
import numpy as np
import pytest

import psistar as ps
from psistar.demos import End
from psistar.demos.suspicions import suspicions

ROWS = [
    f"take_{take},{10 * take + t},1,{int(take != 4 and t == 1)}" for take in (9, 3, 4, 12) for t in (0, 1)
]


@pytest.fixture
def takes(text_file):
    return text_file("episode,x,action,ok", *ROWS)


def firsts(demos):
    return sorted(demos.observations[demos.episodes.first_rows].ravel().tolist())


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"episode_list": ["take_4", "9-20"]}, [40, 90, 120]),
        ({"episode_list": "3,12"}, [30, 120]),
        ({"success_column": "ok"}, [30, 90, 120]),
        ({"success_column": "ok", "episode_list": [3, 4]}, [30]),
    ],
)
def test_episodes_are_chosen_by_a_list_or_a_column(takes, options, kept):
    assert firsts(ps.load_demos(takes, observations="x", **options)) == kept


def test_a_success_column_is_not_observed(takes):
    demos = ps.load_demos(takes, success_column="ok")
    assert demos.columns == ("x",)
    assert "without 'ok': take_4" in demos.notes[-1]


@pytest.mark.parametrize("shape", ["steps", "episodes"])
def test_arrays_mark_success_for_each_step_or_each_episode(shape):
    marks = [0, 1, 0, 0, 1, 1] if shape == "steps" else [1, 0, 1]
    arrays = {"obs": np.arange(6.0)[:, None], "episode_starts": [1, 0] * 3, "won": marks}
    assert firsts(ps.load_demos(arrays, success_column="won")) == [0, 4]


def test_robomimics_masks_and_attributes_choose_episodes(tmp_path):
    with h5py.File(path := tmp_path / "demo.hdf5", "w") as file:
        for i in range(3):
            file[f"data/demo_{i}/obs"], file[f"data/demo_{i}/actions"] = np.full((2, 1), i), np.ones((2, 1))
            file[f"data/demo_{i}"].attrs["success"] = i > 0
        file["mask/train"] = np.array(["demo_0", "demo_2"], "S")
    assert firsts(ps.load_demos(path, mask="train")) == [0, 2]
    assert firsts(ps.load_demos(path, success_column="success")) == [1, 2]
    with pytest.raises(ps.InputError, match="masks are train"):
        ps.load_demos(path, mask="valid")


@pytest.mark.parametrize("end", [End.TERMINATED, End.TRUNCATED])
def test_a_flag_declares_the_ends_whatever_the_file_says(demos, tmp_path, end):
    ps.save_demos(demos, path := tmp_path / "demos.npz")
    assert (ps.load_demos(path, ends=end.name.lower()).episodes.ends == end).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"episode_list": "5"}, "names '5', but the episodes are take_9, take_3"),
        ({"success_column": "x"}, "Column 'x' has 90"),
        ({"mask": "train"}, "mask"),
        ({"ends": "soon"}, "terminated or truncated"),
    ],
)
def test_a_choice_that_cannot_be_made_is_refused(takes, options, message):
    with pytest.raises(ps.InputError, match=message):
        ps.load_demos(takes, **options)


def test_copied_and_shuffled_actions_are_called_out_and_sound_ones_are_not():
    rng = np.random.default_rng(0)
    states = rng.normal(size=(400, 3)).cumsum(axis=0)
    sound, next_position = np.tanh(states / 5), np.roll(states, -1, axis=0)
    assert "copies the state (action[0] = observation[2]" in suspicions(ps.Demos(states, states[:, ::-1]))[0]
    assert "shuffled" in suspicions(ps.Demos(states, rng.permutation(sound)))[0]
    assert suspicions(ps.Demos(states, sound)) == suspicions(ps.Demos(states, next_position)) == []


def test_choices_whose_numbers_follow_no_column_are_not_called_shuffled():
    states = np.random.default_rng(0).normal(size=(300, 40))
    choices = np.array([1, 3, 0, 2])[np.digitize(states[:, 0], [-0.67, 0, 0.67])]
    assert suspicions(ps.Demos(states, choices)) == []
