"""Kill runs of every method and learner at random moments, resume them, and compare with undisturbed ones.

Checkpoints are written ten times a second here, so that many kills land in the middle of a write.
"""

import math
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from safetensors.numpy import load_file

from psistar.app.folder import RunFolder

KILLS = 50
HASTY = "from psistar.app import cli, driver; driver.CHECKPOINT_SECONDS = 0.1; cli.main()"
LEARNERS = {"sac": 6000, "ppo": 10_000, "trpo": 10_000}
RECIPES = [
    *(
        f"--method {method} --learner {learner} --steps {steps}"
        for method in ("gail", "airl", "fem", "gtal")
        for learner, steps in LEARNERS.items()
    ),
    "--state-only --steps 6000",
    "--method dagger --expert oracles:Hopper --steps 6000",
    "--method bc --bc.updates 2000",
]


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


def main() -> None:
    from harness import options, print_table, whole_episodes

    rng, rows, total = random.Random(0), [], 0
    for index, recipe in enumerate(RECIPES):
        wanted = math.ceil((KILLS - total) / (len(RECIPES) - index))
        total += wanted
        if not re.search(options().only, recipe):
            continue
        arguments = [
            str(whole_episodes("Hopper-v5")),
            "--env",
            "Hopper-v5",
            "--stride",
            "20",
            *recipe.split(),
        ]
        kills, same = 0, True
        with tempfile.TemporaryDirectory(dir=options().out) as scratch:
            calm = Path(scratch, "calm")
            wait_for_work(process := start(arguments, calm), calm)
            began = time.monotonic()
            assert process.wait() == 0
            working = time.monotonic() - began
            while kills < wanted:
                out, alive = Path(tempfile.mkdtemp(dir=scratch)), True
                while alive and kills < wanted:
                    wait_for_work(process := start(arguments, out), out)
                    kills += (alive := kill_after(process, rng.uniform(0, working / wanted)))
                same &= start(arguments, out).wait() == 0 and contents(out) == contents(calm)
        rows.append([f"`{recipe}`", str(kills), "yes" if same else "NO"])
        print(*rows[-1], file=sys.stderr)
    print_table(["Run", "Kills", "Ends bit for bit the same"], rows)
    sys.exit(any(row[-1] == "NO" for row in rows))


if __name__ == "__main__":
    main()
