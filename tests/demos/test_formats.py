"""Every format and layout gives the same episodes; and what is particular to some of them."""

import gzip
import json

import h5py
import numpy as np
import pandas as pd
import pytest
import writers
from hypothesis import given, settings
from hypothesis import strategies as st
from writers import WRITERS, flat, lengths, random_episodes

import psistar as ps
from psistar.app.cli import main
from psistar.app.runs.settings import file_hash
from psistar.demos import load_demos
from psistar.errors import InputError

EPISODES = random_episodes(0)


def assert_holds(demos, episodes):
    arrays = flat(episodes)
    assert demos.episodes.rows.tolist() == lengths(episodes).tolist()
    assert demos.observations.tolist() == arrays["obs"].tolist()
    assert demos.actions.reshape(len(demos), -1).tolist() == arrays["action"].tolist()
    assert demos.rewards.tolist() == arrays["reward"].tolist()
    rows, following = demos.successors()
    inner = ~writers.flags(episodes)
    assert following[inner[rows]].tolist() == arrays["obs"][np.flatnonzero(inner) + 1].tolist()


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=3, deadline=None, derandomize=True, database=None)
@given(seed=st.integers(0, 2**32))
def test_the_same_episodes_are_read_back(tmp_path_factory, name, seed):
    episodes = random_episodes(seed)
    source, options = WRITERS[name](episodes, tmp_path_factory.mktemp("saved"))
    assert_holds(load_demos(source, **options), episodes)


def test_files_go_in_natural_order_however_they_are_named(tmp_path, capsys):
    episodes = (EPISODES * 6)[:12]
    WRITERS["a folder of run{}.csv"](episodes, tmp_path)
    files = sorted(tmp_path.iterdir())
    (tmp_path / "README.md").write_text("Twelve runs")
    for source in (tmp_path, tmp_path / "run*.csv", files):
        assert_holds(load_demos(source), episodes)
    assert "Did not read the files README.md." in load_demos(tmp_path).notes
    assert_holds(load_demos(tmp_path, episode_list="run10"), episodes[10:11])
    assert main(["check", *map(str, files[:3])]) in (0, None)
    assert "episodes      3" in capsys.readouterr().out


def test_files_may_order_their_columns_differently_but_need_the_same_ones(text_file, tmp_path):
    text_file("x,v,action", "1.5,2,0", "2.5,3,1", name="1.csv")
    text_file("A title", "Action;V;X", "1;5;4.5", name="2.csv")
    assert load_demos(tmp_path).observations.tolist() == [[1.5, 2], [2.5, 3], [4.5, 5]]
    text_file("x,v,action", "1,2,0", "1,fast,0", name="3.csv")
    with pytest.raises(InputError, match=r"'fast' in line 3 of .*3\.csv"):
        load_demos(tmp_path)
    text_file("x,y,action", "1,2,0", name="3.csv")
    with pytest.raises(InputError, match=r"3\.csv has the columns x, y, action, but .*1\.csv has x, v"):
        load_demos(tmp_path)


def test_episodes_of_the_same_number_in_two_files_stay_apart(tmp_path):
    for name in "ab":
        writers.frame(EPISODES).to_csv(tmp_path / f"{name}.csv", index=False)
    assert_holds(load_demos(tmp_path), EPISODES * 2)


def test_a_sheet_can_be_chosen(tmp_path):
    source, _ = writers.a_sheet_each(EPISODES, tmp_path)
    assert load_demos(source, sheet="run 1").observations.tolist() == EPISODES[1]["obs"].tolist()
    with pytest.raises(InputError, match="the sheets are Sheet, Run 0"):
        load_demos(source, sheet="Notes")


def test_what_is_packed_is_held_to_the_size_limit(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"obs,action\n" + b"1,1\n" * 10**6))
    with pytest.raises(InputError, match=r"Unpacking it.*over the limit"):
        load_demos(tmp_path / "a.csv.gz", max_gb=1e-3)


def test_a_pickled_zarr_array_is_never_decoded(tmp_path):
    source, _ = writers.diffusion_policy(EPISODES, tmp_path)
    stated = json.loads((path := source / "data/obs/.zarray").read_text())
    path.write_text(json.dumps(stated | {"filters": [{"id": "pickle"}]}))
    with pytest.raises(InputError, match="pickle"):
        load_demos(source)


