"""Load time against each format's own library, and peak memory, as a Markdown table.

    python benchmarks/readers.py [FORMAT ...] [--cpu-time] [--small-only]

A file has 1,000 episodes of 1,000 steps, or of 10,000; a step is 8 observations and 2 actions in float32.
A workbook has the first 50,000 rows. Time is the best of three warm reads. Memory is how far a fresh process
grows, after it has loaded a tiny file of the format, over the bytes of the arrays that `load_demos` returns.
Linux only.
"""

import argparse
import gzip
import json
import logging
import multiprocessing
import re
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb
import h5py
import minari
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.io
import zarr
from python_calamine import CalamineWorkbook

from psistar.demos import Demos, leaves, load_demos, save_demos
from psistar.demos.record import ROW_CHECKS

Arrays = dict[str, Any]
logging.getLogger("psistar").setLevel(logging.ERROR)


def episodes(count: int, steps: int) -> Arrays:
    """Arrays shaped (episodes, steps, ...), with a final observation."""
    rng = np.random.default_rng(0)

    def draw(*shape: int) -> np.ndarray:
        return rng.integers(-9999, 9999, (count, *shape), np.int16) / np.float32(1000)

    return {"obs": draw(steps + 1, 8), "acts": draw(steps, 2), "rews": draw(steps)}


def flat(data: Arrays) -> Arrays:
    timeouts = np.zeros(data["rews"].shape, bool)
    timeouts[:, -1] = True
    return {
        "observations": data["obs"][:, :-1].reshape(-1, 8),
        "next_observations": data["obs"][:, 1:].reshape(-1, 8),
        "actions": data["acts"].reshape(-1, 2),
        "rewards": data["rews"].ravel(),
        "terminals": np.zeros(timeouts.size, bool),
        "timeouts": timeouts.ravel(),
    }


def lists(array: np.ndarray) -> pa.Array:
    values = pa.array(array.ravel()) if array.ndim == 2 else lists(array.reshape(-1, array.shape[-1]))
    return pa.ListArray.from_arrays(np.arange(len(array) + 1, dtype=np.int32) * array.shape[1], values)


def write_npz(data: Arrays, path: Path) -> None:
    np.savez(path, **flat(data))


def write_hdf5(data: Arrays, path: Path) -> None:
    with h5py.File(path, "w") as file:
        file.update(flat(data))


def write_table(data: Arrays, path: Path) -> None:
    save_demos(replace(Demos(**flat(data)), next_observations=None), path)


def write_minari(data: Arrays, path: Path) -> None:
    save_demos(Demos(**flat(data)), path)


def write_robomimic(data: Arrays, path: Path) -> None:
    with h5py.File(path, "w") as file:
        for index, (obs, acts, rews) in enumerate(zip(*data.values(), strict=True)):
            arrays = {"obs/eef": obs[:-1, :3], "obs/object": obs[:-1, 3:], "actions": acts, "rewards": rews}
            file.create_group(f"data/demo_{index}").update(arrays)


def write_imitation(data: Arrays, path: Path) -> None:
    table = pa.table(
        {name: lists(array) for name, array in data.items()} | {"terminal": [True] * len(data["obs"])}
    )
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=1000)


def write_lerobot(data: Arrays, path: Path) -> None:
    arrays = flat(data)
    episode, frame = np.divmod(np.arange(data["rews"].size), data["rews"].shape[1])
    columns = {"observation.state": lists(arrays["observations"]), "action": lists(arrays["actions"])}
    for folder in ("data", "meta"):
        (path / folder).mkdir(parents=True)
    pq.write_table(
        pa.table(columns | {"episode_index": episode, "frame_index": frame}), path / "data/0.parquet"
    )
    (path / "meta/info.json").write_text(json.dumps({"total_frames": len(frame)}))


def frame(data: Arrays) -> pd.DataFrame:
    arrays = flat(data)
    episode, step = np.divmod(np.arange(data["rews"].size), data["rews"].shape[1])
    columns = {
        f"{key[:3]}_{i}": each for key in ("observations", "actions") for i, each in enumerate(arrays[key].T)
    }
    return pd.DataFrame({"episode": episode, "step": step, **columns, "reward": arrays["rewards"]})


def write_zarr(data: Arrays, path: Path) -> None:
    group = zarr.open_group(path, mode="w")
    for key in ("observations", "actions", "rewards"):
        group.create_array(f"data/{key}", data=flat(data)[key])
    group.create_array("meta/episode_ends", data=np.flatnonzero(flat(data)["timeouts"]) + 1)


def write_d3rlpy(data: Arrays, path: Path) -> None:
    with h5py.File(path, "w") as file:
        file["num_episodes"] = len(data["obs"])
        for i, (obs, acts, rews) in enumerate(zip(*data.values(), strict=True)):
            file.update({f"observations_{i}": obs[:-1], f"actions_{i}": acts, f"rewards_{i}": rews})


def write_imitation_parquet(data: Arrays, path: Path) -> None:
    columns = {name: lists(array) for name, array in data.items()}
    pq.write_table(pa.table(columns | {"terminal": [True] * len(data["obs"])}), path)


def write_json(data: Arrays, path: Path) -> None:
    with duckdb.connect() as database:
        database.from_df(frame(data)).query("steps", f"COPY steps TO '{path}'")


