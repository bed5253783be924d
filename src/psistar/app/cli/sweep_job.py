"""The process that takes one job of a sweep from wherever it stands to an evaluated run."""

import os
import pickle
import signal
import sys
import threading
import time

from psistar import STARTED
from psistar.app.cli import reporting_errors
from psistar.app.cli.training import train_and_tell
from psistar.app.runs.folder import RunFolder
from psistar.app.runs.resuming import go_on
from psistar.app.runs.scoring import score_run
from psistar.app.runs.starting import Output, start
from psistar.app.runs.storage import write_json
from psistar.app.runs.watchdog import watchdog
from psistar.deep.core.usercode import names_code
from psistar.deep.training.spec import ROLES, RunSpec


def main() -> None:
    spec, machine, tensorboard, episodes = pickle.load(sys.stdin.buffer)  # from the sweep, never from a file
    threading.Thread(target=_stop_with_the_parent, daemon=True).start()
    folder = RunFolder(sys.argv[1])
    output = Output(folder.path, tensorboard=tensorboard, process_started=STARTED)
    with reporting_errors("train"):
        with folder.writing(wait=True):  # the process of a worker that has died may still be saving
            begun = folder.begun
        if begun:
            train_and_tell(lambda: go_on(output, RunSpec(), machine, _names_only_the_jobs_code(folder, spec)))
        else:
            train_and_tell(lambda: start(spec, machine, output))
    with reporting_errors("eval"), watchdog(spec, time.monotonic(), may_kill=True):
        began, has_task = time.monotonic(), folder.read_settings()["env"] is not None
        trust = _names_only_the_jobs_code(folder, spec)
        score = score_run(folder.path, episodes, trust=trust).as_json() if has_task else {}
        about = {"episodes": episodes, "of": folder.read_result(), "seconds": time.monotonic() - began}
        write_json(folder.evaluation, score | about)


def _names_only_the_jobs_code(folder: RunFolder, spec: RunSpec) -> bool:
    """The user vouches for what their sweep file names, and not for whatever lies in its folder."""
    settings, vouched = folder.read_settings(), (spec.env, *spec.overrides.values())
    parts = filter(None, (settings[role] for role in ROLES))
    named = [settings["env"], *(value for part in parts for value in part["settings"].values())]
    return not settings["reward"] and all(name in vouched for name in filter(names_code, named))


def _stop_with_the_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    signal.raise_signal(signal.SIGTERM)  # on Windows, `os.kill` would end the process without saving


if __name__ == "__main__":
    main()
