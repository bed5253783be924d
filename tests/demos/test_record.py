import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from psistar.demos import Demos, End, Episodes, leaves, load_demos
from psistar.errors import InputError


def transitions(demos):
    rows, successors = demos.successors()
    return list(zip(demos.observations[rows].ravel().tolist(), successors.ravel().tolist(), strict=True))


def test_flags_give_episodes_and_a_file_may_end_mid_episode(demos):
    assert demos.episodes.steps.tolist() == [5, 3, 4]
    assert demos.episodes.ends.tolist() == [End.TERMINATED, End.TRUNCATED, End.UNKNOWN]
    assert demos.episodes.whole.tolist() == [True, True, False]
    assert demos.episodes.returns.tolist() == [5, 3, 4]


def test_lists_and_float_column_flags_are_accepted():
    demos = Demos([[0], [1], [2]], [0, 1, 0], terminals=[[0.0], [1.0], [0.0]])
    assert demos.terminals.tolist() == [False, True, False]
    assert demos.episodes.steps.tolist() == [2, 1]


def test_rows_without_ends_or_successors_are_independent_pairs():
    demos = Demos([0, 1, 2], [0, 1, 0])
    assert demos.episodes is None
    assert transitions(demos) == []


def test_both_flags_at_once_is_a_termination():
    assert Demos([0, 1], terminals=[0, 1], timeouts=[0, 1]).episodes.ends.tolist() == [End.TERMINATED]


def test_breaks_in_successors_part_episodes_but_do_not_end_them(demos):
    unflagged = Demos(demos.observations, next_observations=demos.next_observations.astype(float))
    assert unflagged.episodes.steps.tolist() == [5, 3, 4]
    assert not unflagged.episodes.whole.any()


def test_shuffled_transitions_are_not_episodes(demos):
    order = [7, 2, 4, 9, 0, 5, 11, 3, 8, 1, 6, 10]
    shuffled = Demos(
        demos.observations[order], None, demos.next_observations[order], None, demos.terminals[order]
    )
    assert shuffled.episodes is None
    assert len(shuffled.successors()[0]) == 12


@pytest.mark.parametrize(
    ("episodes", "expected"),
    [
        ([([0, 1, 2], [0, 0]), ([100, 101], [0])], [(0, 1), (1, 2), (100, 101)]),
        ([([0, 1, 2], [0, 0, 0]), ([100, 101], [0, 0]), ([7], [0])], [(0, 1), (1, 2), (100, 101)]),
        ([([0, 1, 2], [0, 0, 0]), ([100, 101], [0]), ([7], [0])], [(0, 1), (1, 2), (100, 101)]),
    ],
    ids=["final observations", "none", "some"],
)
def test_no_transition_crosses_episodes_and_no_successor_is_invented(episodes, expected):
    assert transitions(Demos.from_episodes(episodes)) == expected


def test_episodes_come_as_dicts_objects_and_lists_of_steps():
    demos = load_demos(
        [
            {"obs": [0, 1], "acts": [5, 6], "terminated": True},
            SimpleNamespace(observations=[10, 11], actions=[5, 6], truncations=[False, True]),
            [(20, 5), (21, 6)],
        ]
    )
    assert demos.actions.tolist() == [5, 6] * 3
    assert demos.episodes.ends.tolist() == [End.TERMINATED, End.TRUNCATED, End.UNKNOWN]


