# The public names. lazy-loader reads this file at run time, and takes only relative imports.

from . import tabular as tabular
from .app.api import imitate as imitate, prepare as prepare, resume as resume, train_expert as train_expert
from .app.irl.analysis import irl as irl
from .app.irl.results import IrlResult as IrlResult
from .app.runs.driver import Interrupted as Interrupted
from .app.export import export_onnx as export_onnx
from .app.runs.loading import (
    Run as Run,
    load_goal as load_goal,
    load_policy as load_policy,
    load_reward as load_reward,
    load_run as load_run,
)
from .app.report import report as report
from .app.sweep.driver import sweep as sweep
from .deep.rewards.airl import AIRL as AIRL
from .deep.rewards.gail import GAIL as GAIL
from .deep.rewards.linear import FEM as FEM, GTAL as GTAL
from .deep.evaluation.evaluate import evaluate as evaluate, record as record
from .deep.evaluation.evaluation import Evaluation as Evaluation
from .deep.evaluation.selection import Selection as Selection
from .deep.evaluation.stopping import Stopping as Stopping
from .deep.learners.ppo import PPO as PPO
from .deep.learners.sac import SAC as SAC
from .deep.learners.trpo import TRPO as TRPO
from .deep.policies.policy import Policy as Policy
from .deep.core.optimize import Optimized as Optimized
from .deep.data.buffer import Batch as Batch, Buffer as Buffer
from .deep.learners.learner import Collection as Collection, Learner as Learner
from .deep.learners.on_policy import advantages as advantages
from .deep.policies.architecture import Architecture as Architecture
from .deep.policies.policy import Actor as Actor
from .deep.rewards.adversary import Adversary as Adversary, Game as Game, Reward as Reward
from .deep.supervised.bc import Cloning as Cloning
from .deep.training.cloning import BC as BC
from .deep.training.dagger import DAgger as DAgger
from .deep.training.spec import RunSpec as RunSpec
from .demos import Demos as Demos, load_demos as load_demos, save_demos as save_demos
from .demos.goal import Goal as Goal
from .errors import InputError as InputError, PsistarError as PsistarError, TrainingError as TrainingError

STARTED: float
__version__: str
