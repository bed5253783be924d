"""Files of named arrays: .npz, .npy and HDF5."""

import io
import pickle
import sys
import tracemalloc
import zipfile

import h5py
import numpy as np
import pytest

from psistar.demos import End, load_demos
from psistar.errors import InputError

D4RL = ("observations", "actions", "next_observations", "rewards", "terminals", "timeouts")


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


def write(path, arrays):
    if path.suffix == ".npz":
        np.savez(path, **arrays)
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)
    return path


@pytest.fixture(params=["a.npz", "a.hdf5"])
def load(request, tmp_path):
    return lambda arrays, **options: load_demos(write(tmp_path / request.param, arrays), **options)


def test_d4rl_with_float_column_flags_and_other_keys(demos, load):
    arrays = {name: getattr(demos, name) for name in D4RL}
    arrays |= {
        "terminals": demos.terminals[:, None].astype(">f4"),
        "infos/qpos": np.full(3, np.nan),
        "episodes": 3,
    }
    assert load(arrays).digest() == demos.digest()


def test_singular_and_capitalised_keys(demos, load):
    assert load({name[:-1].title(): getattr(demos, name) for name in D4RL}).digest() == demos.digest()


def test_the_user_names_keys_and_they_are_joined_in_that_order(load):
    arrays = {"q": [[1, 2], [3, 4]], "v": [5, 6], "torque": [7, 8], "run": [0, 1]}
    with pytest.raises(InputError, match=r"among the keys .*torque.*--observations"):
        load(arrays)
    with pytest.raises(InputError, match="--actions names 'force'"):
        load(arrays, observations="q", actions="force")
    demos = load(arrays, observations=["v", "q"], actions="torque", episode_column="run")
    assert demos.observations.tolist() == [[5, 1, 2], [6, 3, 4]]
    assert len(demos.episodes) == 2


def test_stable_baselines_marks_starts_and_has_no_final_observation(load):
    demos = load({"obs": [0, 1, 2, 100, 101], "actions": np.zeros((5, 1)), "episode_starts": [1, 0, 0, 1, 0]})
    assert demos.episodes.steps.tolist() == [3, 2]
    assert demos.successors()[1].tolist() == [1, 2, 101]


def test_imitations_npz_is_cut_by_its_indices_and_infos_stay_unread(tmp_path):
    arrays = {
        "obs": [0, 1, 2, 100, 101],
        "acts": [0, 1, 0],
        "terminal": [True, False],
        "indices": [2],
        "infos": np.array([Bomb()]),
    }
    demos = load_demos(write(tmp_path / "a.npz", arrays))
    assert (demos.observations.tolist(), demos.next_observations.tolist()) == ([0, 1, 100], [1, 2, 101])
    assert demos.episodes.ends.tolist() == [End.TERMINATED, End.UNKNOWN]
    with pytest.raises(InputError, match="does not fit 2 episodes"):
        load_demos(arrays | {"obs": [0, 1, 2, 100]})


@pytest.mark.parametrize("final", [0, 1])
def test_arrays_shaped_by_episode(load, final):
    observations = (100 * np.arange(2)[:, None] + np.arange(3 + final))[..., None]
    demos = load({"observation": observations, "action": np.ones((2, 3, 1))})
    assert demos.observations.ravel().tolist() == [0, 1, 2, 100, 101, 102]
    assert demos.successors()[1].ravel().tolist() == ([1, 2, 3, 101, 102, 103] if final else [1, 2, 101, 102])


@pytest.mark.parametrize(("filler", "done"), [(0, [0, 1, 0, 0]), (np.nan, [0, 0, 0, 0]), (9, [0, 1, 1, 1])])
def test_padding_after_an_episode_is_left_out_and_counted(filler, done):
    observations, actions = np.ones((2, 4, 2)), np.ones((2, 4, 1))
    observations[0, 2:] = actions[0, 2:] = filler
    demos = load_demos({"obs": observations, "acts": actions, "done": [done, [0, 0, 0, 1]]})
    assert demos.episodes.steps.tolist() == [2, 4]
    assert "2 rows of padding" in demos.notes[-1]


def test_stacked_overrules_the_shapes():
    arrays = {"observations": np.ones((5, 3, 4)), "actions": np.ones((5, 3))}
    assert (len(load_demos(arrays)), len(load_demos(arrays, stacked=True))) == (5, 15)


def test_two_bare_arrays(tmp_path):
    np.save(tmp_path / "x.npy", [[0.5, 1], [2, 3]])
    np.save(tmp_path / "u.npy", [1, 0])
    assert load_demos(tmp_path / "x.npy", actions_file=tmp_path / "u.npy").actions.tolist() == [1, 0]


def test_robomimic_is_split_by_group_in_numerical_order(tmp_path):
    arrays = {"mask/train": [b"demo_0"]}
    for index in range(11):
        steps = 100 * index + np.arange(3)[:, None]
        group = {
            "obs/eef": steps,
            "obs/object": -steps,
            "next_obs/eef": steps + 1,
            "next_obs/object": -steps - 1,
        }
        group |= {"actions": steps / 2, "dones": [0, 1, 1], "states": np.zeros((3, 7))}
        arrays |= {f"data/demo_{index}/{key}": value for key, value in group.items()}
    path = write(tmp_path / "lift.hdf5", arrays)
    demos = load_demos(path)
    assert demos.observations["eef"][::3, 0].tolist() == list(range(0, 1100, 100))
    assert demos.episodes.ends.tolist() == [End.UNKNOWN] * 11
    joined = load_demos(path, observations=["object", "eef"])
    assert (joined.observations[1].tolist(), joined.next_observations[1].tolist()) == ([-1, 1], [-2, 2])


