"""What the commands that train share: a spec from flags, and the words at the end."""

import dataclasses
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import tyro

from psistar import STARTED
from psistar.app.cli.options import EnvKwargs, Options, Switch, bare, parse, parse_env_kwargs, peek
from psistar.app.runs.driver import Interrupted
from psistar.app.runs.loading import Run
from psistar.app.runs.starting import Output
from psistar.deep.core.machine import Machine
from psistar.deep.data.source import Source
from psistar.deep.training.presets import LEARNERS, METHODS
from psistar.deep.training.spec import RunSpec, default_method

FLAGS: dict[str, tuple[Any, ...]] = {
    "demos": (Annotated[tyro.conf.Positional[str], tyro.conf.arg(metavar="DEMOS")],),
    "env": (str | None, None),
    "env_kwargs": (EnvKwargs, ()),
    "method": (Literal[tuple(METHODS)] | None, None),
    "learner": (Literal[tuple(LEARNERS)] | None, None),
    "reward": (str | None, None),
    "state_only": (Switch, False),
    "stop_early": (Switch, False),
    "no_cloning": (Annotated[Switch, tyro.conf.arg(help="No supervised use of the actions.")], False),
    "expert": (Annotated[str | None, tyro.conf.arg(help="For dagger: module:function, or a run.")], None),
    "source": (bare(Source), Source()),
}
"""The type and default of each flag where they are not those of the spec's field."""


@dataclass(frozen=True, kw_only=True)
class RunOptions(Machine):
    out: str
    """The folder to keep the run in."""
    overwrite: Switch = False
    """Replace a run that is already in --out, once this one has ended."""
    tensorboard: Switch = False
    """Also log the metrics for TensorBoard, in the run's folder."""

    @property
    def output(self) -> Output:
        return Output(self.out, self.overwrite, self.tensorboard, process_started=STARTED)


def parse_spec(
    options: type[Options], command: str, argv: list[str], base: RunSpec, names: str
) -> tuple[Options, RunSpec]:
    """`base` with the flags of these `names`, and with those of its parts, such as --sac.discount."""
    flags = {word[2:].partition("=")[0].replace("-", "_") for word in argv if word.startswith("--")}
    flags |= {flag.replace(".no_", ".") for flag in flags}
    deciding = vars(peek(argv, "--method", "--learner", "--preset", "--reward"))
    deciding["method"] = base.method or deciding["method"] or default_method(flags)
    shown = base.updated(deciding).chosen()
    own = {field.name: (field.type, field.default) for field in dataclasses.fields(RunSpec)} | FLAGS
    fields: list[Any] = [(name, *own[name]) for name in names.split()]
    help_text = {"__doc__": (RunSpec.__doc__ or "").partition("\n")[2]}
    spec_flags = dataclasses.make_dataclass("Spec", fields, namespace=help_text, kw_only=True)
    parsed, groups = parse(options, command, argv, spec_flags, **shown.resolved(shown.context()).parts)
    values = vars(groups.pop("spec"))
    values |= vars(values.pop("source")) if "source" in values else {}
    values |= {f"{name}.{key}": value for name, part in groups.items() for key, value in vars(part).items()}
    values["env_kwargs"] = parse_env_kwargs(values["env_kwargs"])
    # Only what was typed counts: the defaults that were shown may yet adapt to the task.
    return parsed, base.updated({key: value for key, value in values.items() if key in {"demos", *flags}})


def train_and_tell(train: Callable[[], Run]) -> Run:
    try:
        run = train()
    except Interrupted as interruption:
        run = interruption.run
        print(f"{run.outcome}\nThe best policy so far is saved. Go on with: psistar resume {run.path}")
        sys.exit(128 + interruption.signal_number)
    print(run.outcome)
    recorded = (run.settings["demos"] or {}).get("recorded_return")
    if run.distance is not None and (earned := run.outcome.task_return) is not None:
        beside = "" if recorded is None else f"; the demonstrations record {recorded:,.1f}"
        print(f"Return by the task's own reward, which played no part: {earned:,.1f}{beside}.")
    if run.settings["reward"]:
        print("That return is under the learned reward. `psistar eval` gives the task's own.")
    if run.path:
        print(f"Saved in {run.path}")
    return run
