"""Behaviour cloning as a method in its own right."""

import dataclasses
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from psistar.deep.core.settings import Count
from psistar.deep.core.snapshot import Snapshot
from psistar.deep.core.usercode import Code
from psistar.deep.data.problem import Problem
from psistar.deep.evaluation.offline import ActionErrors, action_errors, split, typical_miss
from psistar.deep.evaluation.stopping import Reason
from psistar.deep.policies.architecture import Architecture
from psistar.deep.policies.networks import Activation
from psistar.deep.supervised.bc import Cloning
from psistar.deep.training.method import Algorithm, Method, Needs, Setup
from psistar.deep.training.plain_cloning import PlainCloning
from psistar.deep.training.race import Race
from psistar.demos import Demos


@dataclass(frozen=True)
class BC(Cloning, Method):
    """Behaviour cloning alone. It needs no environment."""

    updates: Count = 30_000
    """Maximum of updates before annealing."""
    hidden: tuple[Count, ...] = (128, 128)
    """Layer sizes of the policy."""
    activation: Activation = "relu"
    """Its nonlinearity."""
    network: Code = None
    """Your own factory for it, as module:function."""

    needs = Needs(task=False)

    def start(self, setup: Setup) -> Algorithm:
        problem = setup.problem
        if problem.task.playable or not (parts := problem.demos and split(problem.demos, setup.seed)):
            return self._clone(setup)
        blind = dataclasses.replace(Problem.of(parts[0], problem.task), goal=problem.goal)
        return CloningWithTwin(self._clone(setup), self._clone(setup._replace(problem=blind)), *parts)

    def _clone(self, setup: Setup) -> Race:
        rng = np.random.default_rng(setup.seed)
        design = Architecture(self.hidden, self.activation, self.network, initial_std=0.1)
        return Race(PlainCloning(self, setup, setup.problem.new_policy(rng, design), rng), setup)


class CloningWithTwin(Algorithm):
    """With no task, a twin is spared some episodes, on which its candidates are judged.

    The clone learns from all episodes, by the recipe that won.
    """

    def __init__(self, clone: Race, twin: Race, learned: Demos, held: Demos) -> None:
        self._clone, self._twin, self._learned, self._held = clone, twin, learned, held
        self._metrics: dict[str, float] = {}
        self._lowest = math.inf
        self._follow()

    @property
    def finished(self) -> Reason | None:
        return None if self.cloning else "cloned"

    @property
    def candidates(self) -> int:
        return self._twin.candidates

    def iterate(self) -> dict[str, float]:
        clone, twin = self._clone, self._twin
        if entrant := twin.entrant:
            miss = typical_miss(entrant, self._held)
            twin.judged(miss < self._lowest)
            self._lowest = min(miss, self._lowest)
        elif clone.entrant and not twin.cloning:
            clone.judged(won=True)
        elif busy := [each for each in (clone, twin) if self._may_train(each) and each.plain.data]:
            with ThreadPoolExecutor(len(busy)) as pool:  # a core for each
                metrics = dict(zip(busy, pool.map(Race.iterate, busy), strict=True))
            self._metrics = metrics.get(clone, self._metrics)
        self._follow()
        return self._metrics

    def _may_train(self, race: Race) -> bool:
        return race.cloning and (race.plain.cloning or race is self._twin or not self._twin.cloning)

    def _follow(self) -> None:
        if not self._twin.cloning:
            self._clone.narrow(self._twin.policy.recipe)
        self.policy, self.cloning = self._clone.policy, self._clone.cloning or self._twin.cloning

    def held_out_errors(self) -> ActionErrors | None:
        whole = self._held.labels is not None
        return None if self.cloning else action_errors(self._twin.policy, self._held, self._learned, whole)

    def snapshot(self) -> Snapshot:
        own, facts = self._clone.snapshot(), {"metrics": self._metrics, "lowest": self._lowest}
        return Snapshot(own.facts | facts, own.arrays).holding(twin=self._twin.snapshot())

    def restore(self, snapshot: Snapshot) -> None:
        if "twin" in snapshot.facts:  # runs of earlier formats have none
            self._twin.restore(snapshot.inner("twin"))
        self._follow()
        self._clone.restore(snapshot)
        self._metrics, self._lowest = (
            snapshot.facts.get("metrics", {}),
            snapshot.facts.get("lowest", math.inf),
        )
        self._follow()
