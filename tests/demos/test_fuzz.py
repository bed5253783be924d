"""Damaged input loads, or gives an InputError: never another exception, and never a large allocation."""

import contextlib
import io
import json
import os
import random
import tracemalloc

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from gymnasium.spaces import Box
from PIL import Image
from writers import WRITERS, random_episodes

from psistar import tabular
from psistar.app.irl.options import Options
from psistar.app.irl.problems import from_tables
from psistar.demos import conform, infer_spaces, load_demos, save_demos
from psistar.demos.summary import describe
from psistar.errors import InputError

ROUNDS = int(os.environ.get("PSISTAR_FUZZ_ROUNDS", "25"))
SLOW_ROUNDS = int(os.environ.get("PSISTAR_FUZZ_ROUNDS", "3"))
"""For the inputs that are several files."""
WORDS = [
    b",",
    b";",
    b"\n",
    b"\r",
    b'"',
    b" ",
    b"\0",
    b"\xff" * 4,
    b"nan",
    b"-",
    b"9" * 20,
    b"1e999",
    b"[",
    b"null",
]
VALUES = [
    *(
        np.zeros(shape)
        for shape in [(), (0,), (1,), (12,), (12, 0), (12, 1), (13, 2), (3, 4), (3, 4, 2), (3, 5, 1)]
    ),
    *(np.arange(12) * scale for scale in (1, -1, 0.5, 2**59, 1e300, 1j)),
    *(np.full(12, value) for value in (True, np.nan, "text", b"bytes", np.datetime64("2024"))),
    np.zeros(12, "f4,i4"),
    np.array([4, 8]),
]


def mutate(data, rng):
    at = rng.randrange(len(data))
    word = rng.choice(WORDS)
    return rng.choice(
        [
            data[:at],
            data[:at] + bytes([rng.randrange(256)]) + data[at + 1 :],
            data[:at] + word + data[at + len(word) :],
            data[:at] + word + data[at:],
            data[:at] + data[at + rng.randrange(1, 40) :],
        ]
    )


def use(source, **options):
    """Whether the source loaded. What loads must also bear everything that is done with it."""
    with contextlib.suppress(InputError):
        demos = load_demos(source, max_gb=0.01, **options)
        describe(demos)
        demos.thin(stride=2).digest()
        conform(demos, *infer_spaces(demos), 4)
        conform(demos, Box(-1, 1, (2,)), Box(-1, 1, (1,)), 4)
        return True
    return False


def batter(victim, loads, rounds, seed, most_bytes=50e6):
    """Try the file in damaged forms. The first, its two opening bytes, shows that it is read at all."""
    original, rng = victim.read_bytes(), random.Random(seed)
    outcomes = []
    tracemalloc.start()
    try:
        for data in (original[:2], *(mutate(original, rng) for _ in range(rounds))):
            victim.unlink()
            victim.write_bytes(data)
            outcomes.append(loads())
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert not outcomes[0]
    assert peak < most_bytes


def write(demos, path):
    if path.suffix == ".hdf5":
        with h5py.File(path, "w") as file:
            file.update(observations=demos.observations, actions=demos.actions, terminals=demos.terminals)
    elif path.suffix == ".arrow":
        table = pa.table({"obs": [demos.observations.tolist()], "acts": [[0.5] * 11], "terminal": [True]})
        with pa.ipc.new_stream(path, table.schema) as writer:
            writer.write_table(table)
    elif path.suffix == ".npy":
        np.save(path, demos.observations)
    else:
        save_demos(demos, path)


@pytest.mark.parametrize(
    "name",
    [
        "a.npz",
        "a.npy",
        "a.hdf5",
        "a.arrow",
        "a.csv",
        "a.parquet",
        "a-v0/data/metadata.json",
        "a-v0/data/main_data.hdf5",
    ],
)
def test_damaged_files(demos, tmp_path, name):
    source, victim = tmp_path / name.split("/")[0], tmp_path / name
    write(demos, source)
    assert len(load_demos(source)) >= 11
    batter(victim, lambda: use(source), ROUNDS, name)


