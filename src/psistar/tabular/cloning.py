"""Behaviour cloning, the baseline: it uses neither the dynamics nor a reward."""

import numpy as np
from scipy import special

from psistar.tabular.choices import Record
from psistar.tabular.expert import Expert, expert_frequencies
from psistar.tabular.fit import Fit
from psistar.tabular.mdp import MDP
from psistar.tabular.measures import policy_from_occupancy


def clone(mdp: MDP, expert: Expert) -> Fit:
    """Take each action as often as the expert did in that state, and act at random where it was not seen."""
    frequencies = expert_frequencies(mdp, expert)
    policy = policy_from_occupancy(mdp, frequencies)
    figures = {"states seen": float(np.count_nonzero(frequencies.any(axis=1)))}
    if isinstance(expert, Record):
        figures["log-likelihood"] = float(special.xlogy(frequencies, policy).sum())
    return Fit(
        "Cloning",
        mdp,
        mdp.as_policy(policy).copy(),
        converged=True,
        history={},
        log_likelihood=figures.get("log-likelihood"),
        figures=figures,
    )
