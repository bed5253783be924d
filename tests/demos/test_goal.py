"""Goals, read from made-up episodes whose true goal is known."""

import dataclasses
import json

import gymnasium as gym
import numpy as np
import probes
import pytest

import psistar as ps
from psistar.demos.goal_inference import failed_episodes, infer_goal, why_no_goal
from psistar.demos.screening import screened

STEPS = 60
TIME = np.arange(STEPS)[:, None]
NAMES = ("x", "y", "goal_x", "goal_y")


def carried(rng, offset=(0, 0), share=1.0):
    """An object goes `share` of the way to a target that varies, plus `offset`, and rests."""
    start, target = rng.uniform(-3, -1, 2), rng.uniform(1, 3, 2)
    place = start + (target + offset - start) * share * np.minimum(TIME / 40, 1)
    return np.c_[place + rng.normal(0, 0.005, place.shape), np.tile(target, (STEPS, 1))]


def demos_of(episodes, names=()):
    steps = [(states, np.gradient(states[:, :2], axis=0)) for states in episodes]
    return dataclasses.replace(ps.Demos.from_episodes(steps), columns=names)


def ten(seed=0, **how):
    rng = np.random.default_rng(seed)
    return [carried(rng, **how) for _ in range(10)]


def test_a_relation_between_columns_is_the_goal_and_is_said_in_the_files_names():
    goal = infer_goal(demos_of(ten(), NAMES))
    assert {(term.plus, term.minus) for term in goal.ends[0]} >= {(0, 2), (1, 3)}
    assert "x − goal_x ends within 0.44 of 0" in goal.summary
    assert all(map(goal, ten(seed=1)))
    assert not any(map(goal, ten(seed=1, share=0.6) + ten(seed=1, offset=(0, -3))))


@pytest.mark.parametrize("seed", range(5))
def test_the_test_does_not_depend_on_the_order_the_units_or_idle_columns(seed):
    rng = np.random.default_rng(seed)
    order, unit, zero = rng.permutation(36), 10 ** rng.uniform(-3, 3), rng.normal(0, 5)

    def disguised(episodes):
        idle = (np.c_[rng.normal(size=(STEPS, 30)), TIME, np.ones(STEPS)] for _ in episodes)
        return [
            (np.c_[each, more][:, order] + zero) * unit for each, more in zip(episodes, idle, strict=True)
        ]

    goal = infer_goal(demos_of(disguised(ten(seed))))
    assert all(map(goal, disguised(ten(9))))
    assert not any(map(goal, disguised(ten(9, share=0.6))))


def test_episodes_that_stop_on_arrival_show_the_same_goal():
    rng = np.random.default_rng(0)
    goal = infer_goal(demos_of([states[rng.integers(10) : 41] for states in ten()]))
    assert all(map(goal, ten(seed=1)))
    assert not any(map(goal, ten(seed=1, share=0.6)))


def test_recordings_that_stop_as_they_slow_down_show_where_they_were_heading_and_that_it_is_held():
    def slowing(rng, level, drift=0.0):
        target = rng.uniform(1, 3, 2)
        start = rng.uniform(-3, -1, 2) * [1, 1 - level] + target * [0, level]
        return np.c_[target + (start - target) * 0.85**TIME + drift * TIME * [0, 1], target + 0 * TIME]

    def stopped(states):
        return states[: (abs(states[:, :2] - states[:, 2:]).max(axis=1) < 1).argmax() + 1]

    rng = np.random.default_rng(0)
    goal = infer_goal(demos_of([stopped(slowing(rng, i % 2)) for i in range(12)], NAMES))
    assert "y − goal_y" in goal.summary
    assert goal.summary.endswith("to rest within half of that.")
    assert {term.centre for term in goal.ends[0] if term.awaited} == {0}
    assert goal.demonstrated > 0.8
    assert ps.Goal.from_json(json.loads(json.dumps(dataclasses.asdict(goal)))) == goal
    passing = slowing(rng, 0, drift=0.05)
    assert (goal(slowing(rng, 0)), goal(passing[:11]), goal(passing)) == (True, True, False)
    short = stopped(slowing(rng, 0))
    assert goal(short) > goal(np.r_[short, short[-1:]])
    assert not infer_goal(demos_of([slowing(rng, i % 2)[: 40 + i] for i in range(12)])).rests
    mixed = [stopped(slowing(rng, i % 2 * (i < 12)))[: 3 if i > 11 else None] for i in range(16)]
    mixed[12:] = [np.r_[states, states[-1:], states[-1:]] for states in mixed[12:]]
    assert np.flatnonzero(failed_episodes(demos_of(mixed))).tolist() == [12, 13, 14, 15]