def test_nested_observations_are_flattened_to_sorted_paths():
    steps = [{"pos": [i, i], "arm": {"joint": i}, "pair": (i, [0.5])} for i in range(3)]
    demos = Demos(steps, [0, 1, 0])
    assert list(demos.observations) == list(leaves(steps[0])) == ["arm/joint", "pair/0", "pair/1", "pos"]
    assert demos.observations["pos"].tolist() == [[0, 0], [1, 1], [2, 2]]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"observations": [[0.0], [np.nan]]}, "observations has nan in row 1"),
        ({"observations": [0, 1], "actions": [np.inf, 0]}, "actions has inf in row 0"),
        ({"observations": {"a": [0, -np.inf]}}, "observations/a has -inf in row 1"),
        ({"observations": []}, "no rows"),
        ({"observations": {}}, "empty"),
        ({"observations": 3}, "single number"),
        ({"observations": [0, 1, 2], "actions": [0, 1]}, "3 rows but actions has 2"),
        ({"observations": {"a": [0], "b": [0, 1]}}, "differ in length"),
        ({"observations": [[0, 1], [2]]}, "ragged: row 1"),
        ({"observations": [0, "left"]}, "'left' in row 1"),
        ({"observations": [0, None]}, "'None' in row 1"),
        ({"observations": [0, 1], "terminals": [0, 0.5]}, "0.5 in row 1"),
        ({"observations": [0, 1], "rewards": [[0, 1], [0, 1]]}, "one value for each step"),
        ({"observations": [[0], [1]], "next_observations": [[0, 1], [1, 2]]}, r"\(1,\).*\(2,\)"),
        ({"observations": [0, 1], "episodes": Episodes([3], [3], [0])}, "add up to 3"),
        ({"observations": [0, 1], "terminals": [1, 0], "episodes": Episodes([2], [2], [1])}, "disagree"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(fields, message):
    with pytest.raises(InputError, match=message):
        Demos(**fields)


def test_huge_finite_values_are_not_mistaken_for_infinite():
    assert len(Demos(np.full((2, 2), 3e38, np.float32))) == 2


@pytest.mark.parametrize(
    ("episodes", "message"),
    [
        ([], "no episodes"),
        ([([0, 1, 2, 3], [0])], "Episode 0: it has 1 steps but 4 observations"),
        ([([[0]], [0]), ([[0, 1]], [0])], r"Episode 1 has observations of shape \(2,\)"),
        ([{"obs": [0], "acts": [0]}, {"obs": [0]}], "Episode 1 has no actions"),
        ([{"x": [0]}], "needs observations, but holds x"),
    ],
)
def test_bad_episodes_are_refused_by_number(episodes, message):
    with pytest.raises(InputError, match=message):
        Demos.from_episodes(episodes)


def test_the_gail_papers_200_pairs():
    steps = np.arange(6000)
    whole = Demos(steps, steps, rewards=np.ones(6000), timeouts=steps % 1000 == 999)
    thin = whole.thin(episodes=4, stride=20, seed=0)
    assert len(thin) == 200
    assert thin.episodes.steps.tolist() == thin.episodes.returns.tolist() == [1000] * 4
    assert thin.episodes.ends.tolist() == [End.TRUNCATED] * 4
    by_episode = thin.observations.reshape(4, 50)
    assert (np.diff(by_episode) == 20).all()
    assert len(set(by_episode[:, 0] % 20)) > 1
    assert thin.digest() == whole.thin(4, 20, seed=0).digest() != whole.thin(4, 20, seed=1).digest()


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    episodes=st.lists(st.tuples(st.integers(1, 12), st.booleans(), st.booleans()), min_size=1, max_size=4),
    strides=st.lists(st.integers(1, 6), min_size=1, max_size=2),
    seed=st.integers(0, 9),
)
def test_thinning_keeps_exactly_the_true_successors_and_ends(episodes, strides, seed):
    whole = Demos.from_episodes(
        {"obs": 100 * index + np.arange(steps + final), "acts": np.zeros(steps), "terminated": ended}
        for index, (steps, final, ended) in enumerate(episodes)
    )
    thin = whole
    for stride in strides:
        thin = thin.thin(stride=stride, seed=seed)
    assert transitions(thin) == [pair for pair in transitions(whole) if pair[0] in thin.observations]
    assert set(thin.observations[thin.terminals]) == set(whole.observations[whole.terminals]) & set(
        thin.observations
    )
    assert thin.episodes.ends.tolist() == whole.episodes.ends.tolist()
    assert thin.episodes.steps.tolist() == whole.episodes.steps.tolist()


def test_pairs_can_be_strided_but_have_no_episodes_to_count(demos):
    pairs = Demos(demos.observations, demos.actions)
    assert len(pairs.thin(stride=3)) == 4
    with pytest.raises(InputError, match="independent pairs"):
        pairs.thin(episodes=1)
    with pytest.raises(InputError, match="4 episodes, but there are only 3"):
        demos.thin(episodes=4)
    with pytest.raises(InputError, match="1 or more"):
        demos.thin(stride=0)


def test_the_digest_covers_what_is_learned_from_and_nothing_else(demos):
    assert replace(demos, rewards=-demos.rewards, notes=("other",)).digest() == demos.digest()
    changed = [
        replace(demos, actions=-demos.actions),
        replace(demos, next_observations=demos.next_observations + 1),
        replace(demos, terminals=demos.timeouts, timeouts=demos.terminals, episodes=None),
    ]
    assert len({demos.digest(), *(other.digest() for other in changed)}) == 4


def test_reading_and_checking_import_nothing_heavy():
    program = (
        "import sys, psistar.demos, psistar.app.cli.check, psistar.app.cli.convert;"
        "sys.exit(' '.join({'jax', 'duckdb', 'h5py', 'pyarrow', 'minari'} & sys.modules.keys()) or 0)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
