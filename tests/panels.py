"""A machine that wears out, and panels of people who keep or replace it."""

import numpy as np

from psistar import tabular

STAGES, NAMES = 5, ("wear", "price")
TRUTH = np.array([1.0, 4.0])


def machine(discount=0.95, horizon=None, wearing=0.6):
    moves, features = np.zeros((STAGES, 2, STAGES)), np.zeros((STAGES, 2, 2))
    for stage in range(STAGES):
        moves[stage, 0, min(stage + 1, STAGES - 1)] += wearing
        moves[stage, 0, stage] += 1 - wearing
    moves[:, 1, 0] = 1
    features[:, 0, 0], features[:, 1, 1] = -np.arange(STAGES), -1
    return tabular.MDP(moves, 0, discount, horizon=horizon), features


def panel(mdp, features, weights, lengths, rng, later=None):
    """A subject for each of `lengths`, with weights (K,) or (subjects, K). `later` is (step, weights)."""
    people = np.arange(len(lengths))

    def policies(each):
        kinds, kind = np.unique(
            np.broadcast_to(each, (len(people), features.shape[-1])), axis=0, return_inverse=True
        )
        return np.array([tabular.soft_plan(mdp, features @ own).policy for own in kinds])[kind]

    def draw(odds):
        return (rng.random((len(odds), 1)) > odds.cumsum(axis=1)[:, :-1]).sum(axis=1)

    policy, rows = policies(weights), []
    state = draw(np.tile(mdp.start, (len(people), 1)))
    for step in range(max(lengths)):
        policy = policies(later[1]) if later and step == later[0] else policy
        action = draw((policy[:, step] if mdp.horizon else policy)[people, state])
        successor = draw(mdp.dense_transitions[state, action])
        rows.append(
            np.array([state, action, successor, 0 * people + step, people])[:, step < np.array(lengths)]
        )
        state = successor
    table = np.hstack(rows)
    return tabular.Choices(*table[:, np.argsort(table[-1], kind="stable")])


def columns(choices):
    return {
        "subject": choices.subjects,
        "time": choices.steps,
        "state": choices.states,
        "action": choices.actions,
    }
