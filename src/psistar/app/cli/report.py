from pathlib import Path
from typing import Annotated

import tyro

from psistar.app.cli.options import Env, EnvKwargs, Switch, Trust, command, parse_env_kwargs
from psistar.app.report import report


@command
def main(
    runs: Annotated[tuple[str, ...], tyro.conf.arg(metavar="RUN")],
    /,
    out: Path | None = None,
    overwrite: Switch = False,
    no_animation: Switch = False,
    env: Env = None,
    env_kwargs: EnvKwargs = (),
    trust: Trust = False,
) -> None:
    """Write one self-contained HTML page about some runs. --env films the policy on another task.

    Args:
        runs: The runs' folders. Those that differ only in their seed share a line and a band.
        out: The file to write. By default report.html: in the run's folder for one run, and here for several.
        overwrite: Replace a file that is not an earlier report of the same runs.
        no_animation: Do not film the policy.
    """
    kwargs = parse_env_kwargs(env_kwargs)
    path = report(runs, out, overwrite, animation=not no_animation, env=env, env_kwargs=kwargs, trust=trust)
    print(f"Wrote {path}")
