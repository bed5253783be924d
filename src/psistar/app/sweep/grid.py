"""A sweep file, as the list of runs that it asks for."""

import dataclasses
import difflib
import hashlib
import itertools
import json
import math
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from psistar.app.runs.settings import file_hash, storable
from psistar.deep.core.machine import Machine
from psistar.deep.data.source import Source
from psistar.deep.training.presets import PARTS
from psistar.deep.training.spec import RunSpec, default_learner, default_method
from psistar.demos.sources import matches
from psistar.errors import InputError
from psistar.files import read_text

MAX_RUNS = 10_000
MAX_BYTES = 1_000_000
FILES = ("demos", "actions_file", "expert", "dagger.expert")
MACHINE = ("device", "workers", "tensorboard")
"""These say how a run is carried out, and are no part of which run it is."""

Settings = dict[str, Any]
"""One value for each key, with a table's keys written as `table.key`."""

NOT_SWEPT = (
    "cloning",
    "selection",
    "stopping",
    "env_kwargs",
    "reward",
    "random_steps",
    "source",
    "overrides",
)
KEYS = (
    {
        each.name: each.type
        for kind in (RunSpec, Source, Machine)
        for each in dataclasses.fields(kind)
        if each.name not in NOT_SWEPT
    }
    | {"no_cloning": bool, "stop_early": bool, "tensorboard": bool, "expert": str, "select_by": str}
    | {f"{name}.{each.name}": each.type for name, part in PARTS.items() for each in dataclasses.fields(part)}
)
DEFAULTS = {field.name: field.default for field in dataclasses.fields(Source)}


class Cell(NamedTuple):
    """One run of the grid."""

    settings: Settings
    name: str
    """The same for the same settings, whatever else the grid holds."""
    spec: RunSpec
    machine: Machine


def read_grid(path: Path) -> dict[str, Any]:
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is not a file of under 1 MB. Give a TOML file of `train`'s arguments.")
    try:
        return tomllib.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not TOML: {error}.") from error


def cells(grid: Mapping[str, Any], home: Path) -> list[Cell]:
    """Every combination, checked before any runs. Files are looked for in `home` first."""
    common = _flatten(grid)
    cases = common.pop("case", [{}])
    if not all(isinstance(case, Mapping) for case in cases):
        raise InputError("`case` holds tables. Begin each with the line [[case]].")
    grids = [common | _flatten(case) for case in cases]
    for each in grids:
        _require_sense(each)
    if (count := sum(math.prod(map(len, each.values())) for each in grids)) > MAX_RUNS:
        raise InputError(f"the grid has {count:,} runs, and the limit is {MAX_RUNS:,}. Split it.")
    names_methods = any("method" in each for each in grids)
    chosen = [
        _applicable(dict(zip(each, values, strict=True)), names_methods)
        for each in grids
        for values in itertools.product(*each.values())
    ]
    if idle := sorted({key for each in grids for key in each} - {key for each in chosen for key in each}):
        raise InputError(f"`{idle[0]}` applies to no run of the grid. Check `method` and `learner`.")
    return list({cell.name: cell for cell in (_cell(settings, home) for settings in chosen)}.values())


def _flatten(table: Mapping[str, Any], prefix: str = "") -> dict[str, list[Any]]:
    """Each key's values to sweep over."""
    flat: dict[str, list[Any]] = {}
    for key, value in table.items():
        own = prefix.startswith("env_kwargs.") or key.startswith("env_kwargs.")
        name = prefix + (key if own else key.lower().removeprefix("--").replace("-", "_"))
        more = (
            _flatten(value, f"{name}.")
            if isinstance(value, Mapping) and not own
            else {name: list(value) if isinstance(value, list | range) else [value]}
        )
        if twice := more.keys() & flat.keys():
            raise InputError(f"`{min(twice)}` is given twice. Keep one, with a list to sweep over it.")
        flat |= more
    return flat