def write_lerobot(demos, folder):
    columns = {"observation.state": demos.observations.tolist(), "action": demos.actions.tolist()}
    columns |= {"episode_index": np.arange(12) // 6, "frame_index": np.arange(12) % 6}
    pq.write_table(pa.table(columns), made(folder / "data/0.parquet"), compression="none")
    info = {"total_frames": 12, "features": {"top": {"dtype": "video"}}}
    made(folder / "meta/info.json").write_text(json.dumps(info))


def write_minari(demos, folder):
    """One episode of JPEG frames, stored in the format that the folder is named after."""
    storage, jpeg = folder.name.removeprefix("minari-"), io.BytesIO()
    Image.new("RGB", (8, 8), "red").save(jpeg, "JPEG", optimize=True)
    steps = {
        "actions": [0, 1],
        "rewards": [1.0, 0],
        "terminations": [True, False],
        "truncations": [False] * 2,
    }
    table = pa.table({"observations": [jpeg.getvalue()] * 2, **steps})
    if storage == "hdf5":
        with h5py.File(made(folder / "main_data.hdf5"), "w") as file:
            file.update({f"episode_0/{key}": values[:1] for key, values in steps.items()})
            file["episode_0/observations"] = [np.frombuffer(jpeg.getvalue(), np.uint8)] * 2
    elif storage == "parquet":
        pq.write_table(table, made(folder / "0/0.parquet"), compression="none")
    else:
        with pa.ipc.new_file(made(folder / "0/0.arrow"), table.schema) as writer:
            writer.write_table(table)
    metadata = {"total_episodes": 1, "total_steps": 1, "data_format": storage}
    metadata["observation_space"] = json.dumps({"type": "Box", "shape": [8, 8, 3]})
    metadata["env_spec"] = json.dumps({"id": "CartPole-v1", "max_episode_steps": 500, "kwargs": {}})
    (folder / "metadata.json").write_text(json.dumps(metadata))


def write_robomimic(demos, path):
    arrays = {"obs/eef": demos.observations, "actions": demos.actions, "dones": demos.terminals}
    with h5py.File(path, "w") as file:
        file.update({f"data/demo_{index}/{key}": arrays[key] for key in arrays for index in range(2)})


def write_imitation(demos, folder):
    write(demos, made(folder / "0.arrow"))
    (folder / "state.json").write_text(json.dumps({"_data_files": [{"filename": "0.arrow"}]}))


def made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


@pytest.mark.parametrize(
    ("writer", "name"),
    [
        (write_lerobot, "lerobot/meta/info.json"),
        (write_lerobot, "lerobot/data/0.parquet"),
        (write_minari, "minari-arrow/metadata.json"),
        (write_minari, "minari-arrow/0/0.arrow"),
        (write_minari, "minari-parquet/0/0.parquet"),
        (write_minari, "minari-hdf5/main_data.hdf5"),
        (write_robomimic, "robomimic.hdf5"),
        (write_imitation, "imitation/state.json"),
        (write_imitation, "imitation/0.arrow"),
    ],
)
def test_damaged_data_sets(demos, tmp_path, writer, name):
    source = tmp_path / name.split("/")[0]
    writer(demos, source)
    assert len(load_demos(source))
    batter(tmp_path / name, lambda: use(source), SLOW_ROUNDS, name)


@pytest.mark.parametrize(
    ("writer", "victim"),
    [
        *((name, name) for name in ("a.csv.gz", "a.csv.zip", "utf16.txt", "aligned.txt")),
        *((name, name) for name in ("a.xlsx", "a.dta", "a.jsonl", "records.json")),
        ("a_json_line_each", "a.jsonl"),
        ("imitation_parquet", "a.parquet"),
        ("d3rlpy", "a.h5"),
        ("matlab_structs", "a.mat"),
        ("matlab_by_columns", "a.mat"),
        ("a folder of trial {}.mat", "trial 1.mat"),
        ("a folder of run{}.csv", "run1.csv"),
        ("diffusion_policy", "a.zarr/data/obs/.zarray"),
        ("diffusion_policy", "a.zarr/data/obs/0.0"),
        ("zipped_zarr", "a.zarr.zip"),
    ],
)
def test_damaged_files_of_other_tools(tmp_path, writer, victim):
    source, _ = WRITERS[writer](random_episodes(11)[:2], tmp_path)
    assert use(source)
    # SciPy and Blosc reserve whatever length a damaged block states, though they never fill it.
    most_bytes = 5e9 if victim.endswith((".mat", "0.0")) else 50e6
    batter(tmp_path / victim, lambda: use(source), SLOW_ROUNDS, victim, most_bytes)


@pytest.mark.parametrize("name", ["actions.npy", "actions.csv"])
def test_damaged_files_of_actions(demos, tmp_path, name):
    np.save(tmp_path / "actions.npy", demos.actions)
    np.savetxt(tmp_path / "actions.csv", demos.actions, "%.3f", header="action", comments="")
    source = {"observations": demos.observations, "step": np.arange(12) % 6}
    assert load_demos(source, actions_file=tmp_path / name).actions.shape == (12, 1)
    batter(tmp_path / name, lambda: use(source, actions_file=tmp_path / name), SLOW_ROUNDS, name)


IRL_TABLES = {
    "choices": "episode,time,state,action\n1,0,0,keep\n1,5,1,keep\n1,15,1,fix\n2,0,0,fix\n2,5,0,keep\n",
    "features": "state,action,wear,cost\n0,keep,0,0\n1,keep,1.5,0\n,fix,0,1\n",
    "transitions": "action,move,next_state,probability\nkeep,0,,0.7\nkeep,1,,0.3\nfix,,0,1\n",
}


@pytest.mark.parametrize("name", IRL_TABLES)
def test_damaged_tables_of_the_irl_command(tmp_path, name):
    paths = dict.fromkeys(IRL_TABLES)
    for table in {"choices", name}:
        paths[table] = tmp_path / f"{table}.csv"
        paths[table].write_text(IRL_TABLES[table])

    def fit():
        with contextlib.suppress(InputError):
            problem = from_tables(Options(**paths), 0.9)
            assert np.isfinite(tabular.empirical_occupancy(problem.mdp, problem.expert)).all()
            return True
        return False

    assert fit()
    batter(paths[name], fit, SLOW_ROUNDS, name)


@pytest.mark.parametrize("stride", [1, 2])
def test_arrays_of_the_wrong_shape_or_type(demos, tmp_path, stride):
    save_demos(demos.thin(stride=stride), tmp_path / "a.npz")
    sound, rng = dict(np.load(tmp_path / "a.npz")), random.Random(stride)
    keys = [
        *sound,
        "episode",
        "step",
        "episode_starts",
        "indices",
        "acts",
        "psistar/has_next",
        "psistar/notes",
    ]
    outcomes = set()
    for _ in range(20 * ROUNDS):
        arrays = {key: value for key, value in sound.items() if rng.random() < 0.8}
        outcomes.add(use(arrays | {key: rng.choice(VALUES) for key in rng.sample(keys, rng.randint(1, 2))}))
    assert outcomes == {True, False}