def test_lerobot_tasks_and_splits_are_named_and_can_be_chosen(tmp_path):
    episodes = (EPISODES * 2)[:3]
    writers.lerobot(episodes, tmp_path, tasks=[0, 1, 0])
    tasks = [{"task_index": 0, "task": "Open the door"}, {"task_index": 1, "task": "Close the door"}]
    (tmp_path / "meta/tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    assert "0 (Open the door), 1 (Close the door)" in " ".join(load_demos(tmp_path).notes)
    assert_holds(load_demos(tmp_path, tasks="open"), episodes[::2])
    assert_holds(load_demos(tmp_path, tasks=1), episodes[1:2])
    assert_holds(load_demos(tmp_path, mask="test"), episodes[1:])
    with pytest.raises(InputError, match="--tasks names 'lift'"):
        load_demos(tmp_path, tasks="lift")


def test_lerobot_states_may_be_several_or_matrices_but_not_only_cameras(tmp_path):
    writers.lerobot(EPISODES, tmp_path)
    table, states = pd.read_parquet(file := tmp_path / "data/0.parquet"), flat(EPISODES)["obs"]
    table["observation.effort"] = np.stack([states, -states], axis=1).tolist()
    table["next.success"] = table["episode_index"] == 1
    table.to_parquet(file)
    assert "observation.effort" in " ".join(load_demos(tmp_path).notes)
    both = load_demos(tmp_path, observations=["observation.state", "observation.effort"])
    assert both.observations.tolist() == np.c_[states, states, -states].tolist()
    assert_holds(load_demos(tmp_path, success_column="next.success"), EPISODES[1:2])

    table.drop(columns=["observation.state", "observation.effort"]).to_parquet(file)
    (tmp_path / "meta/info.json").write_text(json.dumps({"features": {"top": {"dtype": "video"}}}))
    with pytest.raises(InputError, match=r"only through its cameras \(top\)"):
        load_demos(tmp_path)
    before = file_hash(tmp_path)
    (tmp_path / "top.mp4").write_bytes(b"frames")
    assert file_hash(tmp_path) == before


def test_a_simulators_states_are_observed_only_if_asked_for(tmp_path):
    with h5py.File(path := tmp_path / "demo.hdf5", "w") as file:
        for index, each in enumerate(EPISODES):
            states = np.c_[np.arange(len(each["obs"])) * 0.05, each["obs"]]
            file.create_group(f"data/demo_{index}").update(states=states, actions=each["action"])
    with pytest.raises(InputError, match="only a simulator's `states`"):
        load_demos(path)
    assert (
        load_demos(path, observations="states").observations[:, 1:].tolist() == flat(EPISODES)["obs"].tolist()
    )


def test_text_pictures_and_stamps_in_an_observation_are_left_out_and_named(caplog):
    parts = {
        "pos": [[0.5], [1.5]],
        "mission": ["go", "go"],
        "cam": [b"\xff\xd8\xff"] * 2,
        "timestamp": [7, 8],
    }
    for source in ({"obs": parts, "action": [0, 1]}, [{"obs": parts, "action": [0, 1]}]):
        caplog.clear()
        assert list(load_demos(source).observations) == ["pos"]
        assert all(name in caplog.text for name in ("mission", "cam", "timestamp"))


def test_imitation_as_parquet_with_discrete_observations(tmp_path):
    rows = {"obs": [[0, 1, 2], [5, 6, 7]], "acts": [[1, 0], [0, 1]], "terminal": [True, True]}
    pd.DataFrame(rows).to_parquet(tmp_path / "a.parquet")
    demos = load_demos(tmp_path / "a.parquet")
    assert (demos.observations.tolist(), demos.next_observations.tolist()) == ([0, 1, 5, 6], [1, 2, 6, 7])


def test_minari_is_written_to_a_relative_path(demos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ps.save_demos(demos, "walk-v0")
    assert load_demos("walk-v0").observations.tolist() == demos.observations.tolist()
