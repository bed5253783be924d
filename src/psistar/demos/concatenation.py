"""Several sets of demonstrations as one, such as those of a file each."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from psistar.demos.arrays import take
from psistar.demos.episodes import End, Episodes
from psistar.demos.joining import concatenate
from psistar.demos.names import listing
from psistar.demos.record import Demos
from psistar.errors import InputError


def concatenated(parts: Mapping[str, Demos]) -> Demos:
    """A part that marks no episodes is one."""
    owners, every = list(parts), [_with_episodes(part) for part in parts.values()]
    first = every[0]
    for owner, part in zip(owners, every, strict=True):
        for own, usual in ((part.columns, first.columns), (part.action_columns, first.action_columns)):
            if own and usual and own != usual:
                raise InputError(
                    f"{owner} has the columns {listing(own)}, but {owners[0]} has {listing(usual)}."
                )

    def joined(name: str, values: list[Any] | None = None) -> Any:
        return concatenate(
            name, [getattr(part, name) for part in every] if values is None else values, owners
        )

    fields = {name: joined(name) for name in ("observations", "actions", "successes")}
    paid = all(part.rewards is not None for part in every)
    fields["rewards"] = joined("rewards") if paid else None
    episodes = [part.episodes for part in every if part.episodes]
    if any(part.next_observations is not None for part in every):
        sources = [part.successor_source() for part in every]
        following = [
            take(source, np.arange(len(known)) + offset * known) for known, source, offset in sources
        ]
        fields["next_observations"] = joined("next_observations", following)
        fields["has_next"] = np.concatenate([known for known, _, _ in sources])
    if any(part.timesteps is not None for part in every):
        own_steps = zip(every, episodes, strict=True)
        steps = [held.positions if part.timesteps is None else part.timesteps for part, held in own_steps]
        fields["timesteps"] = np.concatenate(steps)
    known = [name for name in vars(episodes[0]) if all(getattr(each, name) is not None for each in episodes)]
    fields["episodes"] = Episodes(
        **{name: np.concatenate([getattr(each, name) for each in episodes]) for name in known}
    )
    labels = [
        Path(owner).stem if len(held) == 1 else f"{Path(owner).stem}/{name}"
        for owner, part, held in zip(owners, every, episodes, strict=True)
        for name in part.names
    ]
    # Many files would each give the same note, with numbers of their own.
    notes = {re.sub(r"\d[\d,]*", "", note): note for part in reversed(every) for note in part.notes}
    tasks = {part.env_id for part in every}
    return Demos(
        **fields,
        env_id=tasks.pop() if len(tasks) == 1 else None,
        notes=tuple(notes.values()),
        columns=first.columns,
        action_columns=first.action_columns,
        labels=np.array(labels),
        vouched=all(part.vouched for part in every),
    )


def _with_episodes(part: Demos) -> Demos:
    if part.episodes:
        return part
    rows = np.array([len(part)])
    return replace(
        part, episodes=Episodes(rows, rows, np.array([End.UNKNOWN])), terminals=None, timeouts=None
    )
