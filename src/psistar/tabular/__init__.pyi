# The public names. lazy-loader reads this file at run time, and takes only relative imports.

from . import worlds as worlds
from .adversarial import gail as gail, gail_conjugate as gail_conjugate, gail_regulariser as gail_regulariser
from .apprenticeship import max_margin as max_margin, mwal as mwal, projection as projection
from .choices import Choices as Choices
from .classes import (
    LatentClasses as LatentClasses,
    latent_types as latent_types,
    reward_phases as reward_phases,
)
from .cloning import clone as clone
from .counterfactuals import Counterfactual as Counterfactual, counterfactual as counterfactual
from .discounting import estimate_discount as estimate_discount
from .entropy import max_causal_entropy as max_causal_entropy, max_entropy as max_entropy
from .estimation import estimate as estimate
from .expert import empirical_occupancy as empirical_occupancy, feature_expectations as feature_expectations
from .features import indicator_features as indicator_features
from .fit import Fit as Fit, Mixture as Mixture
from .mdp import MDP as MDP, MDPEnv as MDPEnv
from .measures import (
    causal_entropy as causal_entropy,
    evaluate as evaluate,
    occupancy as occupancy,
    policy_from_occupancy as policy_from_occupancy,
)
from .planning import Plan as Plan, plan as plan, soft_plan as soft_plan
from .programs import (
    basis_lp as basis_lp,
    finite_lp as finite_lp,
    lpal as lpal,
    trajectory_lp as trajectory_lp,
)
from .sampling import sample as sample
from .tasks import Cells as Cells, discretise as discretise, from_gymnasium as from_gymnasium
from .validation import HeldOut as HeldOut, held_out as held_out
from .worlds import gridworld as gridworld
