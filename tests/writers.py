"""The same episodes, saved as each library and habit would. A writer returns a source and its options."""

import gzip
import json
import shutil
import zipfile

import h5py
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import scipy.io
import zarr

from psistar.demos import Demos, save_demos

WRITERS = {}


def writer(write):
    WRITERS[write.__name__] = write
    return write


def random_episodes(seed):
    """Walks that their actions drive, in eighths, which every format holds exactly."""
    rng = np.random.default_rng(seed)
    seen, done = rng.integers(2, 5), rng.integers(1, 3)
    episodes = []
    for steps in rng.permutation(np.arange(9, 40))[: rng.integers(2, 13)]:
        actions = rng.integers(-8, 8, (steps, done)) / 4 + 1 / 8
        moves = np.r_[rng.integers(-400, 400, (1, seen)), 2 * actions @ np.ones((done, seen))]
        states = (moves.cumsum(axis=0) // 0.25 / 4 + 1 / 8)[:-1]
        episodes.append({"obs": states, "action": actions, "reward": rng.integers(1, 9, steps) / 8})
    return episodes


def lengths(episodes):
    return np.array([len(each["obs"]) for each in episodes])


def flat(episodes):
    return {key: np.concatenate([each[key] for each in episodes]) for key in episodes[0]}


def flags(episodes, first=False):
    ends = lengths(episodes).cumsum()
    return np.isin(np.arange(ends[-1]), np.r_[0, ends] if first else ends - 1)


def frame_of(episode):
    named = {f"{key}_{i}": column for key in ("obs", "action") for i, column in enumerate(episode[key].T)}
    return pd.DataFrame(named | {"reward": episode["reward"]})


def frame(episodes):
    frames = (
        frame_of(each).assign(episode=i, step=range(len(each["obs"]))) for i, each in enumerate(episodes)
    )
    return pd.concat(frames, ignore_index=True)


def padded(episodes):
    longest = lengths(episodes).max()
    return {
        key: np.stack([np.resize(each[key], (longest, *each[key].shape[1:])) for each in episodes])
        for key in episodes[0]
    }


def npz_with(name, marks):
    def write(episodes, folder):
        np.savez(folder / "a.npz", **flat(episodes), **marks(episodes))
        return folder / "a.npz", {}

    WRITERS[f"npz with {name}"] = write


npz_with("terminals", lambda each: {"terminals": flags(each)})
npz_with("MushroomRL's last", lambda each: {"absorbing": 0 * flags(each), "last": flags(each)})
npz_with("flags of starts", lambda each: {"episode_starts": flags(each, first=True)})
npz_with("rows of starts", lambda each: {"episode_starts": np.flatnonzero(flags(each, first=True))})
npz_with("rows from 1", lambda each: {"start_indices": np.flatnonzero(flags(each, first=True)) + 1})
npz_with("boundaries", lambda each: {"episode_boundaries": lengths(each).cumsum()[:-1]})
npz_with("offsets", lambda each: {"episode_offsets": np.r_[0, lengths(each).cumsum()]})
npz_with("stops", lambda each: {"episode_ends": lengths(each).cumsum()})
npz_with("last rows", lambda each: {"episode_ends": lengths(each).cumsum() - 1})
npz_with("lengths", lambda each: {"traj_lengths": lengths(each)})
npz_with("ids", lambda each: {"episode_id": frame(each)["episode"]})
npz_with("a clock", lambda each: {"time": frame(each)["step"] * 0.02})


def table_as(name, save, change=lambda table: table):
    def write(episodes, folder):
        save(change(frame(episodes)), folder / name)
        return folder / name, {}

    WRITERS[name] = write


table_as("a.csv", pd.DataFrame.to_csv)
table_as("a.csv.gz", pd.DataFrame.to_csv)
table_as("a.csv.zip", pd.DataFrame.to_csv)
table_as("shuffled.csv", pd.DataFrame.to_csv, lambda table: table.sample(frac=1, random_state=0))
table_as("utf16.txt", lambda table, path: table.to_csv(path, sep="\t", encoding="utf-16", index=False))
table_as("german.csv", lambda table, path: table.to_csv(path, sep=";", decimal=",", index=False))
table_as("aligned.txt", lambda table, path: table.to_string(path, index=False))
table_as("a.parquet", pd.DataFrame.to_parquet)
table_as("a.xlsx", pd.DataFrame.to_excel)
table_as("a.dta", pd.DataFrame.to_stata)
table_as("a.jsonl", lambda table, path: table.to_json(path, orient="records", lines=True))
table_as("a.jsonl.gz", lambda table, path: table.to_json(path, orient="records", lines=True))
table_as("records.json", lambda table, path: table.to_json(path, orient="records"))


def each_as(name, save):
    def write(episodes, folder):
        for index, episode in enumerate(episodes):
            save(episode, folder / name.format(index))
        return folder, {}

    WRITERS[f"a folder of {name}"] = write


def save_hdf5(arrays, path):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def listed(episode):
    return {key: each.tolist() for key, each in episode.items()}


each_as("run{}.csv", lambda episode, path: frame_of(episode).to_csv(path, index=False))
each_as("{}.parquet", lambda episode, path: frame_of(episode).to_parquet(path))
each_as("episode_{}.npz", lambda episode, path: np.savez(path, **episode))
each_as("episode_{}.hdf5", save_hdf5)
each_as("trial {}.mat", lambda episode, path: scipy.io.savemat(path, episode))
each_as("{}.json", lambda episode, path: path.write_text(json.dumps(listed(episode))))


@writer
def a_zipped_folder(episodes, folder):
    (folder / "runs").mkdir()
    WRITERS["a folder of run{}.csv"](episodes, folder / "runs")
    return shutil.make_archive(folder / "a", "zip", folder, "runs"), {}


@writer
def a_sheet_each(episodes, folder):
    book = openpyxl.Workbook()
    for index, table in enumerate(map(frame_of, episodes)):
        sheet = book.create_sheet(f"Run {index}")
        for row in ([f"Run {index}"], [], list(table), *table.to_numpy().tolist()):
            sheet.append(row)
    book.save(folder / "a.xlsx")
    return folder / "a.xlsx", {}


@writer
def pandas_frame(episodes, folder):
    return frame(episodes).set_index(["episode", "step"]), {}


@writer
def polars_frame(episodes, folder):
    return pl.from_pandas(frame(episodes)), {}


@writer
def a_frame_each(episodes, folder):
    return [frame_of(each) for each in episodes], {}


@writer
def a_list_under_each_key(episodes, folder):
    return {key: [each[key] for each in episodes] for key in episodes[0]}, {}


@writer
def a_json_line_each(episodes, folder):
    (folder / "a.jsonl").write_text("\n".join(json.dumps(listed(each)) for each in episodes))
    return folder / "a.jsonl", {}


@writer
def imitation_parquet(episodes, folder):
    rows = [
        {"obs": [*each["obs"].tolist(), each["obs"][-1].tolist()], "acts": each["action"].tolist()}
        | {"rews": each["reward"].tolist(), "terminal": True}
        for each in episodes
    ]
    pd.DataFrame(rows).to_parquet(folder / "a.parquet")
    return folder / "a.parquet", {}


@writer
def rlds(episodes, folder):
    longer = [{key: np.r_[values, values[-1:]] for key, values in each.items()} for each in episodes]
    arrays = flat(longer) | {"is_first": flags(longer, first=True), "is_last": flags(longer)}
    return {"steps": arrays | {"is_terminal": flags(longer)}}, {}


@writer
def padded_with_lengths(episodes, folder):
    return padded(episodes) | {"lengths": lengths(episodes)}, {}


@writer
def columns_of_one_array(episodes, folder):
    np.save(folder / "a.npy", table := frame(episodes).to_numpy())
    seen, width = episodes[0]["obs"].shape[1], table.shape[1]
    numbers = {"rewards": str(width - 3), "episode_column": str(width - 2), "time_column": str(width - 1)}
    return folder / "a.npy", {"actions": f"{seen}-{width - 4}", **numbers}


@writer
def d3rlpy(episodes, folder):
    names = {"obs": "observations", "action": "actions", "reward": "rewards"}
    arrays = {f"{names[key]}_{i}": each[key] for i, each in enumerate(episodes) for key in names}
    save_hdf5(arrays | {"num_episodes": len(episodes)}, folder / "a.h5")
    return folder / "a.h5", {}


@writer
def robomimic(episodes, folder):
    arrays = {f"data/demo_{i}/{key}": each[key] for i, each in enumerate(episodes) for key in each}
    save_hdf5(arrays, folder / "a.hdf5")
    return folder / "a.hdf5", {}


@writer
def matlab_structs(episodes, folder):
    scipy.io.savemat(folder / "a.mat", {"demos": episodes}, do_compression=True)
    return folder / "a.mat", {}


@writer
def matlab_by_columns(episodes, folder):
    """Version 7.3, which is HDF5 behind a header."""
    with h5py.File(folder / "a.mat", "w", userblock_size=512) as file:
        arrays = flat(episodes) | {"done": 1.0 * flags(episodes)}
        file.update({key: np.atleast_2d(each.T) for key, each in arrays.items()})
    with (folder / "a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    return folder / "a.mat", {}


@writer
def diffusion_policy(episodes, folder, version=2):
    group = zarr.open_group(folder / "a.zarr", mode="w", zarr_format=version)
    for key, values in flat(episodes).items():
        group.create_array(f"data/{key}", data=values)
    group.create_array("meta/episode_ends", data=lengths(episodes).cumsum())
    return folder / "a.zarr", {}


@writer
def zipped_zarr(episodes, folder):
    diffusion_policy(episodes, folder, version=3)
    return shutil.make_archive(folder / "a.zarr", "zip", folder, "a.zarr"), {}


@writer
def lerobot(episodes, folder, tasks=None):
    arrays, table = flat(episodes), frame(episodes)
    columns = {"observation.state": arrays["obs"].tolist(), "action": arrays["action"].tolist()}
    columns |= {"next.reward": arrays["reward"], "episode_index": table["episode"], "index": table.index}
    columns |= {"frame_index": table["step"], "timestamp": table["step"] / 30}
    columns["task_index"] = np.repeat(tasks or [0] * len(episodes), lengths(episodes))
    for name in ("data", "meta"):
        (folder / name).mkdir()
    pd.DataFrame(columns).to_parquet(folder / "data/0.parquet")
    (folder / "meta/info.json").write_text(json.dumps({"splits": {"train": "0:1", "test": "1:99"}}))
    return folder, {}


@writer
def packed_npz(episodes, folder):
    source, _ = WRITERS["npz with terminals"](episodes, folder)
    (folder / "a.gz").write_bytes(gzip.compress(source.read_bytes()))
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        archive.write(folder / "a.gz", "a.gz")
    return folder / "a.zip", {}


def ours_as(name):
    def write(episodes, folder):
        save_demos(Demos.from_episodes(episodes), folder / name)
        return folder / name, {}

    WRITERS[f"our own {name}"] = write


for name in ("a.npz", "a.csv", "a.parquet"):
    ours_as(name)
