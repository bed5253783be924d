"""Minari sets written by Minari, imitation's Arrow folders, and files from other projects."""

import json
import shutil
import sys

import gymnasium as gym
import numpy as np
import pyarrow as pa
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple

from psistar.deep.envs.task import Task
from psistar.deep.envs.watching import watch
from psistar.demos import End, conform, load_demos
from psistar.errors import InputError

minari = pytest.importorskip("minari")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    return tmp_path


def collect(env, storage="hdf5"):
    collector = minari.DataCollector(env, data_format=storage)
    collector.action_space.seed(0)
    for seed in range(11):
        collector.reset(seed=seed)
        while not any(collector.step(collector.action_space.sample())[2:4]):
            pass
    return collector.create_dataset("mine/random-v0")


class Camera(gym.Env):
    observation_space = Dict(
        image=Box(0, 255, (32, 48, 3), np.uint8), arm=Tuple([Discrete(3), Box(0, 1, (2, 2))])
    )
    action_space = MultiDiscrete([2, 3])

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 1.0, True, False, {}


@pytest.mark.parametrize("storage", ["hdf5", "arrow", "parquet"])
def test_minari_reads_as_minari_reads_it_by_id_or_path(root, storage):
    theirs = list(collect(gym.make("CartPole-v1", max_episode_steps=20), storage))
    demos = load_demos("mine/random-v0")
    np.testing.assert_array_equal(demos.observations, np.concatenate([e.observations[:-1] for e in theirs]))
    np.testing.assert_array_equal(
        demos.next_observations, np.concatenate([e.observations[1:] for e in theirs])
    )
    np.testing.assert_array_equal(demos.actions, np.concatenate([e.actions for e in theirs]))
    ends = [End.TERMINATED if e.terminations[-1] else End.TRUNCATED for e in theirs]
    assert demos.episodes.ends.tolist() == ends
    assert len(set(ends)) == 2
    assert demos.env_id is None
    assert "'max_episode_steps': 20" in demos.notes[0]
    assert load_demos(root / "mine/random-v0/data").digest() == demos.digest()


@pytest.mark.parametrize("storage", ["hdf5", "arrow"])
def test_minari_with_nested_spaces_and_jpeg_images(storage):
    theirs = collect(Camera(), storage)[3]
    demos = load_demos("mine/random-v0")
    np.testing.assert_array_equal(demos.next_observations["image"][3], theirs.observations["image"][1])
    np.testing.assert_array_equal(demos.observations["arm/1"][3], theirs.observations["arm"][1][0])
    assert conform(demos, Camera.observation_space, Camera.action_space, None).notes == ()


def test_minari_supplies_only_a_registered_and_unchanged_task(root, monkeypatch):
    collect(gym.make("CartPole-v1"))
    assert load_demos("mine/random-v0").env_id == "CartPole-v1"
    (root / "planted.py").write_text("")
    monkeypatch.syspath_prepend(root)
    path = root / "mine/random-v0/data/metadata.json"
    metadata = json.loads(path.read_text())
    del metadata["observation_space"]
    for change in ({"id": "planted:Task-v0", "entry_point": "planted:Task"}, {"kwargs": {"gravity": 1}}):
        path.write_text(
            json.dumps(metadata | {"env_spec": json.dumps(json.loads(metadata["env_spec"]) | change)})
        )
        demos = load_demos("mine/random-v0")
        assert demos.env_id is None
        assert "--env" in demos.notes[0]
    assert "planted" not in sys.modules


def test_an_incomplete_or_absent_minari_set_is_refused(root):
    collect(gym.make("CartPole-v1", max_episode_steps=2), "arrow")
    shutil.rmtree(root / "mine/random-v0/data/4")
    with pytest.raises(InputError, match="Episode 4 is missing"):
        load_demos("mine/random-v0")
    with pytest.raises(InputError, match="minari download mine/expert-v0"):
        load_demos("mine/expert-v0")


def imitation_folder(folder, columns, compression=None):
    folder.mkdir()
    table = pa.table(columns)
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_stream(folder / "data-00000-of-00001.arrow", table.schema, options=options) as writer:
        writer.write_table(table, max_chunksize=1)
    return folder


EPISODES = {"obs": [[[0], [1], [2]], [[100], [101]]], "acts": [[0, 1], [1]], "terminal": [True, False]}


def test_imitations_arrow_folder_may_be_named_npz(root):
    demos = load_demos(imitation_folder(root / "final.npz", EPISODES))
    assert (demos.observations.ravel().tolist(), demos.next_observations.ravel().tolist()) == (
        [0, 1, 100],
        [1, 2, 101],
    )
    assert demos.episodes.ends.tolist() == [End.TERMINATED, End.UNKNOWN]
    with pytest.raises(InputError, match="Episode 0 has 1 acts but 3 obs"):
        load_demos(imitation_folder(root / "shifted", EPISODES | {"acts": [[0], [1, 1]]}))


def test_an_arrow_file_may_be_in_the_random_access_format(root):
    table = pa.table(EPISODES)
    with pa.ipc.new_file(root / "a.arrow", table.schema) as writer:
        writer.write_table(table)
    assert load_demos(root / "a.arrow").observations.ravel().tolist() == [0, 1, 100]


@pytest.mark.parametrize("compression", ["zstd", "lz4"])
def test_compressed_arrow_is_refused_by_its_stated_size(root, compression):
    columns = {"obs": [np.zeros(100_001)], "acts": [np.zeros(100_000)], "terminal": [True]}
    folder = imitation_folder(root / "small", columns, compression)
    assert len(load_demos(folder)) == 100_000
    with pytest.raises(InputError, match="--max-gb"):
        load_demos(folder, max_gb=1e-3)


@pytest.mark.parametrize(
    ("name", "env_id", "episodes", "steps", "mean_return", "truncated"),
    [
        ("stable_baselines_cartpole.npz", "CartPole-v1", 100, 49_527, 495, None),
        ("imitation_cartpole.npz", "CartPole-v1", 57, 26_964, 473, None),
        ("imitation_mountaincar", "MountainCar-v0", 3, 310, -103, 0),
        ("berkeley_walker2d_v4.npz", "Walker2d-v5", 2, 2000, 5383, 2),
    ],
)
def test_files_from_other_projects(shared_data, name, env_id, episodes, steps, mean_return, truncated):
    demos = load_demos(shared_data / "foreign" / name)
    demos = watch(task := Task(env_id), demos).settle(demos, task)
    assert (len(demos.episodes), len(demos), round(demos.episodes.returns.mean())) == (
        episodes,
        steps,
        mean_return,
    )
    if truncated is None:
        truncated = (demos.episodes.returns == 500).sum()
    assert (demos.timeouts.sum(), demos.terminals.sum()) == (truncated, episodes - truncated)
    assert ("(42%)" in " ".join(demos.notes)) == ("walker" in name)


def test_bare_matrices_from_another_project(shared_data):
    folder = shared_data / "foreign/cartpole_columns"
    demos = load_demos(folder / "observations.csv", actions_file=folder / "actions.csv")
    np.testing.assert_array_equal(demos.observations, np.loadtxt(folder / "observations.csv"))
    np.testing.assert_array_equal(demos.actions, np.loadtxt(folder / "actions.csv"))
    assert len(demos) == 3997