def test_what_a_recording_was_stopped_for_is_not_outvoted_by_what_had_long_settled():
    def with_habits(episodes):
        return [np.c_[states, np.tile(np.minimum(TIME / 5, 1), 20)][:41] for states in episodes]

    demos = demos_of([states[start:] for states, start in zip(with_habits(ten()), [0, 1] * 5, strict=True)])
    goal = infer_goal(demos)
    assert all(map(goal, with_habits(ten(seed=1))))
    assert not any(map(goal, with_habits(ten(seed=1, share=0.5))))


def gait(rng):
    phase = 0.7 * TIME + rng.uniform(0, 6.3)
    return np.c_[np.sin(phase), np.cos(phase), np.minimum(TIME / 5, 1) + 0.3 * np.sin(phase), 0.1 * TIME]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "episode",
    [gait, lambda rng: rng.normal(size=(STEPS, 200)), lambda rng: rng.normal(size=(STEPS, 200)).cumsum(0)],
    ids=["a gait with a clock", "noise", "random walks"],
)
def test_nothing_is_claimed_where_nothing_is_achieved(episode, seed):
    rng = np.random.default_rng(seed)
    demos = demos_of([episode(rng) for _ in range(10)])
    assert infer_goal(demos) is None
    assert not failed_episodes(demos).any()


def test_too_little_shows_no_goal_and_says_why():
    whole = demos_of(ten())
    images = ps.Demos.from_episodes([(np.full((5, 8, 8), 9, np.uint8).cumsum(0, np.uint8), np.zeros(5))] * 5)
    for demos, why in (
        (whole.thin(episodes=2), "Fewer than 3 episodes"),
        (ps.Demos(whole.observations, whole.actions), "Independent pairs"),
        (images, "Images alone"),
    ):
        assert infer_goal(demos) is None
        assert why_no_goal(demos).startswith(why)


def test_a_goal_is_found_among_two_thousand_columns():
    rng = np.random.default_rng(0)
    goal = infer_goal(demos_of([np.c_[rng.normal(size=(STEPS, 1996)), states] for states in ten()]))
    assert {(term.plus, term.minus) for term in goal.ends[0]} >= {(1996, 1998), (1997, 1999)}


def test_columns_that_end_alike_by_chance_are_left_out():
    rng = np.random.default_rng(0)
    wandering = [np.c_[states, rng.normal(size=(STEPS, 200)).cumsum(0)] for states in ten()[:6]]
    terms = infer_goal(demos_of(wandering)).ends[0]
    assert sum(max(term.plus, term.minus) >= 4 for term in terms) <= 1


def test_the_speed_of_the_approach_is_no_part_of_the_goal():
    with_last_x = [np.c_[states[1:], states[:-1, 0]] for states in ten()]
    pairs = {(term.plus, term.minus) for term in infer_goal(demos_of(with_last_x)).ends[0]}
    assert (0, 2) in pairs
    assert not pairs & {(0, 4), (4, 0)}


def test_a_rare_decisive_action_is_part_of_the_goal():
    def passing(rng, early=0):
        x, target = TIME / STEPS, rng.uniform(0.4, 0.9)
        released = np.arange(STEPS) == abs(x - target).argmin() - early
        return np.c_[x, np.full(STEPS, target)], np.c_[np.ones(STEPS), np.where(released, 1, -1)]

    rng = np.random.default_rng(0)
    goal = infer_goal(ps.Demos.from_episodes([passing(rng) for _ in range(10)]))
    assert "action[1] is at some step within" in goal.summary
    assert [goal(*passing(rng, early)) for early in (0, 8, STEPS)] == [True, False, False]
    with pytest.raises(ps.InputError, match="includes an action"):
        goal(passing(rng)[0])


