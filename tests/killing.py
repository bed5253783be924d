"""Kill a run's process, start it again, and compare what two runs have stored."""

import subprocess
import sys
import time
from pathlib import Path

from safetensors.numpy import load_file

from psistar.app.runs.folder import RunFolder

HASTY = "import psistar.app.cli as c, psistar.app.runs.driver as d; d.CHECKPOINT_SECONDS = 0.1; c.main()"
"""The command, with checkpoints so frequent that many kills land in the middle of a write."""


def start(arguments: list[str], out: Path) -> subprocess.Popen:
    """Begin a run, or go on with it."""
    words = ["resume", out] if RunFolder(out).begun else ["train", *arguments, "--out", out]
    quiet = subprocess.DEVNULL
    return subprocess.Popen([sys.executable, "-c", HASTY, *words], stdout=quiet, stderr=quiet)


def wait_for_work(process: subprocess.Popen, out: Path) -> None:
    """Until it has saved something twice, so that most kills fall on training and not on imports."""
    folder, seen = RunFolder(out), set()
    while process.poll() is None and len(seen) < 4:
        seen |= {path.stat().st_mtime_ns for path in [folder.path] if path.exists()}
        time.sleep(0.02)


def kill_after(process: subprocess.Popen, seconds: float) -> bool:
    """Whether it was still running."""
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        process.kill()
    return process.wait() < 0


def contents(out: Path) -> dict:
    """Every array that a run stores, and its metrics and result without their times."""
    folder = RunFolder(out)
    files = [path for path in (folder.policy, folder.reward, folder.checkpoint) if path.exists()]
    arrays = {(path.name, name): array.tobytes() for path in files for name, array in load_file(path).items()}
    rows = [row | {"seconds": None} for row in (*folder.read_metrics(), folder.read_result())]
    return arrays | {"rows": rows}
