"""Kill runs of every method and learner at random moments, resume them, and compare with undisturbed ones.

Checkpoints are written ten times a second here, so that many kills land in the middle of a write.
"""

import math
import random
import re
import sys
import tempfile
import time
from pathlib import Path

from harness import options, print_table, whole_episodes

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from killing import contents, kill_after, start, wait_for_work

KILLS = 50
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


def main() -> None:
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
