"""What the commands that train share: a spec from flags, and the words at the end."""

import argparse
import dataclasses
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import tyro

from psistar import STARTED
from psistar.app.cli.options import BARE, EnvKwargs, Paths, Switch, one_or_several, parse_env_kwargs
from psistar.app.runs.driver import Interrupted
from psistar.app.runs.loading import Run
from psistar.app.runs.starting import Output
from psistar.deep.core.machine import Machine
from psistar.deep.core.usercode import Code
from psistar.deep.data.source import Source
from psistar.deep.evaluation.selection import SelectBy
from psistar.deep.training.presets import LEARNERS, METHODS
from psistar.deep.training.spec import RunSpec, default_method

FLAGS: dict[str, tuple[Any, ...]] = {
    "demos": (tyro.conf.Positional[Paths],),
    "env": (str | None, None),
    "env_kwargs": (EnvKwargs, ()),
    "method": (Literal[tuple(METHODS)] | None, None),
    "learner": (Literal[tuple(LEARNERS)] | None, None),
    "reward": (str | None, None),
    "state_only": (Switch, False),
    "stop_early": (Switch, False),
    "no_cloning": (Annotated[Switch, tyro.conf.arg(help="No supervised use of the actions.")], False),
    "expert": (Annotated[str | None, tyro.conf.arg(help="For dagger: module:function, or a run.")], None),
    "keep_failed": (Switch, False),
    "select_by": (Annotated[SelectBy | None, tyro.conf.arg(help="Short for --selection.by.")], None),
    "source": (Annotated[Source, BARE], Source()),
}
"""The type and default of each flag where they are not those of the spec's field."""

_registry = tyro.constructors.ConstructorRegistry()


@_registry.primitive_rule
def _code_by_name(
    about: tyro.constructors.PrimitiveTypeInfo,
) -> tyro.constructors.PrimitiveConstructorSpec | None:
    if about.type != Code:
        return None
    return tyro.constructors.PrimitiveConstructorSpec(
        nargs=1,
        metavar="MODULE:FUNCTION",
        instance_from_str=lambda words: words[0],
        is_instance=lambda value: value is None or isinstance(value, str),
        str_from_instance=lambda value: [str(value)],
    )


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


def parse_spec[Options](
    options: type[Options], command: str, argv: list[str], base: RunSpec, names: str
) -> tuple[Options, RunSpec]:
    """`base` with the flags of these `names`, and with those of its parts, such as --sac.discount."""
    flags = {word[2:].partition("=")[0].replace("-", "_") for word in argv if word.startswith("--")}
    flags |= {flag.replace(".no_", ".") for flag in flags}
    deciding = _deciding(argv)
    deciding["method"] = base.method or deciding["method"] or default_method(flags)
    shown = base.updated(deciding).chosen()
    parts = shown.resolved(shown.context()).parts
    groups: list[Any] = [("spec", Annotated[_flags_of_spec(names), BARE]), ("own", Annotated[options, BARE])]
    groups += [(name, type(part), dataclasses.field(default=part)) for name, part in parts.items()]
    everything = dataclasses.make_dataclass("Everything", groups, frozen=True)
    prog, about = f"psistar {command}", inspect.getdoc(options)
    parsed: Any = tyro.cli(everything, args=argv, prog=prog, description=about, registry=_registry)
    values = vars(parsed.spec)
    values |= vars(values.pop("source")) if "source" in values else {}
    for name in parts:
        values |= {f"{name}.{key}": value for key, value in vars(getattr(parsed, name)).items()}
    values["env_kwargs"] = parse_env_kwargs(values["env_kwargs"])
    if "demos" in values:
        values["demos"] = one_or_several(values["demos"])
    # Only what was typed counts: the defaults that were shown may yet adapt to the task.
    return parsed.own, base.updated({key: value for key, value in values.items() if key in {"demos", *flags}})


def _deciding(argv: list[str]) -> dict[str, Any]:
    """The values of the flags that decide which other flags there are."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in ("--method", "--learner", "--preset", "--reward"):
        parser.add_argument(flag, nargs="?", type=lambda word: None if word == "None" else word)
    return vars(parser.parse_known_args(argv)[0])


def _flags_of_spec(names: str) -> type:
    known = {field.name: (field.type, field.default) for field in dataclasses.fields(RunSpec)} | FLAGS
    fields: list[Any] = [(name, *known[name]) for name in names.split()]
    help_text = {"__doc__": (RunSpec.__doc__ or "").partition("\n")[2]}
    return dataclasses.make_dataclass("Spec", fields, namespace=help_text, kw_only=True)


def train_and_tell(train: Callable[[], Run]) -> Run:
    try:
        run = train()
    except Interrupted as interruption:
        run = interruption.run
        print(f"{run.outcome}\nThe best policy so far is saved. Go on with: psistar resume {run.path}")
        sys.exit(128 + interruption.signal_number)
    print(run.outcome)
    if run.settings["reward"]:
        print("That return is under the learned reward. `psistar eval` gives the task's own.")
    if run.path:
        print(f"Saved in {run.path}")
    return run
