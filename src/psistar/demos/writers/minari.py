"""Minari data sets, written by Minari itself."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from psistar.demos.arrays import BARE, each, leaves, take
from psistar.demos.conform import conform
from psistar.demos.episodes import End
from psistar.demos.guards import registered, require
from psistar.demos.record import Demos
from psistar.demos.spaces import infer_spaces
from psistar.errors import InputError

Spaces = tuple[spaces.Space, spaces.Space]


def write_minari(demos: Demos, folder: Path, dataset_id: str, declared: Spaces | None) -> list[str]:
    """Write the data set, and say what it could not hold."""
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
        folder / "data", observation_space, action_space, spec, "hdf5", jpeg_encoding=False
    )
    storage.update_metadata({"dataset_id": dataset_id, "minari_version": minari.__version__})
    storage.update_episodes(buffers)
    return losses


def _nested(flat: dict[str, np.ndarray], space: spaces.Space, path: str = "") -> Any:
    prefix = f"{path}/" if path else ""
    if isinstance(space, spaces.Dict):
        return {key: _nested(flat, member, f"{prefix}{key}") for key, member in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_nested(flat, member, f"{prefix}{index}") for index, member in enumerate(space))
    return flat[path or BARE].astype(space.dtype, copy=False)
