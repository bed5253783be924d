"""A run's resolved spec as `settings.json`, and back."""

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
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from psistar.app.runs.folder import FORMAT, RunFolder
from psistar.deep.core.settings import Settings
from psistar.deep.core.usercode import Code, names_code, search_working_directory
from psistar.deep.data.source import Source
from psistar.deep.envs.task import EnvLike, Task
from psistar.deep.envs.watching import Endings
from psistar.deep.training.presets import PARTS, name_of
from psistar.deep.training.spec import ROLES, RunSpec
from psistar.deep.training.training import Training
from psistar.demos import Demos
from psistar.errors import InputError

LIBRARIES = ("psistar", "jax", "jaxlib", "equinox", "optax", "gymnasium", "mujoco", "numpy")
PLAIN = ("seed", "preset", "state_only", "keep_failed", "random_steps", "add_reward", "add_success")
LITERAL = "python_literal"
OBJECT = "python_object"
"""The key that stands for a value which only the program that started the run can supply."""


def describe(training: Training) -> dict[str, Any]:
    spec, problem, demos = training.spec, training.problem, training.problem.demos
    settings = {
        "format": FORMAT,
        "env": spec.env if isinstance(spec.env, str | None) else {OBJECT: "an environment"},
        "env_kwargs": {key: _as_json(value) for key, value in spec.env_kwargs.items()},
        **{name: getattr(spec, name) for name in PLAIN},
        **{role: _describe_part(getattr(spec, role)) for role in ROLES},
        "budget": budget_of(spec),
        "source": vars(spec.source),
        "reward": Path(spec.reward) if isinstance(spec.reward, str) else spec.reward,
        "learns_reward": training.reward is not None,
        "demos": demos and _describe_demos(demos, spec.demos),
        "endings": problem.endings and problem.endings._asdict(),
        "goal": problem.goal and dataclasses.asdict(problem.goal),
        "versions": {"python": platform.python_version()}
        | {name: importlib.metadata.version(name) for name in LIBRARIES},
    }
    return json.loads(json.dumps(settings, default=_plain))


def budget_of(spec: RunSpec) -> dict[str, Any]:
    return {"steps": spec.steps, "seconds": spec.seconds, "stop_early": spec.stop_early}


def _describe_part(part: Any) -> dict[str, Any] | None:
    fields = dataclasses.fields(part) if dataclasses.is_dataclass(part) else ()
    settings = {field.name: getattr(part, field.name) for field in fields}
    return {"name": name_of(part), "settings": settings} if part else None


def _describe_demos(demos: Demos, given: Any) -> dict[str, Any]:
    source = Path(given).expanduser() if isinstance(given, str | os.PathLike) else None
    source = source if source and source.exists() else None
    episodes = demos.episodes
    return {
        "sha256": demos.digest(),
        "file": source,
        "file_sha256": source and file_hash(source),
        "rows": len(demos),
        "episodes": len(episodes) if episodes else None,
        "state_only": demos.actions is None,
        "recorded_return": demos.recorded_return,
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
    return _as_object(value)


def storable(value: Any) -> bool:
    return not _holds_object(_as_json(value))


def _from_json(value: Any) -> Any:
    return ast.literal_eval(value[LITERAL]) if isinstance(value, dict) and LITERAL in value else value


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, os.PathLike):
        return str(Path(value).expanduser().resolve())
    return _as_object(value)


def _as_object(value: Any) -> dict[str, str]:
    return {OBJECT: getattr(value, "__qualname__", type(value).__qualname__)}


def unchanged(path: Path, digest: str) -> bool:
    """Runs of formats 1 and 2 hashed the videos too."""
    return digest == file_hash(path) or (path.is_dir() and digest == file_hash(path, ()))


def file_hash(path: Path, unread: tuple[str, ...] = (".mp4", ".png", ".jpg")) -> str:
    """Of a file, or of the files in a folder."""
    digest = hashlib.sha256()
    files = (file for file in path.rglob("*") if file.suffix not in unread and file.is_file())
    for file in sorted(files) if path.is_dir() else [path]:
        with file.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()


class Stored:
    """Settings read from a run. Code that they name is used only if it is the user's own, or trusted."""

    def __init__(self, folder: RunFolder, trust: bool = False) -> None:
        self.folder, self.values, self.trust = folder, folder.read_settings(), trust

    @property
    def endings(self) -> Endings | None:
        return self.values["endings"] and Endings(**self.values["endings"])

    def spec(self, given: RunSpec) -> RunSpec:
        """The run's own, with the budget and the Python objects of `given`."""
        values, budget = self.values, self.values["budget"]
        if _holds_object(values["reward"]):
            raise InputError("this run got its reward as a Python object, so it cannot be resumed.")
        if not given.open_ended:  # a run that stopped early only for want of a budget now has one
            asked = budget["stop_early"] and any((budget["steps"], budget["seconds"]))
            budget = budget_of(given) | {"stop_early": asked}
        env, kwargs = self.task_arguments(given.env, given.env_kwargs) if values["env"] else (None, {})
        return RunSpec(
            env=env,
            env_kwargs=kwargs,
            reward=values["reward"],
            source=Source(**values["source"]),
            **{name: values[name] for name in PLAIN},
            **{role: self._part(role, getattr(given, role)) for role in ROLES},
            **budget,
        )

    def _part(self, role: str, given: Any) -> Any:
        if (stored := self.values[role]) is None:
            return None
        kind, values = PARTS.get(stored["name"]), stored["settings"]
        if given is not None:  # its defaults were resolved when the run began
            return given.filled(**values) if isinstance(given, Settings) else given
        if kind is None or _holds_object(values):
            raise InputError(
                f"this run's {role} holds Python objects. Pass it again: psistar.resume(run, {role}=...)."
            )
        for field in dataclasses.fields(kind):
            if field.type == Code:
                self.vouch(values.get(field.name))
        try:
            return kind(**values)
        except TypeError as error:
            raise InputError(
                f"{self.folder.settings} does not fit this psistar ({error}). Upgrade it."
            ) from error

    def task(self, env: EnvLike | None = None, kwargs: Mapping[str, Any] | None = None) -> Task:
        return Task(*self.task_arguments(env, kwargs or {}))

    def task_arguments(
        self, env: EnvLike | None, kwargs: Mapping[str, Any]
    ) -> tuple[EnvLike, dict[str, Any]]:
        """The run's task and its keyword arguments, or `env` in its place."""
        stored = self.values["env"]
        if isinstance(stored, str) and env is not None and env != stored:
            return env, dict(kwargs)
        merged = {key: _from_json(value) for key, value in self.values["env_kwargs"].items()} | dict(kwargs)
        if _holds_object(merged):
            raise InputError(
                f"{self.folder.path} gave its task Python objects. Pass them again as env_kwargs=."
            )
        if env is not None:
            return env, merged
        if not isinstance(stored, str):
            cause = "was trained without a task" if stored is None else "got its task as a Python object"
            raise InputError(f"{self.folder.path} {cause}. Name the task with --env (env= in Python).")
        self.vouch(stored)
        return stored, merged

    def network(self, role: str, given: Code) -> Code:
        """The factory that is given, or else the one that the role's settings name."""
        named = (self.values[role] or self.values["method"])["settings"].get("network")
        if given is None and isinstance(named, str):
            self.vouch(named)
            return named
        return given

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
