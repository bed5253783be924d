from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple

from psistar.demos import Demos, conform, load_demos, save_demos
from psistar.errors import InputError

SPACES = Box(-np.inf, np.inf, (2,)), Box(-1, 1, (1,))


def without_successors(demos):
    return replace(demos, next_observations=None)


def nested(demos):
    image = np.arange(12 * 12, dtype=np.uint8).reshape(12, 2, 2, 3)
    return replace(without_successors(demos), observations={"arm": (demos.observations, image)})


KINDS = {
    "whole": lambda demos: demos,
    "pairs": lambda demos: Demos(demos.observations, demos.actions),
    "states only": lambda demos: replace(demos, actions=None),
    "thinned": lambda demos: demos.thin(stride=2),
    "unknown successors": lambda demos: without_successors(demos).thin(stride=2, seed=1),
    "unknown ends": lambda demos: Demos.from_episodes([([0, 1], [0, 1]), ([5], [1])]),
    "nested": nested,
    "nested and thinned": lambda demos: nested(demos).thin(stride=2, seed=1),
    "shaped like episodes": lambda demos: Demos(np.ones((4, 9, 2)), np.ones((4, 9))),
    "labelled": lambda demos: replace(demos, env_id="CartPole-v1", notes=("A guess.",), columns=("x", "v")),
}


@pytest.mark.parametrize("kind", KINDS)
def test_npz_holds_everything(demos, tmp_path, kind):
    saved = KINDS[kind](demos)
    assert save_demos(saved, tmp_path / "a.npz") == []
    loaded = load_demos(tmp_path / "a.npz")
    assert loaded.digest() == saved.digest()
    for name in ("rewards", "terminals", "timeouts", "timesteps", "env_id", "columns"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(saved, name))
    np.testing.assert_equal(
        loaded.episodes and vars(loaded.episodes), saved.episodes and vars(saved.episodes)
    )
    assert set(loaded.notes) >= set(saved.notes)


def test_npz_has_only_d4rls_keys_where_they_suffice_and_never_a_false_successor(demos, tmp_path):
    save_demos(demos, tmp_path / "whole.npz")
    assert set(np.load(tmp_path / "whole.npz")) == {
        "observations",
        "actions",
        "next_observations",
        "rewards",
        "terminals",
        "timeouts",
    }
    save_demos(KINDS["unknown successors"](demos), tmp_path / "thin.npz")
    assert "next_observations" not in np.load(tmp_path / "thin.npz")


def test_a_saved_task_is_never_one_that_imports_code(demos, tmp_path):
    save_demos(replace(demos, env_id="os:system"), tmp_path / "a.npz")
    assert load_demos(tmp_path / "a.npz").env_id is None


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.parquet", "a-v0"])
def test_other_formats_hold_whole_episodes(demos, tmp_path, name):
    save_demos(demos, tmp_path / name, spaces=SPACES)
    assert conform(load_demos(tmp_path / name), *SPACES, None).digest() == demos.digest()


def test_a_table_says_what_it_loses_and_invents_nothing(demos, tmp_path):
    losses = save_demos(KINDS["unknown successors"](demos), tmp_path / "a.csv")
    assert len(losses) == 2
    assert len(load_demos(tmp_path / "a.csv").successors()[0]) == 0


def test_a_users_column_name_never_becomes_a_formula(demos, tmp_path):
    save_demos(replace(demos, columns=("=cmd|x", "v")), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().startswith("episode,step,obs_cmd_x,obs_v,")


def test_nested_observations_survive_a_table_and_minari(tmp_path):
    space = Dict(arm=Tuple([Discrete(3), Box(0, 1, (2, 2))]), x=Box(0, 1, (1,)), seed=0)
    episode = {"obs": [space.sample() for _ in range(4)], "acts": [0, 1, 0], "terminated": True}
    saved = conform(Demos.from_episodes([episode]), space, Discrete(2), None)
    for name in ("a.csv", "a-v0"):
        save_demos(saved, tmp_path / name, spaces=(space, Discrete(2)))
        assert conform(load_demos(tmp_path / name), space, Discrete(2), None).digest() == saved.digest()


def test_minari_itself_reads_what_is_written(demos, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    save_demos(demos, tmp_path / "mine/log-v0")
    dataset = minari.load_dataset("mine/log-v0")
    assert (dataset.id, dataset.total_steps) == ("mine/log-v0", 12)
    assert dataset[1].observations[:, 0].tolist() == [100, 101, 102, 103]
    assert dataset[1].truncations.tolist() == [False, False, True]


def test_minari_gets_no_invented_final_observation(demos, tmp_path):
    losses = save_demos(without_successors(demos), tmp_path / "a-v0", spaces=SPACES)
    assert "3 episodes have no final observation" in losses[0]
    loaded = load_demos(tmp_path / "a-v0")
    assert (loaded.next_observations[:, 0] == loaded.observations[:, 0] + 1).all()
    assert (len(loaded), loaded.terminals.any()) == (9, False)
    with pytest.raises(InputError, match="whole episodes"):
        save_demos(demos.thin(stride=2), tmp_path / "b-v0")


@pytest.mark.parametrize("name", ["a.npz", "a.csv", "a-v0"])
def test_nothing_is_overwritten_unasked(demos, tmp_path, name):
    save_demos(demos, tmp_path / name)
    with pytest.raises(InputError, match="--overwrite"):
        save_demos(demos.thin(episodes=1), tmp_path / name)
    assert len(load_demos(tmp_path / name)) == 12
    save_demos(demos.thin(episodes=1), tmp_path / name, overwrite=True)
    assert len(load_demos(tmp_path / name)) == 5
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_folder_of_something_else_is_never_replaced(demos, tmp_path):
    (tmp_path / "project-v1/data").mkdir(parents=True)
    with pytest.raises(InputError, match="something else"):
        save_demos(demos, tmp_path / "project-v1", overwrite=True)


def test_a_failed_write_leaves_the_old_file_whole(demos, tmp_path, monkeypatch):
    def fail(file, **arrays):
        file.write(b"half")
        raise OSError("No space left on device")

    save_demos(demos, tmp_path / "a.npz")
    monkeypatch.setattr(np, "savez", fail)
    with pytest.raises(OSError, match="No space"):
        save_demos(demos, tmp_path / "a.npz", overwrite=True)
    assert [len(load_demos(path)) for path in tmp_path.iterdir()] == [12]


def test_only_images_are_compressed(tmp_path):
    def share(observations):
        save_demos(Demos(observations, np.zeros((50, 1))), tmp_path / "a.npz", overwrite=True)
        return (tmp_path / "a.npz").stat().st_size / observations.nbytes

    assert share(np.zeros((50, 32, 32, 3), np.uint8)) < 0.1 < 1 < share(np.zeros((50, 500), np.float32))


def test_numbered_columns_keep_the_order_they_were_chosen_in(demos, tmp_path):
    save_demos(replace(demos, columns=("obs_1", "obs_0")), tmp_path / "a.csv")
    assert conform(load_demos(tmp_path / "a.csv"), *SPACES, None).digest() == demos.digest()
