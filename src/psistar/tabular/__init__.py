"""Exact inverse RL in known MDPs, on NumPy and SciPy in float64."""

from psistar.tabular import worlds
from psistar.tabular.adversarial import gail, gail_conjugate, gail_regulariser
from psistar.tabular.apprenticeship import max_margin, projection
from psistar.tabular.cloning import clone
from psistar.tabular.entropy import max_causal_entropy, max_entropy
from psistar.tabular.estimation import estimate
from psistar.tabular.expert import empirical_occupancy, feature_expectations
from psistar.tabular.features import indicator_features
from psistar.tabular.fit import Fit, Mixture
from psistar.tabular.games import lpal, mwal
from psistar.tabular.mdp import MDP, MDPEnv
from psistar.tabular.measures import causal_entropy, evaluate, occupancy, policy_from_occupancy
from psistar.tabular.ng_russell import basis_lp, finite_lp, trajectory_lp
from psistar.tabular.planning import Plan, plan, soft_plan
from psistar.tabular.sampling import sample
from psistar.tabular.tasks import Cells, discretise, from_gymnasium
from psistar.tabular.worlds import gridworld

__all__ = [
    "MDP",
    "Cells",
    "Fit",
    "MDPEnv",
    "Mixture",
    "Plan",
    "basis_lp",
    "causal_entropy",
    "clone",
    "discretise",
    "empirical_occupancy",
    "estimate",
    "evaluate",
    "feature_expectations",
    "finite_lp",
    "from_gymnasium",
    "gail",
    "gail_conjugate",
    "gail_regulariser",
    "gridworld",
    "indicator_features",
    "lpal",
    "max_causal_entropy",
    "max_entropy",
    "max_margin",
    "mwal",
    "occupancy",
    "plan",
    "policy_from_occupancy",
    "projection",
    "sample",
    "soft_plan",
    "trajectory_lp",
    "worlds",
]
