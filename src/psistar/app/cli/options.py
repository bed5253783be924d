"""What the commands share: parsing, and the flags that name a task."""

import argparse
import ast
import dataclasses
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import tyro

from psistar.deep.core.usercode import Code
from psistar.deep.training.machine import Machine
from psistar.errors import InputError

Options = TypeVar("Options")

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


def parse(
    options: type[Options], command: str, argv: list[str], **groups: Any
) -> tuple[Options, dict[str, Any]]:
    """A command's own options, and each group of settings with its flags (--GROUP.SETTING) applied."""
    fields = [(name, type(value), dataclasses.field(default=value)) for name, value in groups.items()]
    everything = dataclasses.make_dataclass("Everything", [("options", bare(options)), *fields], frozen=True)
    parsed: Any = tyro.cli(
        everything, args=argv, prog=f"psistar {command}", description=options.__doc__, registry=_registry
    )
    return parsed.options, {name: getattr(parsed, name) for name in groups}


def bare(group: Any) -> Any:
    """A group of options whose flags have no prefix."""
    return Annotated[group, tyro.conf.arg(name="")]


def peek(argv: list[str], *flags: str) -> argparse.Namespace:
    """The values of the flags that decide which other flags there are."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in flags:
        parser.add_argument(flag, nargs="?")
    return parser.parse_known_args(argv)[0]


def parse_env_kwargs(pairs: tuple[str, ...] | list[str]) -> dict[str, Any]:
    """KEY=VALUE words as keyword arguments. A value is a Python literal, true or false, or else text."""
    kwargs: dict[str, Any] = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not (equals and key.isidentifier()):
            raise InputError(f"--env-kwargs takes KEY=VALUE, and got {pair!r}.")
        try:
            kwargs[key] = ast.literal_eval(text.capitalize() if text.lower() in ("true", "false") else text)
        except (ValueError, SyntaxError):
            kwargs[key] = text
    return kwargs


Switch = tyro.conf.FlagCreatePairsOff[bool]


@dataclass(frozen=True, kw_only=True)
class TaskOptions:
    env: str | None = None
    """The task: a Gymnasium id, module:Task-v0, or a factory as module:function."""
    env_kwargs: Annotated[tuple[str, ...], tyro.conf.arg(metavar="KEY=VALUE ...")] = ()
    """Keyword arguments for the task."""

    @property
    def kwargs(self) -> dict[str, Any]:
        return parse_env_kwargs(self.env_kwargs)


@dataclass(frozen=True, kw_only=True)
class TrustOption:
    trust: Switch = False
    """Import whatever code a stored run's settings name."""


@dataclass(frozen=True, kw_only=True)
class MachineOptions:
    device: str = Machine.device
    """Where the networks are trained: cpu, gpu, or one of several, such as gpu:1."""
    workers: int | None = None
    """Processes that step the task. By default one for each core if a step is slow, and else just one."""

    @property
    def machine(self) -> Machine:
        return Machine(self.device, self.workers)


@dataclass(frozen=True, kw_only=True)
class RunOptions(MachineOptions, TaskOptions):
    """The flags of a command that starts a run."""

    out: str
    """The folder to keep the run in."""
    steps: int | None = None
    """Most environment steps, those spent on choosing a policy included."""
    seconds: float | None = None
    """Most wall time of the whole process."""
    seed: int = 0
    """One seed gives one result."""
    overwrite: Switch = False
    """Replace a run that is already in --out."""
    tensorboard: Switch = False
    """Also log the metrics for TensorBoard, in the run's folder."""
