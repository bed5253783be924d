"""All that can be asked of `psistar irl` and of `psistar.irl`."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import tyro

from psistar.app.irl.columns import Columns
from psistar.tabular.estimation import Untried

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
    """max-causal-entropy and max-entropy: the L2 penalty on the weights (0), or 1 over a prior's variance.
    finite-lp: the L1 penalty. By default it is just below the one that gives a zero reward."""
    max_reward: float | None = None
    """finite-lp: the bound on the reward (1)."""
    entropy: float | None = None
    """gail: the weight of the causal entropy (0)."""
    starts: int | None = None
    """--types and --phases: how many starts EM tries (8)."""


@dataclass(frozen=True)
class WhatIf:
    """What the same chooser would do after a change."""

    weights: Annotated[tuple[str, ...], tyro.conf.arg(metavar="NAME=VALUE ...")] = ()
    """Set a weight, as in price=-2, or multiply it, as in price=1.5x."""
    features: Path | None = None
    """A table in place of --features. Pairs that it leaves out become unavailable."""
    transitions: Path | None = None
    """A table in place of --transitions."""
    discount: float | None = None
    """Another discount."""

    def __bool__(self) -> bool:
        others = self.features, self.transitions, self.discount
        return bool(self.weights) or any(each is not None for each in others)


@dataclass(frozen=True, kw_only=True)
class Options:
    """Find the reward behind discrete choices, exactly. It prints a summary, and saves tables and a picture.

    On your own tables (CSV, Excel, Parquet, .npz and more; states and actions may be numbers or words):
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
    """One row per choice: its state and action and, if known, its subject, episode, time or next_state."""
    features: Path | None = None
    """The reward is a weighted sum of its columns other than state and action. Without an action column they
    describe the state alone. A pair that has no row is unavailable. If left out, each state has a reward of
    its own."""
    per_state: bool = False
    """Give each state a reward of its own, beside the features."""
    transitions: Path | None = None
    """Where each state and action leads. A blank state or action stands for all of them. A column count may
    replace probability, and a column move (so many states along, stopping at the last) may replace
    next_state. If left out, transitions are counted from the choices."""
    untried: Untried | None = None
    """Where transitions are counted, what a pair does that was never tried: what its action does elsewhere,
    stay put, or not be available. It is needed only if the answer depends on it."""
    bins: tuple[int, ...] = ()
    """How many bins the state's columns of numbers get, or each of them. By default, 10 if continuous."""
    discount: Annotated[float | Literal["estimate"] | None, tyro.conf.arg(metavar="NUMBER|estimate")] = None
    """How much the next step counts against this one, from 0 to 1. Your own tables need it, or a horizon."""
    horizon: int | None = None
    """The number of steps in an episode, if the chooser plans for a fixed end."""
    first_period: str | None = None
    """With a horizon, the time of everyone's first step; or own, if each record begins at its own."""
    types: int | None = None
    """Fit this many latent types of subjects, each with its own weights."""
    phases: int | None = None
    """Fit a reward that changes over time, in this many phases."""
    folds: int | None = None
    """Of the log-likelihood on held-out subjects, or 0 for none. By default 5, unless the model is large."""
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
    """Draws those episodes, the folds and the starts of EM."""
    columns: Annotated[Columns, tyro.conf.OmitArgPrefixes] = field(default_factory=Columns)
    settings: Annotated[Settings, tyro.conf.OmitArgPrefixes] = field(default_factory=Settings)
    what_if: WhatIf = field(default_factory=WhatIf)
