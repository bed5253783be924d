"""What the commands share: parsing, and the flags that name a task."""

import argparse
import ast
import dataclasses
import inspect
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

import tyro

from psistar.deep.core.usercode import Code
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
    options: type[Options], command: str, argv: list[str], spec: type | None = None, **parts: Any
) -> tuple[Options, dict[str, Any]]:
    """A command's own options; and the flags of `spec`, and each part with its --PART.SETTING applied."""
    fields: list[Any] = [("spec", bare(spec))] if spec else []
    fields += [("options", bare(options))]
    fields += [(name, type(part), dataclasses.field(default=part)) for name, part in parts.items()]
    everything = dataclasses.make_dataclass("Everything", fields, frozen=True)
    prog, about = f"psistar {command}", inspect.getdoc(options)
    parsed = {**vars(tyro.cli(everything, args=argv, prog=prog, description=about, registry=_registry))}
    return parsed.pop("options"), parsed


def bare(group: Any) -> Any:
    """A group of options whose flags have no prefix."""
    return Annotated[group, tyro.conf.arg(name="")]


def peek(argv: list[str], *flags: str) -> argparse.Namespace:
    """The values of the flags that decide which other flags there are."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in flags:
        parser.add_argument(flag, nargs="?")
    return parser.parse_known_args(argv)[0]


def parse_env_kwargs(pairs: tuple[str, ...]) -> dict[str, Any]:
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


def closed_task(env: str, pairs: tuple[str, ...]) -> Any:
    """For its spaces and its step limit. It loads JAX, which a command that only reads may do without."""
    from psistar.deep.envs.task import Task

    with closing(Task(env, parse_env_kwargs(pairs))) as task:
        return task


Switch = tyro.conf.FlagCreatePairsOff[bool]
EnvKwargs = Annotated[tuple[str, ...], tyro.conf.arg(metavar="KEY=VALUE ...")]


@dataclass(frozen=True, kw_only=True)
class TaskOptions:
    env: str | None = None
    """The task: a Gymnasium id, module:Task-v0, or a factory as module:function."""
    env_kwargs: EnvKwargs = ()
    """Keyword arguments for the task."""

    @property
    def kwargs(self) -> dict[str, Any]:
        return parse_env_kwargs(self.env_kwargs)


@dataclass(frozen=True, kw_only=True)
class TrustOption:
    trust: Switch = False
    """Import whatever code a stored run's settings name."""
