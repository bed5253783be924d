"""Damaged input loads, or gives an InputError: never another exception, and never a large allocation."""

import contextlib
import os
import random
import tracemalloc

import h5py
import numpy as np
import pyarrow as pa
import pytest
from gymnasium.spaces import Box

from psistar.demos import conform, infer_spaces, load_demos, save_demos
from psistar.demos.summary import describe
from psistar.errors import InputError

ROUNDS = int(os.environ.get("PSISTAR_FUZZ_ROUNDS", "25"))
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


def use(source):
    """Whether the source loaded. What loads must also bear everything that is done with it."""
    with contextlib.suppress(InputError):
        demos = load_demos(source, max_gb=0.01)
        describe(demos)
        demos.thin(stride=2).digest()
        conform(demos, *infer_spaces(demos), 4)
        conform(demos, Box(-1, 1, (2,)), Box(-1, 1, (1,)), 4)
        return True
    return False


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
    original, rng = victim.read_bytes(), random.Random(name)
    assert len(load_demos(source)) >= 11
    refused = 0
    tracemalloc.start()
    for _ in range(ROUNDS):
        victim.unlink()
        victim.write_bytes(mutate(original, rng))
        refused += not use(source)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert refused
    assert peak < 50e6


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
