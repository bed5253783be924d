"""`psistar convert`: write demonstrations in another format."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import tyro

from psistar.app.cli.options import EnvKwargs, Paths, command, one_or_several, open_task
from psistar.deep.data.source import Source
from psistar.deep.envs.watching import watch
from psistar.demos import check_destination, save_demos
from psistar.demos.guards import registered


@command
def main(
    demos: Paths,
    /,
    out: Path,
    source: Annotated[Source, tyro.conf.OmitArgPrefixes],
    env: str | None = None,
    env_kwargs: EnvKwargs = (),
    seed: int = 0,
    overwrite: bool = False,
) -> None:
    """Write demonstrations in another format.

    Args:
        demos: Files, a folder, a pattern, or the id of a local Minari data set.
        out: A name that ends in .npz, .csv, .tsv or .parquet; or in a version, such as -v0, for Minari.
        source: How to read the demonstrations. Most files need none of these.
        env: Fit the data to this task first: its shapes, its action bounds and how its episodes end.
        seed: Chooses the offsets of --stride.
        overwrite: Replace --out if it exists.
    """
    check_destination(out, overwrite)
    held = source.read(one_or_several(demos))
    spaces = None
    # Minari declares spaces, so it uses a task that the file names. Other formats need none.
    if env := env or (None if out.suffix else held.env_id):
        with open_task(env, env_kwargs) as task:
            held = watch(task, held).settle(held, task, bool(source.ends))
        held = replace(held, env_id=None if env_kwargs else registered(env))
        spaces = task.observation_space, task.action_space
    held = held.thin(source.episodes, source.stride, seed)
    losses = save_demos(held, out, overwrite, spaces=spaces)
    for note in (*held.notes, *losses):
        print(f"note: {note}")
    grouping = f"in {len(held.episodes):,} episodes" if held.episodes else "as independent pairs"
    print(f"Converted {len(held):,} rows {grouping} to {out}.")
