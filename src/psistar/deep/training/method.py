"""The seam between a run and what it trains: a method declares what it needs, and starts an algorithm."""

import abc
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from psistar.deep.core.snapshot import Snapshot
from psistar.deep.data.bonus import Bonus
from psistar.deep.data.problem import Problem
from psistar.deep.evaluation.offline import ActionErrors
from psistar.deep.evaluation.stopping import Reason
from psistar.deep.learners.learner import Collection
from psistar.deep.policies.policy import Policy
from psistar.deep.rewards.saved import LearnedReward
from psistar.deep.supervised.bc import Cloning
from psistar.demos import Demos

NO_LIMIT = 10**15


class Needs(NamedTuple):
    """It is checked before any work, and a run that lacks it is refused."""

    task: bool = True
    """An online method, which may start from a clone. An offline one has no warm start."""
    actions: Literal["required", "expected", "optional"] = "required"
    """The expert's. Where they are expected, a user must say that they are to be done without."""
    successors: bool = False
    entropy: bool = False
    """An entropy weight above 0 in its learner."""
    whole_action_range: bool = False
    """The policy may leave the demonstrated range, up to the task's bounds."""


class Setup(NamedTuple):
    """What an algorithm starts from."""

    problem: Problem
    cloning: Cloning | None
    seed: int
    device: Any
    load_policy: Callable[[str], Policy]
    """Opens a run that the method's settings name."""
    labels: Demos | None = None
    """Those that an expert gave before the run was resumed."""
    bonus: Bonus = Bonus()
    """What the user adds to an adversary's reward."""


class Algorithm(abc.ABC):
    """A method at work. After any iteration it can be saved, and a restored one goes on bit for bit."""

    policy: Policy
    """The one to evaluate and keep."""
    cloning: bool
    """Whether the next iteration is an epoch of cloning. Those come first."""
    schedule = Collection(envs=0, round_steps=0, ceiling=NO_LIMIT)
    """How it collects, with the sizes that the task allows."""
    least_steps = 0
    """Steps before a match may end the run."""

    @abc.abstractmethod
    def iterate(self) -> dict[str, float]:
        """An epoch of cloning or a round on the task, and its metrics. Either is short."""

    @abc.abstractmethod
    def snapshot(self) -> Snapshot:
        """Everything that decides what happens next."""

    @abc.abstractmethod
    def restore(self, snapshot: Snapshot) -> None: ...

    @property
    def finished(self) -> Reason | None:
        """Why it cannot go on, if it has an end of its own."""
        return None

    @property
    def entrant(self) -> Policy | None:
        """A candidate that waits to be judged on the task. Until then, nothing else can go on."""
        return None

    def judged(self, won: bool, last: bool = False) -> None:  # noqa: B027
        """Whether the entrant is the best so far, and whether the race is to end with it."""

    @property
    def candidates(self) -> int:
        """How many have been judged."""
        return 0

    @property
    def steps(self) -> int:
        return 0

    @property
    def queries(self) -> int | None:
        return None

    def labels(self) -> Demos | None:
        return None

    def learned_reward(self) -> LearnedReward | None:
        return None

    def held_out_errors(self) -> ActionErrors | None:
        """Where there is no task to play on."""
        return None

    def start_new_episodes(self) -> None:  # noqa: B027
        """For when an evaluation has used the same environments."""


class Method(abc.ABC):
    needs: Needs

    @abc.abstractmethod
    def start(self, setup: Setup) -> Algorithm:
        """Without any long work, which belongs in `iterate`."""
