"""Putting the page together. The template escapes every value, so users' text stays text."""

import importlib.metadata
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import jinja2
import matplotlib.style

from psistar.app.report import curves, formatting
from psistar.app.report.animation import Film
from psistar.app.report.errors import error_charts
from psistar.app.report.health import readings
from psistar.app.report.occupancy import occupancy
from psistar.app.report.plots import EXPERT, LEARNER, STYLE, Picture, data_url, group_colour
from psistar.app.report.reward import reward_view
from psistar.app.report.runs import Group, Record, fingerprint
from psistar.deep.evaluation.distance import CLOSE

SECTIONS = {
    "run": "Run",
    "demos": "Demonstrations",
    "source": "Reading",
    "method": "Method",
    "learner": "Learner",
    "cloning": "Cloning",
    "selection": "Selection",
    "stopping": "Stopping",
    "endings": "The task's ends",
    "versions": "Versions",
}
NOT_SHOWN = ("format", "demos.notes", "demos.state_only", "learns_reward", "goal")
ABSENT = "–"
CHARTS = {"progress": curves.PROGRESS, "health": curves.HEALTH, "internals": curves.INTERNALS}
MATCHES = {"close": ("good", "Close match"), "rough": ("fair", "Rough match"), "poor": ("bad", "Poor match")}


class Setting(NamedTuple):
    name: str
    values: list[str]
    """One for each group, or just one if all agree."""


def render(
    groups: list[Group],
    portrayed: list[Group],
    films: Mapping[Group, Future[Film]],
    ranking: tuple[list[list[str]], str] | None,
) -> str:
    runs = [run for group in groups for run in group.runs]
    tasks = {run.task: [group for group in groups if group.runs[0].task == run.task] for run in runs}
    # Whatever the user's own matplotlib settings are, they neither apply nor change.
    with matplotlib.style.context(["default", STYLE]):
        charts = {
            name: {task: curves.charts(members, metrics) for task, members in tasks.items()}
            for name, metrics in CHARTS.items()
        }
        occupancies = {group: occupancy(group.typical) for group in portrayed}
        rewards = {group: view for group in portrayed if (view := reward_view(group.typical))}
        offline = {group: group.typical.outcome.held_out for group in portrayed}
        errors = {group: error_charts(held_out) for group, held_out in offline.items() if held_out}
    goals = {group: goal for group in groups if (goal := group.typical.goal)}
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("psistar.app.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": formatting.number, "counted": formatting.counted, "badge": badge}
    return templates.get_template("page.html").render(
        runs=runs,
        ranking=ranking,
        groups=groups,
        tasks=tasks,
        summary=summary(runs),
        charts=charts,
        occupancies=occupancies,
        films={group: _animation(film.result()) for group, film in films.items()},
        last_evaluation=_last_evaluation(runs[0]) if len(runs) == 1 else {},
        readings={group: readings(group.runs) for group in groups},
        settings=settings_tables(groups),
        notes=_notes(runs),
        close=CLOSE,
        errors=errors,
        goals=goals,
        rewards=rewards,
        colour=group_colour,
        expert_colour=EXPERT,
        learner_colour=LEARNER,
        fingerprint=fingerprint(runs),
        version=importlib.metadata.version("psistar"),
    )


def badge(run: Record) -> tuple[str, str]:
    """A tone, and the verdict in a word or two."""
    if run.outcome.disputed:
        return "fair", "Disputed"
    if run.outcome.match:
        return MATCHES[run.outcome.match]
    return "plain", "Unchecked" if run.imitates or run.outcome.policy_steps is None else "Trained on a reward"


def summary(runs: Sequence[Record]) -> str:
    if len(runs) == 1:
        return runs[0].outcome.verdict if runs[0].rows else "The run has not reached its first evaluation."
    counts = Counter(badge(run)[1].lower() for run in sorted(runs, key=Record.badness))
    kinds = (
        f"{count} {kind}{'es' * (count > 1 and kind.endswith('match'))}" for kind, count in counts.items()
    )
    return f"Of {len(runs)} runs: {', '.join(kinds)}."


def settings_tables(groups: Sequence[Group]) -> dict[str, list[Setting]]:
    """Every setting by section. Those on which the groups disagree come first, in a section with no name."""
    flat = [[formatting.flatten(run.settings) for run in group.runs] for group in groups]
    tables: dict[str, list[Setting]] = {title: [] for title in ("", *SECTIONS.values())}
    for key in dict.fromkeys(key for group in flat for run in group for key in run):
        section, _, name = key.partition(".")
        unset = section == "source" and not any(run.get(key) for group in flat for run in group)
        if {key, section} & set(NOT_SHOWN) or unset or (section in SECTIONS and not name):
            continue
        values = [", ".join(dict.fromkeys(_value(run, key) for run in group)) for group in flat]
        # A setting that another method lacks is no difference worth a row: the methods' names say it.
        held = set(values) - ({ABSENT} if section in SECTIONS and name != "name" else set())
        if len(held) > 1:
            tables[""].append(Setting(key, values))
        else:
            title, name = (SECTIONS[section], name) if section in SECTIONS else (SECTIONS["run"], key)
            tables[title].append(Setting(name, [*held]))
    tables[""].sort(key=lambda row: row.name.partition(".")[0])
    return {title: rows for title, rows in tables.items() if rows}


def _value(settings: dict[str, Any], key: str) -> str:
    if key not in settings:
        return ABSENT
    return formatting.setting(settings[key])[: 12 if key.endswith("sha256") else None]


def _last_evaluation(run: Record) -> dict[str, str]:
    row = run.rows[-1] if run.rows else {}
    return {
        name.replace("_", " ").capitalize(): f"{row[name]:,.4g}"
        for name in ("episodes", "episode_length", "cloning_loss", "validation_loss")
        if row.get(name) is not None
    }


def _notes(runs: Sequence[Record]) -> list[str]:
    notes = (note for run in runs if run.imitates for note in run.settings["demos"]["notes"])
    return list(dict.fromkeys(map(formatting.without_folders, notes)))


def _animation(film: Film) -> Picture:
    source = data_url("image/webp", film.frames) if film.frames else ""
    return Picture("The policy", source, formatting.without_folders(film.caption))