def write_gzip(data: Arrays, path: Path) -> None:
    write_table(data, plain := path.with_suffix(""))
    path.write_bytes(gzip.compress(plain.read_bytes(), 1))


def write_folder(data: Arrays, path: Path) -> None:
    path.mkdir()
    for half, rows in frame(data).groupby(lambda row: 2 * row // data["rews"].shape[1]):
        rows.drop(columns=["episode", "step"]).to_csv(path / f"{half}.csv", index=False)


def with_zarr(path: Path) -> Any:
    members = zarr.open_group(path, mode="r").members(max_depth=None)
    return [each[...] for _, each in members if isinstance(each, zarr.Array)]


def with_calamine(path: Path) -> Any:
    return CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()


def with_h5py(path: Path) -> Any:
    arrays = {}
    with h5py.File(path) as file:
        file.visititems(
            lambda key, node: arrays.update({key: node[()]} if isinstance(node, h5py.Dataset) else {})
        )
    return arrays


def with_duckdb(path: Path) -> Any:
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        return database.execute(f"FROM '{path}'").fetchnumpy()


def with_pyarrow(path: Path) -> Any:
    with pa.OSFile(str(path)) as file:
        table = pa.ipc.open_stream(file).read_all()
    table.validate(full=True)
    return table


FORMATS: dict[str, tuple[str, Callable[[Arrays, Path], None], str, Callable[[Path], Any]]] = {
    "npz": ("a.npz", write_npz, "NumPy", lambda path: dict(np.load(path))),
    "HDF5": ("a.hdf5", write_hdf5, "h5py", with_h5py),
    "robomimic": ("a.hdf5", write_robomimic, "h5py", with_h5py),
    "Minari": ("a-v0", write_minari, "Minari", lambda path: list(minari.MinariDataset(path / "data"))),
    "imitation": ("a.arrow", write_imitation, "PyArrow", with_pyarrow),
    "LeRobot": ("a", write_lerobot, "DuckDB", lambda path: with_duckdb(path / "data/0.parquet")),
    "Parquet": ("a.parquet", write_table, "DuckDB", with_duckdb),
    "CSV": ("a.csv", write_table, "DuckDB", with_duckdb),
    "gzip": ("a.csv.gz", write_gzip, "DuckDB", with_duckdb),
    "2,000-CSVs": ("a", write_folder, "DuckDB", lambda path: with_duckdb(path / "*.csv")),
    "JSON-lines": ("a.jsonl", write_json, "DuckDB", with_duckdb),
    "zarr": ("a.zarr", write_zarr, "zarr", with_zarr),
    "d3rlpy": ("a.h5", write_d3rlpy, "h5py", with_h5py),
    "imitation-Parquet": ("a.parquet", write_imitation_parquet, "PyArrow", pq.read_table),
    "MATLAB": (
        "a.mat",
        lambda data, path: scipy.io.savemat(path, flat(data), do_compression=True),
        "SciPy",
        scipy.io.loadmat,
    ),
    "Stata": ("a.dta", lambda data, path: frame(data).to_stata(path), "pandas", pd.read_stata),
    "Excel": (
        "a.xlsx",
        lambda data, path: frame(data)[:50_000].to_excel(path, index=False),
        "calamine",
        with_calamine,
    ),
}


def resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def memory_ratio(path: Path, tiny: Path) -> float:
    load_demos(tiny)
    before = resident("VmRSS")
    demos = load_demos(path)
    peak = resident("VmHWM")
    held = leaves({name: getattr(demos, name) for name in ROW_CHECKS if getattr(demos, name) is not None})
    return (peak - before) / sum(array.nbytes for array in held.values())


def best_times(path: Path, library_read: Callable[[Path], Any], cpu: bool) -> list[float]:
    clock, times = time.process_time if cpu else time.perf_counter, np.zeros((3, 2))
    for repeat, which in np.ndindex(times.shape):
        start = clock()
        (load_demos if which else library_read)(path)
        times[repeat, which] = clock() - start
    return times.min(axis=0).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description="Time and memory of load_demos.")
    parser.add_argument("formats", nargs="*", default=list(FORMATS), help=", ".join(FORMATS))
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    parser.add_argument("--small-only", action="store_true", help="leave out the files of ten million rows")
    options = parser.parse_args()
    sizes = [episodes(1000, steps) for steps in ([1000] if options.small_only else [1000, 10_000])]
    memory = " | ".join(f"Memory, {data['rews'].size // 10**6}M rows" for data in sizes)
    print(f"| Format | Library | Its read of 1M rows (s) | `load_demos` (s) | Ratio | {memory} |")
    print("|---" * (5 + len(sizes)) + "|")
    for name in options.formats:
        file, write, library, library_read = FORMATS[name]
        cells = [name, library]
        for data in sizes:
            with tempfile.TemporaryDirectory() as folder:
                write(data, path := Path(folder) / file)
                write(episodes(1, 10), tiny := Path(folder) / f"tiny-{file}")
                if data is sizes[0]:
                    theirs, ours = best_times(path, library_read, options.cpu_time)
                    cells += [f"{theirs:.3f}", f"{ours:.3f}", f"{ours / theirs:.2f}"]
                with multiprocessing.get_context("spawn").Pool(1) as fresh:
                    cells.append(f"{fresh.apply(memory_ratio, (path, tiny)):.1f}×")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
