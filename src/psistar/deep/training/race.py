"""No one recipe clones every task, so a few cheap candidates are trained in turn, and the best is kept."""

import dataclasses
import functools

import jax
import numpy as np
import optax

from psistar.deep.core.arrays import require_finite, to_numpy
from psistar.deep.core.optimize import Optimized
from psistar.deep.core.snapshot import Snapshot, with_arrays
from psistar.deep.evaluation.stopping import Reason
from psistar.deep.policies.planner import Planner
from psistar.deep.policies.planning_policy import PlanningPolicy
from psistar.deep.policies.policy import Policy
from psistar.deep.policies.recipe import Recipe
from psistar.deep.policies.serialization import policy_snapshot, restored_like
from psistar.deep.supervised.candidates import Effort, effort, recipes
from psistar.deep.supervised.windows import Windows, planning_epoch
from psistar.deep.training.method import Algorithm, Setup
from psistar.deep.training.plain_cloning import UPDATES_PER_EPOCH, PlainCloning

WARMUP = 100


class Race(Algorithm):
    """The plain clone comes first. Whoever runs it judges each `entrant`, and tells it by `judged`."""

    def __init__(self, plain: PlainCloning, setup: Setup, by_default: bool = True) -> None:
        """Unless `by_default`, it races only where the settings fix a choice."""
        self.plain, self.policy, self._setup = plain, plain.policy, setup
        own_network = plain.policy.actor.architecture.network is not None
        self._recipes = recipes(plain.settings, setup.problem, by_default, own_network)
        self._entered = self._epochs = 0
        self._closed = self._recipes == [None]
        self._candidate: tuple[Planner, Optimized] | None = None

    @property
    def cloning(self) -> bool:  # type: ignore[override]
        return self.plain.cloning or not self._closed

    @property
    def finished(self) -> Reason | None:
        return None if self.cloning else "cloned"

    @property
    def candidates(self) -> int:
        return self._entered

    @property
    def _recipe(self) -> Recipe | None:
        return self._recipes[self._entered]

    def narrow(self, recipe: Recipe | None) -> None:
        """To the one that won elsewhere."""
        self._recipes, self._closed = [recipe], recipe is None or self._entered > 0

    @property
    def entrant(self) -> Policy | None:
        if self._closed or self.plain.cloning:
            return None
        if self._recipe is None:
            return self.plain.policy
        return self._as_policy() if self._epochs >= len(self._rates) else None

    def judged(self, won: bool, last: bool = False) -> None:
        if (won or not self._entered) and (entrant := self.entrant):
            self.policy = entrant
        self._entered, self._epochs, self._candidate = self._entered + 1, 0, None
        self._closed = last or self._entered == len(self._recipes)

    def iterate(self) -> dict[str, float]:
        if self.plain.cloning:
            metrics, self.policy = self.plain.iterate(), self.plain.policy
            return metrics
        (planner, optimized), (windows, weights) = self._candidate or self._new_candidate(), self._data
        rng = np.random.default_rng([self._setup.seed, 7, self._entered, self._epochs])
        rates, batch_size = self._rates[self._epochs], self._effort.batch_size
        rows = np.searchsorted(weights, weights[-1] * rng.random((len(rates), batch_size)))
        seed = rng.integers(2**32, size=1, dtype=np.uint32)
        optimized = jax.device_put(optimized, self._setup.device)  # or else the second epoch compiles anew
        optimized, loss = planning_epoch(optimized, planner, windows, rows, rates, seed)
        self._candidate, self._epochs = (planner, optimized), self._epochs + 1
        require_finite((), metrics := {"cloning_loss": float(loss)})
        return metrics

    @functools.cached_property
    def _windows(self) -> Windows:
        return Windows.of(self._setup.problem)

    @functools.cached_property
    def _data(self) -> tuple[Windows, np.ndarray]:
        return jax.device_put(self._windows, self._setup.device), self._windows.weights().cumsum()

    @property
    def _effort(self) -> Effort:
        design, rows = self.plain.policy.actor.architecture, len(self._windows.states)
        return effort(self._recipe or Recipe(), self.plain.settings, design, rows)

    @property
    def _rates(self) -> np.ndarray:
        """(epochs, updates): a short warm-up, and a cosine down to 0."""
        update = np.arange(max(1, self._effort.updates // UPDATES_PER_EPOCH) * UPDATES_PER_EPOCH)
        shape = np.minimum(1, (update + 1) / WARMUP) * (1 + np.cos(np.pi * update / len(update))) / 2
        return (self._effort.learning_rate * shape).astype(np.float32).reshape(-1, UPDATES_PER_EPOCH)

    def _new_candidate(self) -> tuple[Planner, Optimized]:
        rng, problem = np.random.default_rng([self._setup.seed, 6, self._entered]), self._setup.problem
        planner = self._windows.new_planner(problem, self._recipe or Recipe(), self._effort.design, rng)
        return planner, Optimized.start(planner.network, optax.adamw(1.0))

    def _as_policy(self) -> Policy:
        assert self._candidate
        planner, optimized = self._candidate
        planner = dataclasses.replace(planner, network=to_numpy(optimized.model))
        plain, best = self.plain.policy, self.policy
        reflex = best.stateless if isinstance(best, PlanningPolicy) and planner.recipe.stateful else None
        return PlanningPolicy(plain.normalizer, plain.actor, plain.actions, planner, reflex)

    def snapshot(self) -> Snapshot:
        facts = {"at": [self._entered, self._epochs, self._closed]}
        race = Snapshot.of(facts, candidate=self._candidate and self._candidate[1])
        plain = self.plain.snapshot()
        return plain.holding(race=race.holding(best=policy_snapshot(self.policy)))

    def restore(self, snapshot: Snapshot) -> None:
        self.plain.restore(snapshot)
        self.policy = self.plain.policy
        if "race" in snapshot.facts:
            race = snapshot.inner("race")
            self._entered, self._epochs, self._closed = race.facts["at"]
            self.policy = restored_like(race.inner("best"), self.policy)
            if self._epochs:
                planner, optimized = self._new_candidate()
                self._candidate = planner, with_arrays(optimized, race.part("candidate"))
