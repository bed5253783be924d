"""Write demonstrations whole, or not at all: as .npz, as a table, or as a Minari data set."""

import os
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from psistar.demos.arrays import BARE, StoredObservations, as_matrix, each, leaves, take, walk
from psistar.demos.columns import is_image
from psistar.demos.conform import conform
from psistar.demos.episodes import End, Episodes
from psistar.demos.guards import registered, require
from psistar.demos.names import STEP_ROLES, by_number, is_numbered, plain
from psistar.demos.readers.minari import is_minari_id, minari_root
from psistar.demos.readers.stacked import is_stacked
from psistar.demos.record import Demos
from psistar.demos.spaces import infer_spaces
from psistar.demos.tables.columns import LONGEST_LIST
from psistar.errors import InputError
from psistar.files import refuse_existing, replacing, scratch_beside

Spaces = tuple[gymnasium.Space, gymnasium.Space]
TABLE_FORMATS = {".csv": "FORMAT csv", ".tsv": "FORMAT csv, DELIMITER '\t'", ".parquet": "FORMAT parquet"}


def check_destination(path: str | os.PathLike[str], overwrite: bool = False) -> Path:
    """Refuse now what `save_demos` would refuse later, so that no long work is wasted."""
    path = Path(path).expanduser()
    minari = is_minari_id(path.name)
    if not minari and path.suffix.lower() not in (".npz", *TABLE_FORMATS):
        raise InputError(
            f"The name {path.name!r} does not say a format. End it in .npz, .csv, .tsv or .parquet; or, "
            "for a Minari data set, in a version such as -v0."
        )
    refuse_existing(path, overwrite)
    if path.is_dir() and not (minari and (path / "data" / "metadata.json").exists()):
        raise InputError(f"{path} is a folder of something else, so it is not replaced. Choose another name.")
    return path


def save_demos(
    demos: Demos, path: str | os.PathLike[str], overwrite: bool = False, *, spaces: Spaces | None = None
) -> list[str]:
    """Write the format that the name says, and return a line for each thing it could not hold.

    An .npz, under D4RL's keys, holds everything. The others are .csv, .tsv, .parquet and, for a name that
    ends in a version such as "hopper-v0", a Minari folder, which declares `spaces` (observation, action).
    """
    path = check_destination(path, overwrite)
    if path.suffix:
        with replacing(path) as draft:
            if path.suffix.lower() != ".npz":
                return _write_table(demos, draft)
            _write_npz(demos, draft)
        return []
    with scratch_beside(path) as scratch:
        losses = _write_minari(demos, scratch / "draft", _minari_id(path), spaces)
        if path.exists():
            # A folder cannot be renamed over another, so only the data that it holds is swapped.
            (path / "data" if path.is_dir() else path).rename(scratch / "old")
        path.mkdir(exist_ok=True)
        (scratch / "draft" / "data").replace(path / "data")
    return losses


def _write_npz(demos: Demos, path: Path) -> None:
    """D4RL's keys, with more under `psistar/` only where those cannot say everything."""
    arrays = {name: getattr(demos, name) for name in STEP_ROLES if getattr(demos, name) is not None}
    extras: dict[str, Any] = {}
    if demos.has_next is not None:
        # Under D4RL's key, other programs would take the fillers for real successors.
        del arrays["next_observations"]
        extras |= {"has_next": demos.has_next, "successors": demos.successors()[1]}
    if demos.episodes and not _same(demos.episodes, Demos(**arrays).episodes):
        extras["episodes"] = {name: part for name, part in vars(demos.episodes).items() if part is not None}
    if demos.timesteps is not None:
        extras["timesteps"] = demos.timesteps
    text = {"env_id": [demos.env_id] if demos.env_id else [], "notes": demos.notes}
    text |= {"columns": demos.columns, "action_columns": demos.action_columns}
    extras |= {name: np.array(lines) for name, lines in text.items() if lines}
    if not extras and is_stacked(arrays):
        extras["stacked"] = False
    # Images shrink many times over. Measurements hardly do, and would take ten times as long to write.
    images = any(is_image(leaf.shape[1:], leaf.dtype) for leaf in leaves(demos.observations).values())
    with path.open("wb") as file:
        (np.savez_compressed if images else np.savez)(file, **dict(walk({**arrays, "psistar": extras})))


def _same(ours: Episodes, derived: Episodes | None) -> bool:
    if derived is None:
        return False
    return all(np.array_equal(value, getattr(derived, name)) for name, value in vars(ours).items())


def _write_table(demos: Demos, path: Path) -> list[str]:
    """Write a row per step, under names that the table reader recognises. Say what it could not hold."""
    import duckdb

    columns: dict[str, np.ndarray] = {}
    losses = []
    if episodes := demos.episodes:
        columns["episode"] = np.repeat(np.arange(len(episodes)), episodes.rows)
        columns["step"] = episodes.positions if demos.timesteps is None else demos.timesteps
        if episodes.thinned:
            losses.append(
                "A table does not hold the lengths, ends and returns of thinned episodes: .npz does."
            )
    columns |= _spread("obs", demos.observations, demos.columns)
    if demos.actions is not None:
        columns |= _spread("action", demos.actions)
    if demos.has_next is not None:
        losses.append("Only some successors are known, so none were written: .npz holds them.")
    elif demos.next_observations is not None:
        columns |= _spread("next_obs", demos.next_observations, demos.columns)
    if demos.rewards is not None:
        columns["reward"] = demos.rewards
    # Flags that are all false would say that whole episodes did not terminate, which is not known.
    if not episodes or (episodes.ends != End.UNKNOWN).any() or not episodes.whole.all():
        flags = {"terminal": demos.terminals, "timeout": demos.timeouts}
        columns |= {name: flag.astype(np.int8) for name, flag in flags.items() if flag is not None}
    if any(leaf.ndim > 2 for leaf in leaves(demos.observations).values()) or isinstance(
        demos.observations, dict
    ):
        losses.append("Observations were flattened into columns. Given the task, they get their shape back.")

    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false")
        database.register("steps", columns)
        database.execute(f"COPY steps TO ? ({TABLE_FORMATS[path.suffix.lower()]})", [str(path)])
    return losses