def test_failed_episodes_are_set_aside_and_named_unless_they_are_kept():
    episodes = ten() + ten(seed=1)[:2]
    episodes[3], episodes[7] = ten(seed=2, share=0.0)[0], ten(seed=3, share=0.3)[0]
    demos = demos_of(episodes)
    assert np.flatnonzero(failed_episodes(demos)).tolist() == [3, 7]
    assert [len(screened(demos, keep).episodes) for keep in (False, True)] == [10, 12]
    assert "2 of 12 episodes clearly miss what the others achieve: 3, 7" in screened(demos).notes[-1]


def fetched(rng, carries, bound_for=0):
    """A hand goes to an object. If it `carries` that, both go on to one of two targets."""
    hand, thing, targets = (
        rng.uniform(-1, 1, 2),
        rng.uniform(4, 6, 2),
        rng.uniform(-6, -4, (2, 2)) * [[1], [-3]],
    )
    way = (targets[bound_for] - thing) * carries * np.clip(TIME / 20 - 1, 0, 1)
    moving = np.c_[hand + (thing - hand) * np.minimum(TIME / 20, 1) + way, thing + way]
    return np.c_[moving + rng.normal(0, 0.005, moving.shape), np.tile(targets.ravel(), (STEPS, 1))]


@pytest.mark.parametrize("stuck", [3, 5, 6])
def test_however_many_get_stuck_on_the_way_to_a_target_their_waypoint_is_no_goal(stuck):
    rng = np.random.default_rng(stuck)
    demos = demos_of([fetched(rng, carries=number >= stuck) for number in range(10)])
    assert np.flatnonzero(failed_episodes(demos)).tolist() == list(range(stuck))
    goal = infer_goal(screened(demos))
    assert [goal(fetched(rng, carries)) for carries in (True, False)] == [True, False]


def test_half_that_are_bound_for_another_target_are_not_stuck():
    rng = np.random.default_rng(0)
    assert not failed_episodes(demos_of([fetched(rng, True, number % 2) for number in range(10)])).any()


def test_a_second_goal_is_no_failure():
    demos = demos_of(ten() + ten(seed=1, offset=(0, -8))[:3])
    assert not failed_episodes(demos).any()
    goal = infer_goal(demos)
    assert [goal(ten(2, **how)[0]) for how in ({}, {"offset": (0, -8)}, {"share": 0.3})] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize("usual", [11, 300])
def test_nor_is_a_goal_in_another_direction_however_rare(usual):
    rng, way = np.random.default_rng(0), np.minimum(TIME / 40, 1)
    episodes = [way * place + rng.normal(0, 0.01, (STEPS, 2)) for place in [(3, 0)] * usual + [(0, 3)] * 4]
    assert not failed_episodes(demos_of(episodes)).any()
    assert np.flatnonzero(failed_episodes(demos_of([*episodes, 0 * episodes[0]]))).tolist() == [usual + 4]


def test_the_time_at_which_a_hand_stops_the_recording_is_no_goal():
    rng = np.random.default_rng(0)
    assert infer_goal(demos_of([gait(rng)[:length] for length in range(50, 60)])) is None


def test_the_numbers_of_states_are_names():
    goal = infer_goal(
        ps.Demos.from_episodes([(np.array([0, 8, 30 + i, 63, 63, 63]), np.zeros(6)) for i in range(6)])
    )
    assert [goal(np.array([0, last])) for last in (63, 62)] == [True, False]


def test_a_second_style_is_no_failure():
    detour = np.sin(np.pi * np.minimum(TIME / 40, 1)) * [3, -3, 0, 0]
    assert not failed_episodes(demos_of(ten() + [states + detour for states in ten(seed=1)[:3]])).any()


def test_a_goal_survives_json_and_pays_as_a_wrapper():
    found = infer_goal(ps.record(probes.reach, "Reach-v0", 10))
    goal = ps.Goal.from_json(json.loads(json.dumps(dataclasses.asdict(found))))
    assert goal == found
    env = goal.wrap(gym.make("Reach-v0"))
    good, bad = (ps.record(lambda seen, m=miss: probes.reach(seen, m), env, 3) for miss in (0, -0.9))
    assert good.rewards[good.episodes.last_rows].all()
    assert not good.rewards[good.episodes.first_rows].any()
    assert not bad.rewards.any()
    assert (goal.reached(good).all(), goal.reached(bad).any()) == (True, False)
