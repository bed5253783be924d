import itertools
from importlib import resources
from pathlib import Path

from psistar import STARTED
from psistar.app.cli.options import Switch, command
from psistar.app.cli.training import train_and_tell
from psistar.app.report import report
from psistar.app.runs.folder import RunFolder
from psistar.app.runs.starting import Output, launch, set_up
from psistar.deep.core.machine import Machine
from psistar.deep.evaluation.evaluate import evaluate
from psistar.deep.training.spec import RunSpec
from psistar.demos import load_demos

TASK = "Hopper-v5"
STRIDE = 20
"""As in the GAIL paper, only every 20th step of each episode is kept."""
MAX_STEPS = 120_000
EPISODES = 5


@command
def main(out: str | None = None, seed: int = 0, overwrite: Switch = False) -> None:
    """Learn to hop from 200 steps of an expert that ships with psistar, and write a report.

    Args:
        out: The folder to keep the run in. By default runs/demo, or the next free name after it.
        seed: One seed gives one result.
        overwrite: Replace a run that is already in --out.
    """
    names = (Path("runs", f"demo-{number}" if number > 1 else "demo") for number in itertools.count(1))
    out = out or str(next(name for name in names if not name.exists()))
    RunFolder(out).require_room(overwrite)
    with resources.as_file(resources.files("psistar.app") / "hopper.npz") as path:
        demos = load_demos(path)
    spec = RunSpec(demos=demos, env=TASK, steps=MAX_STEPS, stop_early=True, seed=seed)
    training = set_up(spec.updated({"stride": STRIDE}), Machine(), STARTED)
    print(f"Learning {TASK} from {len(demos) // STRIDE} of the expert's steps, without the task's reward.")
    run = train_and_tell(lambda: launch(training, Output(out, overwrite)))

    print(f"\nReturn by the task's own reward (policies: the mean of {EPISODES} new episodes)")
    print(f"  expert   {run.settings['demos']['recorded_return']:7,.0f}")
    for name, policy in (("cloning", training.first_policy), ("GAIL", run.policy)):
        print(f"  {name:<9}{evaluate(policy, TASK, EPISODES).mean:7,.0f}")
    print(f"\nReport: {report([out])}")
