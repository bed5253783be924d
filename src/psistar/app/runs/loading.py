"""Opening what a run has stored."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from psistar.app.runs.folder import PathLike, RunFolder, read_demos, read_policy
from psistar.app.runs.migrations import migrated_reward
from psistar.app.runs.outcome import Outcome
from psistar.app.runs.settings import Stored
from psistar.app.runs.storage import read_snapshot
from psistar.deep.core.usercode import Code
from psistar.deep.policies.policy import Policy
from psistar.deep.policies.serialization import restored_policy
from psistar.deep.rewards.saved import LearnedReward
from psistar.demos.goal import Goal
from psistar.demos.goal_inference import infer_goal
from psistar.errors import InputError

NOT_A_REWARD = {
    "gail": "GAIL's discriminator is not a reusable reward: it only says where the current learner "
    "differs from the expert, and it tends to 1/2 everywhere as the two come to match",
    **dict.fromkeys(
        ("fem", "gtal"),
        "its weights point from the current learner to the expert, and turn as the learner moves, "
        "so they are not a reusable reward",
    ),
}
DOUBTS = {
    "failed": "failed its check: beginners who learned from it did not come to do as the expert does",
    "unchecked": "is unchecked, and a beginner may not learn from it. A run with no budget checks its reward",
}


@dataclass(frozen=True, repr=False)
class Run:
    """What training hands back."""

    policy: Policy
    """The one that selection kept."""
    outcome: Outcome
    metrics: list[dict[str, Any]]
    settings: dict[str, Any]
    path: Path | None = None
    reward: LearnedReward | None = None
    """For AIRL."""

    @property
    def distance(self) -> float | None:
        return self.outcome.distance

    @property
    def steps(self) -> int:
        return self.outcome.steps

    def __repr__(self) -> str:
        return f"<Run of {self.settings['method']['name']}. {self.outcome}>"


def load_policy(run: PathLike, network: Code = None, trust: bool = False) -> Policy:
    """The policy of a run folder, or of a policy.safetensors. `network` is your own factory, if any."""
    folder = RunFolder(run)
    if folder.path.is_file():
        return restored_policy(read_policy(folder.path), network)
    stored = Stored(folder, trust)
    if not folder.policy.exists():
        raise InputError(f"{run} has no policy. `psistar resume {run}` goes on with the run, or rebuilds it.")
    return restored_policy(read_policy(folder.policy), stored.network("learner", network))


def load_reward(run: PathLike, network: Code = None, trust: bool = False) -> LearnedReward:
    """An AIRL run's reward: call it on observations, or `.wrap(env)` a Gymnasium environment in it.

    It warns unless the reward passed its check.
    """
    if doubt := DOUBTS.get((reward := stored_reward(run, network, trust)).check):
        warnings.warn(f"The reward of {run} {doubt}.", stacklevel=2)
    return reward


def stored_reward(run: PathLike, network: Code = None, trust: bool = False) -> LearnedReward:
    stored = Stored(folder := RunFolder(run), trust)
    name = stored.values["method"]["name"]
    if not (stored.values["learns_reward"] or folder.reward.exists()):
        why = NOT_A_REWARD.get(name, "it learns no reward")
        raise InputError(f"{run} is a {name} run, and {why}. Train with --method airl to get one.")
    if not folder.reward.exists():
        raise InputError(f"{run} has no reward. `psistar resume {run}` goes on with the run, or rebuilds it.")
    if not (snapshot := read_snapshot(folder.reward)).facts:
        snapshot = migrated_reward(snapshot, read_policy(folder.policy), stored.values["method"]["settings"])
    return LearnedReward.restored(snapshot, stored.network("method", network))


def load_goal(run: Run | PathLike) -> Goal | None:
    """What a run's demonstrations all achieve, or None if they show no goal.

    Print it, call it on an episode's observations and actions, or `.wrap(env)` a task in it.
    """
    settings = run.settings if isinstance(run, Run) else RunFolder(run).read_settings()
    if "goal" in settings or not settings["demos"]:
        return Goal.from_json(settings["goal"]) if settings.get("goal") else None
    folder = RunFolder(run.path or "." if isinstance(run, Run) else run)  # of a format that stored none
    return infer_goal(read_demos(folder.demos))


def load_run(run: PathLike, network: Code = None, trust: bool = False) -> Run:
    """A stored run, finished or not."""
    folder = RunFolder(run)
    settings, policy = folder.read_settings(), load_policy(run, network, trust)
    own_reward = settings["method"]["settings"].get("network") is not None
    reward = stored_reward(run, trust=trust) if folder.reward.exists() and not own_reward else None
    return Run(policy, Outcome.read(folder), folder.read_metrics(), settings, folder.path, reward)
