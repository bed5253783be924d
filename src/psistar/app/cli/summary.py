"""What the commands that train print at the end."""

import sys
from collections.abc import Callable

from psistar.app.runs.driver import Interrupted
from psistar.app.runs.loading import Run


def train_and_tell(train: Callable[[], Run]) -> Run:
    try:
        run = train()
    except Interrupted as interruption:
        run = interruption.run
        print(f"{run.outcome}\nThe best policy so far is saved. Go on with: psistar resume {run.path}")
        sys.exit(128 + interruption.signal_number)
    print(run.outcome)
    recorded = (run.settings["demos"] or {}).get("recorded_return")
    if run.distance is not None and run.outcome.task_return is not None:
        beside = "" if recorded is None else f"; the demonstrations record {recorded:,.1f}"
        print(
            f"Return by the task's own reward, which played no part: {run.outcome.task_return:,.1f}{beside}."
        )
    if run.settings["reward"]:
        print("That return is under the learned reward. `psistar eval` gives the task's own.")
    if run.path:
        print(f"Saved in {run.path}")
    return run
