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

from psistar.app.cli.sources import Source
from psistar.app.cli.train import Train, read_arguments
from psistar.app.runs.settings import file_hash
from psistar.deep.evaluation.stopping import Budget
from psistar.deep.training.spec import LEARNERS, METHODS, PARTS
from psistar.errors import InputError

MOST_RUNS = 10_000
MOST_BYTES = 1_000_000
FILES = ("demos", "actions_file", "expert", "dagger.expert")
MACHINE = ("device", "workers", "tensorboard")
"""These say how a run is carried out, and are no part of which run it is."""

Settings = dict[str, Any]
"""One value for each key, with a table's keys written as `table.key`."""

KEYS = {
    field.name: field.type
    for options in (Train, Source)
    for field in dataclasses.fields(options)
    if field.name not in ("out", "overwrite", "source", "env_kwargs")
} | {f"{name}.{field.name}": field.type for name, part in PARTS.items() for field in dataclasses.fields(part)}
DEFAULTS = {field.name: field.default for field in dataclasses.fields(Source)}


class Cell(NamedTuple):
    """One run of the grid."""

    settings: Settings
    seed: int
    name: str
    """The same for the same settings, whatever else the grid holds."""
    arguments: list[str]
    """For `psistar train`, without --out."""


def read_grid(path: Path) -> dict[str, Any]:
    if not path.is_file() or path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is not a file of under 1 MB. Give a TOML file of `train`'s arguments.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from error


def cells(grid: Mapping[str, Any], home: Path) -> list[Cell]:
    """Every combination, checked as `train` would check its flags. Files are looked for in `home` first."""
    common = _flatten(grid)
    cases = common.pop("case", [{}])
    if not all(isinstance(case, Mapping) for case in cases):
        raise InputError("`case` holds tables. Begin each with the line [[case]].")
    grids = [common | _flatten(case) for case in cases]
    for each in grids:
        _require_sense(each)
    if (count := sum(math.prod(map(len, each.values())) for each in grids)) > MOST_RUNS:
        raise InputError(f"the grid has {count:,} runs, and the limit is {MOST_RUNS:,}. Split it.")
    chosen = [
        _applicable(dict(zip(each, values, strict=True)))
        for each in grids
        for values in itertools.product(*each.values())
    ]
    if idle := sorted({key for each in grids for key in each} - {key for each in chosen for key in each}):
        raise InputError(f"`{idle[0]}` applies to no run of the grid. Check `method` and `learner`.")
    found = list({cell.name: cell for cell in (_cell(settings, home) for settings in chosen)}.values())
    for cell in {json.dumps(cell.settings, default=str): cell for cell in found}.values():
        _require_accepted(cell)
    return found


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
        if not values:
            raise InputError(f"`{key}` is an empty list. Give it a value, or leave it out.")
        if key in MACHINE and len(values) > 1:
            raise InputError(f"`{key}` changes no result, so it cannot be swept over. Give it one value.")
        several = "tuple" in str(KEYS.get(key))
        if several and len(values) > 1 and not any(isinstance(value, list | tuple) for value in values):
            raise InputError(
                f"`{key}` takes several values in one run, so its list is ambiguous. "
                f"Write {[values]} for one run, or {[[value] for value in values]} to sweep over them."
            )
    if "demos" not in grid:
        raise InputError('the sweep names no demonstrations. Add: demos = "FILE"')
    if not all(type(seed) is int and seed >= 0 for seed in grid.get("seed", ())):
        raise InputError("`seed` takes whole numbers from 0 up, such as [0, 1, 2].")


def _applicable(settings: Settings) -> Settings:
    """Without the keys that belong to another method or learner than this run's."""
    settings |= {
        key: str(settings[key]).lower() for key in ("method", "learner", "preset") if key in settings
    }
    method, paper = settings.get("method", "gail"), "preset" in settings
    learner = None if method in ("bc", "dagger") else settings.get("learner", "trpo" if paper else "sac")
    foreign = {*METHODS, *LEARNERS} - {method, learner}
    foreign |= {
        key
        for key, unused in {
            "learner": learner is None,
            "no_cloning": method == "bc",
            "cloning": method == "bc" or paper or settings.get("no_cloning"),
            "expert": method != "dagger",
        }.items()
        if unused
    }
    return {key: value for key, value in settings.items() if key.partition(".")[0] not in foreign}


def _cell(settings: Settings, home: Path) -> Cell:
    seed = settings.pop("seed", 0)
    places = {key: home / Path(str(settings[key])).expanduser() for key in FILES if key in settings}
    found = {key: place for key, place in places.items() if place.exists()}
    # A default that is spelled out, as when a list grows around it, is still the same run.
    usual = DEFAULTS | {"method": "gail", "learner": "trpo" if "preset" in settings else "sac"}
    identity = {
        key: value for key, value in settings.items() if key not in MACHINE and value != usual.get(key)
    }
    if "actions_file" in found:  # a run remembers the contents of its main file only
        identity["actions_file"] = file_hash(found["actions_file"])
    digest = hashlib.sha256(json.dumps(sorted(_flags(identity))).encode()).hexdigest()[:8]
    task = str(settings.get("env", Path(str(settings["demos"])).stem)).rpartition(":")[2]
    title = re.sub(r"[^A-Za-z0-9]+", "-", f"{task[:40]} {settings.get('method', 'gail')}").strip("-")
    arguments = [word for flag in _flags(settings | found) for word in flag]
    return Cell(settings, seed, f"{title}-{digest}-seed{seed}", [*arguments, "--seed", str(seed)])


def _flags(settings: Settings) -> Iterator[list[str]]:
    yield [str(Path(str(settings["demos"])).expanduser())]
    own = {key.partition(".")[2]: value for key, value in settings.items() if key.startswith("env_kwargs.")}
    if own:
        yield ["--env-kwargs", *(f"{key}={value!r}" for key, value in sorted(own.items()))]
    for key, value in settings.items():
        if key == "demos" or key not in KEYS:
            continue
        flag = key.replace("_", "-")
        if not isinstance(value, bool) or KEYS[key] == bool | None:
            yield [f"--{flag}", *map(_word, value if isinstance(value, list | tuple) else [value])]
        elif value or "." in key:
            yield [f"--{flag if value else flag.replace('.', '.no-')}"]
        elif "bool" not in str(KEYS[key]):
            raise InputError(f"`{key}` is not a switch, and cannot be false. Leave it out.")


def _word(value: Any) -> str:
    """So that 1e5 is a count."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _require_accepted(cell: Cell) -> None:
    try:
        options, *_ = read_arguments([*cell.arguments, "--out", cell.name])
        Budget(options.steps, options.seconds)
    except SystemExit:
        raise InputError(f"`train` refuses the arguments of {cell.name}, as it says above.") from None
