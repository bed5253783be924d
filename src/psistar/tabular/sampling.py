"""Drawing many episodes from an MDP at once."""

import numpy as np
from numpy.typing import ArrayLike

from psistar.demos import Demos
from psistar.errors import InputError
from psistar.tabular.checks import refuse_past, require_count
from psistar.tabular.graphs import RowSampler
from psistar.tabular.mdp import MDP

MAX_ROWS = 20_000_000


def _require_room(steps: int) -> None:
    refuse_past(MAX_ROWS, steps, "The recorded steps", "ask for fewer or shorter episodes")


def sample(
    mdp: MDP, policy: ArrayLike, episodes: int, max_steps: int | None = None, *, seed: int = 0
) -> Demos:
    """Record a policy as the MDP's env would: by default up to the horizon, or for 1/(1 − γ) steps."""
    if max_steps is None:
        max_steps = mdp.horizon or (10_000 if mdp.undiscounted else round(mdp.mass))
    require_count("episodes", episodes)
    require_count("max_steps", max_steps)
    if seed < 0:
        raise InputError(f"The seed must be 0 or more, not {seed}.")
    max_steps = min(max_steps, mdp.horizon or max_steps)
    steps_at_least = int(episodes) * (1 if mdp.terminal.any() else max_steps)
    _require_room(steps_at_least)
    rng = np.random.default_rng(seed)
    choices, moves = RowSampler(mdp.as_policy(policy).reshape(-1, mdp.n_actions)), RowSampler(mdp.transitions)
    running = np.arange(episodes)
    states = RowSampler(mdp.start[None]).draw_many(np.zeros_like(running), rng)
    steps, recorded = [], 0
    for step in range(max_steps):
        recorded += len(running)
        _require_room(recorded)
        actions = choices.draw_many(states + (step * mdp.n_states if mdp.horizon else 0), rng)
        successors, moving = states.copy(), ~mdp.terminal[states]
        successors[moving] = moves.draw_many((states * mdp.n_actions + actions)[moving], rng)
        ended = mdp.terminal[successors]
        steps.append(
            np.stack([running, states, actions, successors, ended, ~ended & (step == max_steps - 1)])
        )
        running, states = running[~ended], successors[~ended]
        if not running.size:
            break
    table = np.concatenate(steps, axis=1)
    _, states, actions, successors, terminals, timeouts = table[:, np.argsort(table[0], kind="stable")]
    return Demos(states, actions, successors, terminals=terminals > 0, timeouts=timeouts > 0)