@pytest.mark.parametrize("name", ["expert.pkl", "ragged.npz", "list.npy"])
def test_a_pickle_is_refused_with_two_lines_that_convert_it(tmp_path, name):
    def save(observations):
        arrays = {"observations": observations, "actions": [0, 1]}
        if name.endswith(".pkl"):
            path.write_bytes(pickle.dumps([arrays]))
        elif name.endswith(".npy"):
            np.save(path, np.array([arrays]))
        else:
            np.savez(path, **arrays)

    path = tmp_path / name
    save(np.array([Bomb(), Bomb()]))
    with pytest.raises(InputError, match="is a pickle") as refusal:
        load_demos(path)
    save(np.array([[1.5], [2.5]], object))
    _, *lines = str(refusal.value).splitlines()
    assert len(lines) == 2
    exec("\n".join(line.strip() for line in lines).replace("psistar", "psistar.demos"), {})
    assert load_demos(tmp_path / f"{path.stem}-converted.npz").observations.tolist() == [[1.5], [2.5]]


def claiming(path, shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("observations.npy", header.getvalue() + bytes(800))
    return path


def test_a_small_file_that_claims_a_huge_array_is_refused_by_its_stated_size(tmp_path):
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file.create_dataset("observations", (10**9, 10), float, compression="gzip")
    tracemalloc.start()
    for path in (tmp_path / "a.hdf5", claiming(tmp_path / "a.npz", (10**9, 10))):
        with pytest.raises(InputError, match=r"'observations'.* 80 GB, over the limit of 4 GB.*--max-gb"):
            load_demos(path)
    with pytest.raises(InputError, match="'observations' is cut short"):
        load_demos(claiming(tmp_path / "a.npz", (10**7, 10)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10e6


def test_a_header_that_claims_to_be_huge_is_not_allocated(tmp_path):
    (tmp_path / "a.npy").write_bytes(b"\x93NUMPY\2\0\xff\xff\xff\x7f{}")
    tracemalloc.start()
    with pytest.raises(InputError, match="damaged"):
        load_demos(tmp_path / "a.npy")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10e6


def test_the_size_limit_is_on_the_sum_of_the_arrays(load):
    arrays = {"observations": np.zeros(1000), "actions": np.zeros(1000)}
    assert len(load(arrays, max_gb=17e-6)) == 1000
    with pytest.raises(InputError, match="'actions'"):
        load(arrays, max_gb=12e-6)


def test_hdf5_never_reads_other_files(tmp_path):
    (tmp_path / "private").write_bytes(bytes(80))
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        file.create_dataset("observations", (10,), float, external=[(tmp_path / "private", 0, 80)])
    with pytest.raises(InputError, match="other files"):
        load_demos(tmp_path / "a.hdf5")


def test_a_damaged_array_is_reported_by_key(tmp_path):
    path = write(tmp_path / "a.npz", {"observations": np.zeros(9), "actions": np.full(9, 7, np.uint8)})
    path.write_bytes(path.read_bytes().replace(b"\7" * 9, b"\6" * 9))
    with pytest.raises(InputError, match="'actions' is damaged"):
        load_demos(path)


@pytest.mark.parametrize("name", ["a.npz", "a.hdf5"])
def test_a_truncated_file_is_reported(tmp_path, name):
    path = write(tmp_path / name, {"observations": np.zeros(900), "actions": np.zeros(900)})
    path.write_bytes(path.read_bytes()[:-4000])
    with pytest.raises(InputError, match=f"{name}: .*cut short"):
        load_demos(path)


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("gone.npz", None, "no such file"),
        ("a.npz", b"", "empty"),
        ("a.npz", b"<html>Not found</html>", "does not begin as .npz files do"),
        ("a.hdf5", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("a.bin", b"\1\0\2", "not a format that psistar reads"),
    ],
)
def test_what_is_not_data_is_named(tmp_path, name, contents, message):
    if contents is not None:
        (tmp_path / name).write_bytes(contents)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        load_demos(tmp_path / name)


def test_a_missing_extra_names_the_command_that_installs_it(tmp_path, monkeypatch):
    path = write(tmp_path / "a.hdf5", {"observations": [0]})
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(InputError, match=r"pip install 'psistar\[hdf5\]'"):
        load_demos(path)


STAMPS = [f"2024-05-01T10:00:0{second}" for second in (1, 0, 2, 0)]


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("a.npz", np.array(STAMPS, "datetime64[ns]")),
        ("a.npz", [stamp + "Z" for stamp in STAMPS]),
        ("a.hdf5", STAMPS),
    ],
)
def test_episodes_may_be_text_and_times_may_be_dates(tmp_path, name, times):
    arrays = {"obs": [1, 0, 2, 100], "episode": ["run9"] * 3 + ["run10"], "timestamp": times}
    demos = load_demos(write(tmp_path / name, arrays))
    assert (demos.observations.tolist(), demos.episodes.steps.tolist()) == ([0, 1, 2, 100], [3, 1])


def test_times_that_cannot_be_read_refuse_a_file_only_if_asked_for(load):
    assert len(load({"obs": [0, 1], "timestamp": "1 May"})) == 2
    arrays = {"obs": [0, 1], "time": ["noon", "night"]}
    assert load(arrays).notes[-1] == "Did not use the keys time."
    with pytest.raises(InputError, match="neither numbers nor dates"):
        load(arrays, time_column="time")
