"""What the commands share: parsing, and the flags that name a task."""

import ast
from collections.abc import Callable
from contextlib import closing
from typing import Annotated, Any

import tyro

from psistar.deep.envs.task import Task
from psistar.errors import InputError

Switch = tyro.conf.FlagCreatePairsOff[bool]
Trust = Annotated[Switch, tyro.conf.arg(help="Import whatever code a stored run's settings name.")]
Env = Annotated[
    str | None,
    tyro.conf.arg(help="The task: a Gymnasium id, module:Task-v0, or a factory as module:function."),
]
EnvKwargs = Annotated[
    tuple[str, ...], tyro.conf.arg(metavar="KEY=VALUE ...", help="Keyword arguments for the task.")
]
Paths = Annotated[tuple[str, ...], tyro.conf.arg(metavar="DEMOS")]
BARE = tyro.conf.arg(name="")
"""Marks a group of options whose flags have no prefix."""


def command(function: Callable[..., None]) -> Callable[[list[str]], None]:
    """Makes `main` take a command line: its arguments are the flags, and its docstring is the help."""
    name = function.__module__.rpartition(".")[2]
    return lambda argv: tyro.cli(function, args=argv, prog=f"psistar {name}")


def parse_env_kwargs(pairs: tuple[str, ...]) -> dict[str, Any]:
    """KEY=VALUE words as keyword arguments. A value is a Python literal, true or false, or else text."""
    kwargs: dict[str, Any] = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not (equals and key.isidentifier()):
            raise InputError(f"--env-kwargs takes KEY=VALUE, and got {pair!r}.")
        try:
            kwargs[key] = ast.literal_eval(text.capitalize() if text.lower() in ("true", "false") else text)
        except ValueError, SyntaxError:
            kwargs[key] = text
    return kwargs


def one_or_several(paths: tuple[str, ...]) -> str | tuple[str, ...]:
    if not paths:
        raise InputError("name the demonstrations: a file, several, a folder or a pattern.")
    return paths if len(paths) > 1 else paths[0]


def open_task(env: str, pairs: tuple[str, ...]) -> closing[Task]:
    return closing(Task(env, parse_env_kwargs(pairs)))
