"""The built-in parts of a run by name, and the GAIL paper's settings for them."""

from typing import Any

from psistar.deep.evaluation.selection import Selection
from psistar.deep.evaluation.stopping import Stopping
from psistar.deep.learners.ppo import PPO
from psistar.deep.learners.sac import SAC
from psistar.deep.learners.trpo import TRPO
from psistar.deep.rewards.airl import AIRL
from psistar.deep.rewards.gail import GAIL
from psistar.deep.rewards.linear import FEM, GTAL
from psistar.deep.rewards.task_reward import TaskReward
from psistar.deep.supervised.bc import Cloning
from psistar.deep.training.cloning import BC
from psistar.deep.training.dagger import DAgger

METHODS: dict[str, Any] = {"gail": GAIL, "bc": BC, "airl": AIRL, "fem": FEM, "gtal": GTAL, "dagger": DAgger}
LEARNERS: dict[str, Any] = {"sac": SAC, "ppo": PPO, "trpo": TRPO}
PARTS: dict[str, Any] = METHODS | LEARNERS | {"cloning": Cloning, "expert": TaskReward}
PARTS |= {"selection": Selection, "stopping": Stopping}
"""By the name that each has in flags, in sweeps and in a run's settings."""


def name_of(part: Any) -> str:
    """A built-in part's name, or the class name of the user's own."""
    return next((name for name, kind in PARTS.items() if type(part) is kind), type(part).__qualname__)


def paper(continuous: bool) -> dict[str, Any]:
    """Ho & Ermon's settings. Their classic tasks are the ones with discrete actions."""
    round_steps, envs = (50_000, 50) if continuous else (5000, 10)
    network: dict[str, Any] = {"hidden": (100, 100)}
    once_a_round: dict[str, Any] = {"batch_size": round_steps}
    linear: dict[str, Any] = {"basis": "quadratic", "smoothing": 0.0, "step_size": None} | once_a_round
    return {
        "trpo": TRPO(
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
        "gail": GAIL(
            activation="tanh",
            learning_rate=0.01,
            update_every=round_steps,
            gradient_penalty=0.0,
            entropy_bonus=0.001,
            reward_form="softplus",
            goal_weight=0.0,
            **network | once_a_round,
        ),
        "fem": FEM(**linear),
        "gtal": GTAL(sharpness=1e6, **linear),
        "bc": BC(
            activation="tanh",
            learning_rate=1e-3,
            weight_decay=0.0,
            validation=0.3,
            teacher=False,
            candidates=1,
            **network,
        ),
    }