def _require_sense(grid: dict[str, list[Any]]) -> None:
    for key, values in grid.items():
        if key not in KEYS and not key.startswith("env_kwargs."):
            near = difflib.get_close_matches(key, KEYS, 1)
            advice = f"Did you mean `{near[0]}`?" if near else "`psistar train --help` lists them."
            raise InputError(f"`{key}` is not an argument of `train` that a sweep can set. {advice}")
        if KEYS.get(key) is bool and not all(isinstance(value, bool) for value in values):
            raise InputError(f"`{key}` is a switch. Write true or false, without quotes.")
        if not values:
            raise InputError(f"`{key}` is an empty list. Give it a value, or leave it out.")
        if key in MACHINE and len(values) > 1:
            raise InputError(f"`{key}` changes no result, so it cannot be swept over. Give it one value.")
        if not all(storable(value) or (key in FILES and isinstance(value, Path)) for value in values):
            raise InputError(f"`{key}` must be plain data. Quote a date, and name code as module:function.")
        several = "tuple" in str(KEYS.get(key))
        if several and len(values) > 1 and not any(isinstance(value, list | tuple) for value in values):
            raise InputError(
                f"`{key}` takes several values in one run, so its list is ambiguous. "
                f"Write {[values]} for one run, or {[[value] for value in values]} to sweep over them."
            )
    if "demos" not in grid:
        raise InputError('the sweep names no demonstrations. Add: demos = "FILE"')


def _applicable(settings: Settings, names_methods: bool) -> Settings:
    """Without the keys that belong to another method or learner than this run's."""
    settings |= {
        key: str(settings[key]).lower() for key in ("method", "learner", "preset") if key in settings
    }
    method = settings.get("method") or default_method(() if names_methods else settings)
    usual = RunSpec(method=method, preset=settings.get("preset")).chosen()
    unused = {"learner": not usual.learner, "no_cloning": not usual.whole_method().needs.task}
    settings = {key: value for key, value in settings.items() if not unused.get(key)}
    deciding: Settings = {
        key: settings[key] for key in ("learner", "no_cloning", "preset") if key in settings
    }
    foreign = PARTS.keys() - RunSpec(method=method).updated(deciding).chosen().parts.keys()
    owner = {key: "dagger" if key == "expert" else key.partition(".")[0] for key in settings}
    return {key: value for key, value in settings.items() if owner[key] not in foreign}


def _cell(settings: Settings, home: Path) -> Cell:
    places = {key: home / Path(str(settings[key])).expanduser() for key in FILES if key in settings}
    found = {key: str(place) for key, place in places.items() if matches(place)[0].exists()}
    options = {key: _typed(key, value) for key, value in (settings | found).items()}
    machine = Machine(**{key: options.pop(key) for key in ("device", "workers") if key in options})
    options.pop("tensorboard", None)
    spec = RunSpec().updated(options | {"stop_early": options.get("stop_early") or None})
    spec.chosen()  # which refuses a part's setting that is out of range
    settings.pop("seed", None)
    # A default that is spelled out, as when a list grows around it, is still the same run.
    usual = DEFAULTS | {"method": default_method(), "learner": default_learner(spec.preset)}
    identity = {
        key: value for key, value in settings.items() if key not in MACHINE and value != usual.get(key)
    }
    if "actions_file" in found:  # a run remembers the contents of its main file only
        identity["actions_file"] = file_hash(Path(found["actions_file"]))
    digest = hashlib.sha256(json.dumps(sorted(_flags(identity))).encode()).hexdigest()[:8]
    task = str(settings.get("env", Path(str(settings["demos"])).stem)).rpartition(":")[2]
    title = re.sub(r"[^A-Za-z0-9]+", "-", f"{task[:40]} {spec.method or default_method(settings)}").strip("-")
    return Cell(settings, f"{title}-{digest}-seed{spec.seed}", spec, machine)


def _typed(key: str, value: Any) -> Any:
    """TOML has no null, and people quote numbers."""
    if key not in KEYS or not isinstance(value, str):
        return value
    if value == "None":
        return None
    try:
        return float(value) if re.search(r"\b(int|float)\b", str(KEYS[key])) else value
    except ValueError:
        raise InputError(f"{key} must be a number, and is {value!r}.") from None


def _flags(settings: Settings) -> Iterator[list[str]]:
    """A run is named after its flags, since those are spelled alike in every release."""
    yield [str(Path(str(settings["demos"])).expanduser())]
    own = {key.partition(".")[2]: value for key, value in settings.items() if key.startswith("env_kwargs.")}
    if own:
        yield ["--env-kwargs", *(f"{key}={value!r}" for key, value in sorted(own.items()))]
    for key in settings.keys() & KEYS.keys() - {"demos"}:
        flag, value = key.replace("_", "-"), settings[key]
        if KEYS[key] is not bool:
            yield [f"--{flag}", *map(_word, value if isinstance(value, list | tuple) else [value])]
        elif value or "." in key:
            yield [f"--{flag if value else flag.replace('.', '.no-')}"]


def _word(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
