import numpy as np
import pytest

from psistar.deep.data.buffer import Batch, Transitions
from psistar.deep.policies.architecture import Architecture
from psistar.deep.rewards import outlook
from psistar.deep.rewards.bounded import ARRIVAL, FLOOR
from psistar.deep.rewards.outlook import DISCOUNT, SPAN, Moves, expectile_loss, fit_outlook
from psistar.demos.goal import Goal, Term

GOAL = Goal({"observation": 1}, ("x",), (), ((Term(0, -1, 2.0, 0.02),),), ())
LATER = DISCOUNT**SPAN


def batch(places, then=None, terminated=False):
    places, ends = np.float32(places)[:, None], np.full(len(places), terminated)
    following = None if then is None else {"observation": np.float32(then)[:, None]}
    return Batch(places, None, None, ends, Transitions({"observation": places}, None, following, ends))


def moves(before, after):
    return Moves.of(batch(before), batch(after, after), False, GOAL, FLOOR)


def test_an_expectile_leans_toward_the_best_outcome():
    guesses = np.linspace(0, 1, 101)
    best = guesses[np.argmin([expectile_loss(np.array([0.0, 1.0]) - guess) for guess in guesses])]
    assert best == pytest.approx(outlook.EXPECTILE)


def test_a_termination_is_worth_an_arrival_only_at_the_goal():
    ended = Moves.of(batch([0, 0]), batch([1, 1], [2, 1], terminated=True), False, GOAL, ARRIVAL)
    np.testing.assert_allclose(ended.paid, (1 - LATER) * FLOOR + LATER * np.array([ARRIVAL, FLOOR]), 1e-5)
    assert not ended.weight.any()


def test_the_outlook_rises_all_the_way_to_the_goal_though_most_moves_lead_away(monkeypatch):
    monkeypatch.setattr(outlook, "UPDATES", 2000)
    rng = np.random.default_rng(0)
    way, wandering = np.minimum(np.linspace(-2, 4, 150), 2), rng.uniform(-2, 1.5, 1000)
    network = Architecture((32, 32), "relu").build(rng, ((1,),), 1)
    sides = moves(way, np.minimum(way + 0.2, 2)), moves(wandering, np.maximum(wandering - 0.1, -2))
    values = fit_outlook(network, *sides, seed=0)(np.float32([[-1.5], [-0.5], [0.5], [1.5], [2]]))[:, 0]
    assert np.diff(values).min() > 0.05
    assert values[-1] == pytest.approx(1)
