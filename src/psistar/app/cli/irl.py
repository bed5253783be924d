"""`psistar irl`: find the reward behind discrete choices, exactly."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import tyro

from psistar import tabular
from psistar.app.irl import problems, results
from psistar.app.irl.problems import Problem
from psistar.app.irl.tables import Columns
from psistar.demos import Demos
from psistar.errors import InputError

Method = Literal[
    "max-causal-entropy",
    "max-entropy",
    "projection",
    "max-margin",
    "mwal",
    "lpal",
    "finite-lp",
    "basis-lp",
    "trajectory-lp",
    "gail",
    "clone",
]


@dataclass(frozen=True)
class Settings:
    """Settings of single methods. None is needed."""

    tolerance: float | None = None
    """When an iterative method has converged."""
    max_iterations: int | None = None
    """When it gives up."""
    rounds: int | None = None
    """mwal: the number of rounds (500)."""
    penalty: float | None = None
    """finite-lp: the L1 penalty. By default it is just below the one that gives a zero reward."""
    max_reward: float | None = None
    """finite-lp: the bound on the reward (1)."""
    entropy: float | None = None
    """gail: the weight of the causal entropy (0)."""


@dataclass(frozen=True, kw_only=True)
class Irl:
    """Find the reward behind discrete choices, exactly. It prints a summary, and saves tables and a picture.

    On your own tables (CSV, TSV or Parquet; states and actions may be numbers or words):
        psistar irl choices.csv --features features.csv --transitions moves.csv --discount 0.95

        choices.csv     features.csv              moves.csv
        state,action    state,action,wear,cost    state,action,next_state,probability
        new,keep        new,keep,0,0              new,keep,new,0.7
        worn,keep       new,fix,0,1               new,keep,worn,0.3
        worn,fix        worn,keep,1,0             worn,keep,worn,1
        ...             worn,fix,0,1              ,fix,new,1

    On a built-in world:
        psistar irl --world ng-russell --method finite-lp
    """

    choices: Annotated[Path | None, tyro.conf.Positional, tyro.conf.arg(metavar="CHOICES")] = None
    """One row per choice: its state and action and, if known, its episode or next_state."""
    features: Path | None = None
    """The reward is a weighted sum of its columns other than state and action. Without an action column they
    describe the state alone. A pair that has no row is unavailable."""
    transitions: Path | None = None
    """Where each state and action leads. A blank state or action stands for all of them. A column count may
    replace probability, and a column move (so many states along, stopping at the last) may replace
    next_state. If left out, transitions are counted from the choices."""
    discount: float | None = None
    """How much the next step counts against this one, from 0 to 1. Your own tables need it, or a horizon."""
    horizon: int | None = None
    """The number of steps in an episode, if the chooser plans for a fixed end."""
    terminal: Annotated[tuple[str, ...], tyro.conf.arg(metavar="STATE ...")] = ()
    """The states in which an episode ends."""
    method: Annotated[Method, tyro.conf.arg(metavar="NAME")] = "max-causal-entropy"
    """max-causal-entropy is the logit model of dynamic discrete choice, with standard errors. The others are
    max-entropy (Ziebart 2008); projection and max-margin (Abbeel & Ng); mwal and lpal (for features of which
    more is better); finite-lp, basis-lp and trajectory-lp (Ng & Russell); gail; and clone. finite-lp, gail
    and clone need no features."""
    out: Path | None = None
    """The folder for the results. By default, a new one: runs/irl-1, runs/irl-2, ..."""
    overwrite: bool = False
    """Replace the results in --out."""
    world: str | None = None
    """ng-russell, abbeel-ng, mountain-car, bus, or a Gymnasium toy-text id such as FrozenLake-v1. It brings
    its own features and transitions and, if no choices are given, its own expert."""
    size: int | None = None
    """The side of the world's grid, or the bus world's number of states."""
    episodes: int | None = None
    """Learn from this many episodes of the world's expert, in place of its exact policy."""
    seed: int = 0
    """Draws those episodes."""
    columns: Annotated[Columns, tyro.conf.OmitArgPrefixes]
    settings: Annotated[Settings, tyro.conf.OmitArgPrefixes]

    def run(self) -> None:
        solve: Callable[..., tabular.Fit] = getattr(tabular, self.method.replace("-", "_"))
        parameters = inspect.signature(solve).parameters
        given = {name: value for name, value in vars(self.settings).items() if value is not None}
        _refuse(f"to --method {self.method}", **{name: True for name in given if name not in parameters})
        if self.out is not None:
            results.check_destination(
                self.out, self.overwrite, (self.choices, self.features, self.transitions)
            )
        problem = self._on_world(self.world) if self.world else self._on_tables("features" in parameters)
        if self.method == "max-entropy":
            problem = _with_an_end(problem)
        if "features" in parameters:
            given |= {"features": problem.features, "names": problem.names}

        fit = solve(mdp=problem.mdp, expert=problem.expert, **given)
        summary = results.describe(problem, fit)
        print(summary, flush=True)
        out = self.out or results.fresh_folder()
        results.save(out, problem, fit, summary)
        print(f"\nSaved the result and its picture in {out}.")

    def _on_world(self, world: str) -> Problem:
        _refuse("to a --world", features=self.features, transitions=self.transitions, terminal=self.terminal)
        if self.choices is not None:
            _refuse("when choices are given", episodes=self.episodes)
        problem = problems.from_world(world, self.size, self.discount, self.horizon)
        if self.choices is not None:
            return problems.with_choices(problem, self.choices, self.columns)
        if self.episodes is None and self.method != "max-entropy":
            return problem
        assert not isinstance(problem.expert, Demos)
        episodes = 100 if self.episodes is None else self.episodes
        return replace(problem, expert=tabular.sample(problem.mdp, problem.expert, episodes, seed=self.seed))

    def _on_tables(self, needs_features: bool) -> Problem:
        if self.choices is None:
            raise InputError("Give a table of choices, or a --world. See `psistar irl --help`.")
        _refuse("without a --world", size=self.size, episodes=self.episodes)
        if needs_features and self.features is None:
            raise InputError(
                f"{self.method} needs --features: a table with a column state, and one per feature."
            )
        if self.discount is None and self.horizon is None:
            raise InputError(
                "Give --discount (such as 0.95) or --horizon: the reward behind the choices depends on "
                "how far ahead the chooser looks."
            )
        discount = 1 if self.discount is None else self.discount
        tables = self.choices, self.features, self.transitions
        return problems.from_tables(*tables, self.columns, discount, self.horizon, self.terminal)


def _refuse(where: str, **options: object) -> None:
    for name, value in options.items():
        if value not in (None, ()):
            raise InputError(f"--{name.replace('_', '-')} does not apply {where}.")


def _with_an_end(problem: Problem) -> Problem:
    """The model of 2008 has no discount, so where nothing ends, the longest episode is its horizon."""
    mdp, demos = problem.mdp, problem.expert
    if mdp.horizon is not None or mdp.terminal.any() or not isinstance(demos, Demos) or not demos.episodes:
        return problem
    horizon = int(demos.episodes.steps.max())
    note = f"This model has no discount, so the longest episode, of {horizon:,} steps, is its horizon."
    return replace(problem, mdp=mdp.replace(horizon=horizon), notes=(*problem.notes, note))


def main(argv: list[str]) -> None:
    style = tyro.conf.DisallowNone, tyro.conf.FlagCreatePairsOff
    tyro.cli(Irl, args=argv, prog="psistar irl", config=style).run()
