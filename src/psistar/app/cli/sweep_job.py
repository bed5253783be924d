"""The process that takes one job from wherever it stands to an evaluated run."""

import json
import os
import signal
import sys
import threading
import time

from psistar.app import cli
from psistar.app.cli.options import peek
from psistar.app.runs.folder import RunFolder
from psistar.app.runs.scoring import score_run
from psistar.app.runs.storage import write_json
from psistar.app.sweep.jobs import Job
from psistar.deep.core.usercode import names_code


def main() -> None:
    threading.Thread(target=_stop_with_the_parent, daemon=True).start()
    job = Job(*json.loads(sys.argv[1]))
    folder = RunFolder(job.folder)
    with folder.writing(wait=True):  # the process of a worker that has died may still be saving
        begun = folder.begun
    machine = vars(peek(job.command, "--device", "--workers"))
    flags = [f"--{name}={value}" for name, value in machine.items() if value]
    with cli.reporting_errors("resume"):
        flags += ["--trust"] if begun and _names_only_the_jobs_code(folder, job) else []
    cli.main(["resume", job.folder, *flags] if begun else [*job.command, "--out", job.folder])
    with cli.reporting_errors("eval"):
        write_json(folder.evaluation, _evaluate(folder, job))


def _evaluate(folder: RunFolder, job: Job) -> dict[str, object]:
    began, has_task = time.monotonic(), folder.read_settings()["env"] is not None
    trust = _names_only_the_jobs_code(folder, job)
    score = score_run(folder.path, job.episodes, trust=trust).as_json() if has_task else {}
    return score | {"episodes": job.episodes, "of": folder.read_result(), "seconds": time.monotonic() - began}


def _names_only_the_jobs_code(folder: RunFolder, job: Job) -> bool:
    """The user vouches for what their sweep file names, and not for whatever lies in its folder."""
    settings = folder.read_settings()
    parts = filter(None, (settings[role] for role in ("method", "learner", "cloning")))
    named = [settings["env"], *(value for part in parts for value in part["settings"].values())]
    return not settings["reward"] and all(name in job.command for name in filter(names_code, named))


def _stop_with_the_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    main()
