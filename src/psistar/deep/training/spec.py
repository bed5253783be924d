"""What to train and how: the method, its learner and the warm start, checked against the data."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from psistar.deep.core.settings import Settings
from psistar.deep.learners.learner import Adversary, Learner
from psistar.deep.learners.ppo import PPO
from psistar.deep.learners.sac import ENTROPY_WEIGHT, LEARNING_RATE, SAC
from psistar.deep.learners.trpo import TRPO
from psistar.deep.rewards.airl import AIRL
from psistar.deep.rewards.gail import GAIL
from psistar.deep.rewards.linear import FEM, GTAL
from psistar.deep.rewards.task_reward import TaskReward
from psistar.deep.supervised.bc import BC, Cloning
from psistar.deep.supervised.dagger import DAgger
from psistar.demos import Demos
from psistar.errors import InputError

Method = Adversary | BC | DAgger

METHODS: dict[str, Any] = {"gail": GAIL, "bc": BC, "airl": AIRL, "fem": FEM, "gtal": GTAL, "dagger": DAgger}
LEARNERS: dict[str, Any] = {"sac": SAC, "ppo": PPO, "trpo": TRPO}
PARTS: dict[str, Any] = METHODS | LEARNERS | {"cloning": Cloning, "expert": TaskReward}
"""Every built-in part of a recipe, by the name that it has in flags and in a run's settings."""

EXPERT_SETTINGS: dict[str, dict[str, Any]] = {
    "sac": {
        "discount": 0.99,
        "entropy_weight": ENTROPY_WEIGHT,
        "learning_rate": LEARNING_RATE,
        "tune_entropy": True,
        "initial_std": 1.0,
        "memory": 300_000,
    },
    "ppo": {"initial_std": 1.0},
    "trpo": {"initial_std": 1.0},
}
"""Where learning from scratch on a reward of unknown scale differs from imitation."""


def name_of(part: Any) -> str:
    """A built-in part's name, or the class name of the user's own."""
    return next((name for name, kind in PARTS.items() if type(part) is kind), type(part).__qualname__)


def named(part: Any, table: dict[str, Any], what: str) -> Any:
    """The part itself, or the default one of that name."""
    if not isinstance(part, str):
        return part() if isinstance(part, type) else part
    if part.lower() not in table:
        raise InputError(f"there is no {what} {part!r}. Choose from {', '.join(table)}.")
    return table[part.lower()]()


def expert_learner(learner: Learner | str, learned_reward: bool) -> Learner:
    """A learned reward keeps imitation's settings, since it was learned for their discount and entropy."""
    chosen = named(learner, LEARNERS, "learner")
    if learned_reward or not isinstance(learner, str):
        return chosen
    return dataclasses.replace(chosen, **EXPERT_SETTINGS[learner.lower()])


@dataclass(frozen=True)
class Recipe(Settings):
    method: Method
    learner: Learner | None
    """None for the supervised methods."""
    cloning: Cloning | None
    seed: int = 0

    @property
    def supervised(self) -> bool:
        return isinstance(self.method, BC | DAgger)

    @classmethod
    def choose(
        cls,
        method: Method | str | None,
        learner: Learner | str | None,
        cloning: Cloning | bool | None,
        seed: int,
        action_space: gym.Space | None,
        preset: str | None = None,
    ) -> "Recipe":
        """Fill in what is not given, from the preset if any. `action_space` is None without a task."""
        if preset not in (None, "paper"):
            raise InputError(f"there is no preset {preset!r}. The only one is 'paper'.")
        defaults = PARTS | (_paper(action_space) if preset else {})
        method = named(
            method or ("bc" if action_space is None else "gail"), {m: defaults[m] for m in METHODS}, "method"
        )
        if isinstance(method, BC | DAgger):
            if learner is not None:
                raise InputError(
                    f"{name_of(method)} is supervised, and takes no learner. Leave out --learner."
                )
            if cloning is False and isinstance(method, BC):
                raise InputError(
                    "bc is nothing but cloning. Leave out --no-cloning, or choose another --method."
                )
        else:
            learner = named(
                learner or ("trpo" if preset else "sac"), {n: defaults[n] for n in LEARNERS}, "learner"
            )
            if isinstance(method, AIRL) and learner.entropy_weight == 0:  # type: ignore[union-attr]
                learner = dataclasses.replace(learner, entropy_weight=ENTROPY_WEIGHT)  # type: ignore[type-var]
        if cloning is None:
            cloning = not preset
        warm_start = (
            None if isinstance(method, BC) or not cloning else Cloning() if cloning is True else cloning
        )
        return cls(method, learner, warm_start, seed)  # type: ignore[arg-type]

    def for_actions(self, count: int) -> "Recipe":
        """With the defaults that depend on how many entries an action has."""
        if isinstance(self.learner, SAC):
            learner = self.learner.for_actions(count, cloned=self.cloning is not None)
            return dataclasses.replace(self, learner=learner)  # type: ignore[arg-type]
        return self

    def usable(self, demos: Demos, has_task: bool, state_only: bool) -> Demos:
        """The demonstrations as this recipe sees them, or an error naming a method that would work."""
        name = name_of(self.method)
        if not has_task and not isinstance(self.method, BC):
            raise InputError(
                f"{name} needs a task to act in. Give --env, or use --method bc, which needs none."
            )
        if isinstance(self.method, DAgger) and self.method.expert is None:
            raise InputError("dagger needs an expert to ask. Give --expert module:function or --expert RUN.")
        if demos.actions is None or state_only:
            needs_actions = isinstance(self.method, BC) or getattr(self.method, "needs_actions", False)
            if needs_actions or not (state_only or self.supervised):
                lack = "--state-only hides them" if state_only else "these demonstrations have none"
                raise InputError(
                    f"{name} needs the expert's actions, and {lack}. "
                    "--method gail --state-only, with --env, learns from observations alone."
                )
            demos = dataclasses.replace(demos, actions=None)
        if getattr(self.method, "needs_successors", False) and not len(demos.successors()[0]):
            raise InputError(
                f"{name} needs each step's next observation, and these are independent pairs. "
                "Record whole episodes, or use --method gail, which needs none."
            )
        return demos


def _paper(action_space: gym.Space | None) -> dict[str, Any]:
    """Ho & Ermon's settings. Their classic tasks are the ones with discrete actions."""
    round_steps, envs = (50_000, 50) if isinstance(action_space, gym.spaces.Box) else (5000, 10)
    network: dict[str, Any] = {"hidden": (100, 100)}
    once_a_round: dict[str, Any] = {"batch_size": round_steps}
    linear: dict[str, Any] = {"basis": "quadratic", "smoothing": 0.0, "step_size": None} | once_a_round
    return {
        "trpo": lambda: TRPO(
            discount=0.995,
            gae_lambda=0.97,
            max_kl=0.01,
            damping=0.1,
            cg_iterations=10,
            fisher_rows=round_steps // 10,
            initial_std=1.0,
            value_epochs=3,
            envs=envs,
            round_steps=round_steps,
            **network,
        ),
        "gail": lambda: GAIL(
            activation="tanh",
            learning_rate=0.01,
            update_every=round_steps,
            gradient_penalty=0.0,
            entropy_bonus=0.001,
            reward_form="softplus",
            **network | once_a_round,
        ),
        "fem": lambda: FEM(**linear),
        "gtal": lambda: GTAL(sharpness=1e6, **linear),
        "bc": lambda: BC(
            activation="tanh", learning_rate=1e-3, weight_decay=0.0, validation=0.3, teacher=False, **network
        ),
    }
