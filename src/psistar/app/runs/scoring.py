"""A stored run's policy, scored on new episodes or on other demonstrations."""

import math
from contextlib import closing
from dataclasses import fields, replace
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from psistar.app.runs.folder import PathLike, RunFolder, read_demos
from psistar.app.runs.loading import load_goal, load_policy
from psistar.app.runs.settings import Stored
from psistar.deep.core.array_spec import ArraySpec
from psistar.deep.data.problem import Problem
from psistar.deep.envs.watching import watch
from psistar.deep.evaluation.evaluate import EVALUATION_SEED, Returns, play_task
from psistar.deep.evaluation.evaluation import Evaluation, Evaluator, Match
from psistar.deep.evaluation.offline import ActionErrors, action_errors
from psistar.demos import Demos, ReadOptions, conform, load_demos
from psistar.demos.arrays import BARE
from psistar.demos.names import listing
from psistar.errors import InputError

OF_ONE_FILE = (
    *("actions_file", "episode_list", "success_column", "mask", "tasks", "sheet"),
    *("ends", "stacked", "time_major", "ignore"),
)
"""How the run's own file was read is a good guess for another, except for these."""


class Score(NamedTuple):
    played: Returns
    found: Evaluation | None = None
    """By the run's demonstrations, if it had any."""
    match: Match | None = None
    demos: Demos | None = None

    def as_json(self) -> dict[str, Any]:
        played = self.played
        returns = {"mean_return": played.mean, "std_return": played.std, "returns": played.returns}
        return {
            "episodes": len(played.lengths),
            **(returns if math.isfinite(played.mean) else dict.fromkeys(returns)),
            "lengths": played.lengths,
            **{
                name: self.found and getattr(self.found, name)
                for name in ("distance", "goal_rate", "fall_rate")
            },
            "success_rate": played.success_rate,
            "match": self.match,
        }


def score_run(
    run: PathLike,
    episodes: int,
    seed: int = EVALUATION_SEED,
    env: str | None = None,
    env_kwargs: dict[str, Any] | None = None,
    trust: bool = False,
) -> Score:
    stored, policy = Stored(RunFolder(run), trust), load_policy(run, trust=trust)
    with closing(stored.task(env, env_kwargs)) as task:
        played = play_task(policy, task, episodes, seed)
        if not stored.folder.demos.exists():
            return Score(Returns.of(played))
        demos = read_demos(stored.folder.demos)
        if (endings := stored.endings) is None or env or env_kwargs:
            endings = watch(task, demos)
        task.step_limit = endings.step_limit
        problem = Problem.of(demos, task)
    evaluator = Evaluator(replace(problem, endings=endings, goal=load_goal(run)))
    found = evaluator([episode.cut(evaluator.horizon) for episode in played])
    return Score(Returns.of(played), found, evaluator.match(found), problem.demos)


def score_on_demos(
    run: PathLike, source: PathLike, options: ReadOptions, trust: bool = False
) -> ActionErrors:
    stored, policy = Stored(RunFolder(run), trust), load_policy(run, trust=trust)
    usual = {key: value for key, value in stored.values["source"].items() if key not in OF_ONE_FILE}
    own = read_demos(stored.folder.demos) if stored.folder.demos.exists() else None
    given = {key: value for key, value in vars(options).items() if value != getattr(ReadOptions(), key)}
    known = {field.name for field in fields(ReadOptions)}
    demos = load_demos(source, **{key: usual[key] for key in usual.keys() & known} | given)
    if demos.actions is None:
        raise InputError(f"{source} holds no actions to compare with. Name them with --actions.")
    if own:
        demos = _in_order(_in_order(demos, own, "observations", "columns"), own, "actions", "action_columns")
    parts: dict[str, spaces.Space] = {spec.path: _unbounded(spec) for spec in policy.normalizer.specs}
    observed = parts[BARE] if list(parts) == [BARE] else spaces.Dict(parts)
    demos = conform(demos, observed, _unbounded(policy.actions.spec), None)
    return action_errors(policy, demos, own if own and own.actions is not None else demos)


def _in_order(demos: Demos, own: Demos, part: str, naming: str) -> Demos:
    """Where both files name their columns, the names decide."""
    theirs, ours = getattr(demos, naming), getattr(own, naming)
    if not (theirs and ours) or theirs == ours:
        return demos
    if missing := [name for name in ours if name not in theirs]:
        if not set(ours) & set(theirs):
            return demos
        raise InputError(f"the run's {part} have the columns {listing(missing)}, which this file lacks.")
    changes = {part: getattr(demos, part)[:, [theirs.index(name) for name in ours]], naming: ours}
    return replace(demos, **changes, next_observations=None)


def _unbounded(spec: ArraySpec) -> spaces.Box:
    if spec.kind == "image":
        return spaces.Box(0, 255, spec.shape, np.uint8)
    return spaces.Box(-np.inf, np.inf, spec.shape, np.float64)
