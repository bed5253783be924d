"""A run's resolved settings as JSON, and back."""

import ast
import contextlib
import dataclasses
import hashlib
import importlib.metadata
import importlib.util
import json
import os
import platform
import sys
import sysconfig
from pathlib import Path
from typing import Any

import numpy as np

from psistar.app.runs.folder import FORMAT, RunFolder
from psistar.deep.training.spec import PARTS, name_of
from psistar.deep.envs.task import EnvLike, Task
from psistar.deep.training.training import Training
from psistar.deep.core.usercode import Code, names_code, search_working_directory
from psistar.demos import Demos
from psistar.errors import InputError

LIBRARIES = ("psistar", "jax", "jaxlib", "equinox", "optax", "gymnasium", "mujoco", "numpy")
LITERAL = "python_literal"
OBJECT = "python_object"
"""The key that stands for a value which only the program that started the run can supply."""


def describe(training: Training, source: Path | None, reward: Any) -> dict[str, Any]:
    problem, recipe, task = training.problem, training.recipe, training.problem.task
    settings = {
        "format": FORMAT,
        "env": task and (task.id or {OBJECT: "an environment"}),
        "env_kwargs": {key: _as_json(value) for key, value in task.kwargs.items()} if task else {},
        "seed": recipe.seed,
        "wander_steps": problem.steps,
        **{role: _describe_part(getattr(recipe, role)) for role in ("method", "learner", "cloning")},
        "budget": vars(training.budget),
        "reward": str(Path(reward).resolve()) if isinstance(reward, str | os.PathLike) else reward,
        "demos": problem.demos and _describe_demos(problem.demos, source),
        "versions": {"python": platform.python_version()}
        | {name: importlib.metadata.version(name) for name in LIBRARIES},
    }
    return json.loads(json.dumps(settings, default=_plain))


def _describe_part(part: Any) -> dict[str, Any] | None:
    if part is None:
        return None
    fields = dataclasses.fields(part) if dataclasses.is_dataclass(part) else ()
    return {"name": name_of(part), "settings": {field.name: getattr(part, field.name) for field in fields}}


def _describe_demos(demos: Demos, source: Path | None) -> dict[str, Any]:
    episodes = demos.episodes
    return {
        "sha256": demos.digest(),
        "file": source and str(source.resolve()),
        "file_sha256": source and file_hash(source),
        "rows": len(demos),
        "episodes": len(episodes) if episodes else None,
        "state_only": demos.actions is None,
        "recorded_return": episodes.returns.mean() if episodes and episodes.returns is not None else None,
        "notes": demos.notes,
    }


def _as_json(value: Any) -> Any:
    """The value if JSON keeps it as it is. Tuples and the like become the text of their literal."""
    value = value.item() if isinstance(value, np.generic) else value
    with contextlib.suppress(TypeError, ValueError, SyntaxError):
        if repr(json.loads(json.dumps(value))) == repr(value):
            return value
    with contextlib.suppress(ValueError, SyntaxError):
        ast.literal_eval(repr(value))
        return {LITERAL: repr(value)}
    return _plain(value)


def _from_json(value: Any) -> Any:
    return ast.literal_eval(value[LITERAL]) if isinstance(value, dict) and LITERAL in value else value


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return {OBJECT: getattr(value, "__qualname__", type(value).__qualname__)}


def file_hash(path: Path) -> str:
    """Of a file, or of all the files in a folder."""
    digest = hashlib.sha256()
    for file in sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]:
        with file.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()


class Stored:
    """Settings read from a run. Code that they name is used only if it is the user's own, or trusted."""

    def __init__(self, folder: RunFolder, trust: bool = False) -> None:
        self.folder, self.values, self.trust = folder, folder.read_settings(), trust

    def part(self, role: str, **given: Any) -> Any:
        """The method, learner or cloning settings, with any `given` values in place of the stored ones."""
        stored = self.values[role]
        if stored is None:
            return None
        given = {name: value for name, value in given.items() if value is not None}
        kind, values = PARTS.get(stored["name"]), stored["settings"] | given
        if kind is None or _holds_object(values):
            raise InputError(
                f"this run's {role} holds Python objects. Pass it again: psistar.resume(run, {role}=...)."
            )
        for field in dataclasses.fields(kind):
            if field.type == Code and field.name not in given:
                self.vouch(values.get(field.name))
        try:
            return kind(**values)
        except TypeError as error:
            raise InputError(
                f"{self.folder.settings} does not fit this psistar ({error}). Upgrade it."
            ) from error

    def task(self, env: EnvLike | None = None, kwargs: dict[str, Any] | None = None) -> Task:
        """The run's task, or `env` in its place."""
        stored = self.values["env"]
        if isinstance(stored, str) and env not in (None, stored):
            return Task(env, kwargs)
        merged = {key: _from_json(value) for key, value in self.values["env_kwargs"].items()} | (kwargs or {})
        if env is not None and not _holds_object(merged):
            return Task(env, merged)
        if _holds_object(merged):
            raise InputError(
                f"{self.folder.path} gave its task Python objects. Pass them again as env_kwargs=."
            )
        if not isinstance(stored, str):
            cause = "was trained without a task" if stored is None else "got its task as a Python object"
            raise InputError(f"{self.folder.path} {cause}. Name the task with --env (env= in Python).")
        self.vouch(stored)
        return Task(stored, merged)

    def vouch(self, name: Any) -> None:
        """A run may come from anyone, so it may not call a library's function, or code shipped in it."""
        if self.trust or not names_code(name):
            return
        module, _, member = name.partition(":")
        top = module.partition(".")[0]
        search_working_directory()
        spec = importlib.util.find_spec(top) if top.isidentifier() and top != "__main__" else None
        places = (
            [Path(place).resolve() for place in (spec.submodule_search_locations or [spec.origin or ""])]
            if spec
            else []
        )
        foreign = [self.folder.path.resolve()]
        if member.isidentifier():  # a function, which would be called; a task's id is only looked up
            foreign += [Path(sysconfig.get_path(kind)).resolve() for kind in ("purelib", "platlib")]
        inside = any(place.is_relative_to(folder) for place in places for folder in foreign)
        if inside or top in sys.stdlib_module_names or "__main__" in module:
            raise InputError(
                f"{self.folder.settings} names the code {name!r}. If you trust it, pass --trust."
            )


def _holds_object(value: Any) -> bool:
    if isinstance(value, dict):
        return OBJECT in value or _holds_object(list(value.values()))
    return isinstance(value, list) and any(map(_holds_object, value))