def _spread(prefix: str, values: StoredObservations, names: tuple[str, ...] = ()) -> dict[str, np.ndarray]:
    """One column per number. Names begin with the prefix, so no spreadsheet takes one for a formula."""
    parts = (
        {f"{prefix}_{plain(path)}": leaf for path, leaf in values.items()}
        if isinstance(values, dict)
        else {prefix: values}
    )
    columns = [column for leaf in parts.values() for column in as_matrix(leaf).T]
    if len(columns) > LONGEST_LIST:
        raise InputError(
            f"A row has {len(columns):,} numbers, over a table's limit of {LONGEST_LIST:,}. Write .npz."
        )
    headings = [f"{prefix}_{plain(name).removeprefix('obs_')}" for name in names] or [
        stem if leaf.ndim == 1 else f"{stem}_{index}"
        for stem, leaf in parts.items()
        for index in range(leaf[0].size)
    ]
    # The reader puts numbered columns in the order of their numbers.
    shuffled = names and all(is_numbered(prefix, h) for h in headings) and headings != by_number(headings)
    if shuffled or len(set(headings)) < len(columns):
        headings = [f"{prefix}_{index}" for index in range(len(columns))]
    widen = {np.dtype(np.float16): np.float32}
    return {
        heading: np.ascontiguousarray(column, widen.get(column.dtype))
        for heading, column in zip(headings, columns, strict=True)
    }


def _minari_id(path: Path) -> str:
    folder, root = path.resolve(), minari_root().resolve()
    return folder.relative_to(root).as_posix() if folder.is_relative_to(root) else path.name


def _write_minari(demos: Demos, folder: Path, dataset_id: str, declared: Spaces | None) -> list[str]:
    """Have Minari itself write the data set, and say what it could not hold."""
    minari = require("minari", "minari")
    require("h5py", "minari")
    if demos.actions is None or demos.episodes is None or demos.episodes.thinned:
        raise InputError(
            "Minari holds whole episodes with their actions, which these are not. Write .npz or .csv."
        )
    observation_space, action_space = declared or infer_spaces(demos)
    episodes, demos = demos.episodes, conform(demos, observation_space, action_space, None)
    losses = [] if declared else ["The spaces were inferred from the data. --env declares them."]

    known, successors = demos.successors()
    buffers, shortened, unknown = [], 0, 0
    for first, last, end in zip(episodes.first_rows, episodes.last_rows, episodes.ends, strict=True):
        # Minari needs an observation after every action, and one that was not recorded is never made up.
        start, stop = np.searchsorted(known, [first, last + 1])
        rows = slice(first, first + stop - start)
        if rows.stop <= last:
            shortened, end = shortened + 1, End.UNKNOWN
        if start == stop:
            continue
        unknown += end == End.UNKNOWN
        final = np.arange(stop - start) == stop - start - 1
        observations = each(
            lambda *parts: np.concatenate(parts),
            take(demos.observations, rows),
            take(successors, slice(stop - 1, stop)),
        )
        buffers.append(
            minari.data_collector.EpisodeBuffer(
                observations=_nested(leaves(observations), observation_space),
                actions=np.asarray(demos.actions)[rows],
                rewards=np.zeros(len(final)) if demos.rewards is None else demos.rewards[rows],
                terminations=final & (end == End.TERMINATED),
                truncations=final & (end == End.TRUNCATED),
            )
        )
    if not buffers:
        raise InputError(
            "Minari needs an observation after each action, and there is none. Write .npz or .csv."
        )
    if shortened:
        losses.append(f"{shortened:,} episodes have no final observation, so their last action was left out.")
    if unknown:
        losses.append(f"{unknown:,} episodes are marked neither terminated nor truncated.")
    if demos.rewards is None:
        losses.append("Minari needs rewards and there are none, so zeros were written.")

    folder.mkdir()
    spec = gymnasium.spec(env_id) if (env_id := registered(demos.env_id)) else None
    storage = minari.dataset.minari_storage.MinariStorage.new(
        folder.absolute() / "data", observation_space, action_space, spec, "hdf5", jpeg_encoding=False
    )
    storage.update_metadata({"dataset_id": dataset_id, "minari_version": minari.__version__})
    storage.update_episodes(buffers)
    return losses


def _nested(flat: dict[str, np.ndarray], space: gymnasium.Space, path: str = "") -> Any:
    prefix = f"{path}/" if path else ""
    if isinstance(space, gymnasium.spaces.Dict):
        return {key: _nested(flat, member, f"{prefix}{key}") for key, member in space.items()}
    if isinstance(space, gymnasium.spaces.Tuple):
        return tuple(_nested(flat, member, f"{prefix}{index}") for index, member in enumerate(space))
    return flat[path or BARE].astype(space.dtype, copy=False)
