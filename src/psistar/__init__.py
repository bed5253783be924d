"""Imitation learning and inverse RL by matching the expert's occupancy measure.

Each name is imported at its first use, so `import psistar` is instant and only what needs JAX loads it.
"""

import importlib
import time
from typing import TYPE_CHECKING, Any

STARTED = time.monotonic()
"""When this process got to psistar. The command's --seconds counts from here."""

if TYPE_CHECKING:
    from psistar import tabular as tabular
    from psistar.app.api import imitate as imitate
    from psistar.app.api import prepare as prepare
    from psistar.app.api import resume as resume
    from psistar.app.api import train_expert as train_expert
    from psistar.app.driver import Interrupted as Interrupted
    from psistar.app.export import export_onnx as export_onnx
    from psistar.app.loading import Run as Run
    from psistar.app.loading import load_policy as load_policy
    from psistar.app.loading import load_reward as load_reward
    from psistar.app.loading import load_run as load_run
    from psistar.app.report import report as report
    from psistar.app.sweep.whole import sweep as sweep
    from psistar.deep.adversaries.airl import AIRL as AIRL
    from psistar.deep.adversaries.gail import GAIL as GAIL
    from psistar.deep.adversaries.linear import FEM as FEM
    from psistar.deep.adversaries.linear import GTAL as GTAL
    from psistar.deep.cloning import BC as BC
    from psistar.deep.cloning import Cloning as Cloning
    from psistar.deep.dagger import DAgger as DAgger
    from psistar.deep.evaluation import evaluate as evaluate
    from psistar.deep.evaluation import record as record
    from psistar.deep.learners.ppo import PPO as PPO
    from psistar.deep.learners.sac import SAC as SAC
    from psistar.deep.learners.trpo import TRPO as TRPO
    from psistar.deep.players import Adversary as Adversary
    from psistar.deep.players import Learner as Learner
    from psistar.deep.players import Reward as Reward
    from psistar.deep.policy import Policy as Policy
    from psistar.demos import Demos as Demos
    from psistar.demos import load_demos as load_demos
    from psistar.demos import save_demos as save_demos
    from psistar.errors import InputError as InputError
    from psistar.errors import PsistarError as PsistarError
    from psistar.errors import TrainingError as TrainingError

_HOMES = {
    "app.api": ["imitate", "prepare", "resume", "train_expert"],
    "app.driver": ["Interrupted"],
    "app.export": ["export_onnx"],
    "app.loading": ["Run", "load_policy", "load_reward", "load_run"],
    "app.report": ["report"],
    "app.sweep.whole": ["sweep"],
    "deep.adversaries.airl": ["AIRL"],
    "deep.adversaries.gail": ["GAIL"],
    "deep.adversaries.linear": ["FEM", "GTAL"],
    "deep.cloning": ["BC", "Cloning"],
    "deep.dagger": ["DAgger"],
    "deep.evaluation": ["evaluate", "record"],
    "deep.learners.ppo": ["PPO"],
    "deep.learners.sac": ["SAC"],
    "deep.learners.trpo": ["TRPO"],
    "deep.players": ["Adversary", "Learner", "Reward"],
    "deep.policy": ["Policy"],
    "demos": ["Demos", "load_demos", "save_demos"],
    "errors": ["InputError", "PsistarError", "TrainingError"],
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}
__all__ = sorted([*_HOME_OF, "tabular"])


def __getattr__(name: str) -> Any:
    if name == "tabular":
        return importlib.import_module("psistar.tabular")
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("psistar")
    if name not in _HOME_OF:
        raise AttributeError(f"module 'psistar' has no attribute {name!r}")
    return getattr(importlib.import_module(f"psistar.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
