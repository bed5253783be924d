import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from tabular.small_mdps import random_mdp

from psistar import tabular
from psistar.demos import Demos
from psistar.errors import InputError
from psistar.tabular import graphs


def halves():
    return np.full((2, 3, 2), 0.5)


def changed(array, index, value):
    array[index] = value
    return array


def test_dense_and_sparse_transitions_are_one_mdp():
    mdp = random_mdp(np.random.default_rng(0))
    same = tabular.MDP(sparse.csr_matrix(mdp.dense_transitions.reshape(18, 6)), mdp.start, 0.9)
    np.testing.assert_allclose(same.dense_transitions, mdp.dense_transitions)


def test_the_callers_arrays_are_left_alone():
    matrix = sparse.csr_array(halves().reshape(6, 2))
    tabular.MDP(matrix, 0, 0.9, terminal=[1])
    assert (matrix.toarray() == 0.5).all()


def test_single_precision_rows_do_not_leak_mass():
    mdp = tabular.MDP(np.full((3, 1, 3), 1 / 3, np.float32), 0, 0.9999)
    assert tabular.occupancy(mdp, [0, 0, 0]).sum() == pytest.approx(1e4, rel=1e-9)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transitions": changed(halves(), (1, 2, 0), 0.4)}, "state 1 under action 2 sum to 0.9"),
        ({"transitions": changed(halves(), (1, 2), 0)}, "state 1 under action 2 sum to 0.*terminal"),
        ({"transitions": changed(halves(), (1, 0), [1.5, -0.5])}, "state 1 and action 0 lead to state 1"),
        ({"transitions": changed(halves(), (0, 1, 1), np.nan)}, r"transitions\[0, 1, 1\] is nan"),
        ({"transitions": np.full((3, 2, 2), 0.5)}, r"shape \(3, 2, 2\)"),
        ({"start": [0.5, 0.4]}, "sum to 0.9"),
        ({"start": 2}, "is 2: it must be a whole number from 0 to 1"),
        ({"discount": 1.5}, "between 0 and 1"),
        ({"discount": 1}, "State 0 never leads to an end"),
        ({"horizon": 0}, "at least 1"),
        ({"horizon": 10**9}, "past the limit"),
        ({"terminal": [0, 5]}, "index 1 is 5"),
        ({"available": [[1, 0, 0], [0, 0, 0]]}, "State 1 has no available action"),
        ({"reward": np.zeros(3)}, r"shape \(3,\)"),
    ],
)
def test_a_bad_mdp_is_refused_with_the_index(changes, message):
    with pytest.raises(InputError, match=message):
        tabular.MDP(**{"transitions": halves(), "start": 0, "discount": 0.9} | changes)


@pytest.mark.parametrize(
    ("features", "expert", "message"),
    [
        (np.ones((3, 1)), Demos([0], [0]), r"shape \(3, 1\): they must be \(2, K\) or \(2, 3, K\)"),
        (sparse.eye_array(5), Demos([0], [0]), r"\(2, K\) or \(6, K\)"),
        ([[0], [np.inf]], Demos([0], [0]), r"features\[1, 0\] is inf"),
        (np.eye(2), Demos([0, 1, 2], [0, 0, 0]), "state at index 2 is 2"),
        (np.eye(2), Demos([0, 1], [0, -1]), "action at index 1 is -1"),
        (np.eye(2), Demos([0, 1], [0, 1.5]), "action at index 1 is 1.5"),
        (np.eye(2), Demos([0, 1], [0, 0], [1, 7]), "next state at index 1 is 7"),
        (
            np.eye(2),
            Demos([0, 1], [2, 2]),
            "index 1 is action 2 in state 1, where that action is unavailable",
        ),
        (np.eye(2), Demos([0, 1]), "an action index"),
        (np.eye(2), np.full((2, 3), 1 / 3), "action 2 in state 1, where it is unavailable"),
        (np.eye(2), np.eye(2, 3) / 2, "whose mass is 10 here"),
        (np.eye(2), [0, 3], "action at index 1 is 3"),
        (np.eye(2), [(0, 1), (1, 0), (1, 1)], r"shape \(3, 2\). Give recorded choices as Demos"),
        (np.eye(2), [[(0, 1), (1, 0)], [(1, 1)]], "expert must be an array of numbers"),
        (np.eye(2), np.ones(3), "2 features but 3 feature expectations"),
    ],
)
@pytest.mark.parametrize("method", [tabular.max_causal_entropy, tabular.projection])
def test_bad_features_and_choices_are_refused_with_the_index(method, features, expert, message):
    mdp = tabular.MDP(halves(), 0, 0.9, available=[[1, 1, 1], [1, 1, 0]])
    with pytest.raises(InputError, match=message):
        method(mdp, features, expert)


def test_one_action_per_state_is_a_policy_even_with_one_feature_per_state():
    mdp = tabular.gridworld(3, 0.9)
    actions = np.arange(9) % 4
    policy = np.eye(4)[actions]
    by_actions, by_policy = (tabular.projection(mdp, np.eye(9), expert) for expert in (actions, policy))
    np.testing.assert_array_equal(by_actions.weights, by_policy.weights)
    np.testing.assert_array_equal(tabular.clone(mdp, actions).policy, policy)


def test_a_wide_graph_is_known_without_ordering_it_and_a_hub_makes_none_wide(monkeypatch):
    n = 10_000
    states = np.arange(n)

    def graph(sources, targets):
        return sparse.csr_array((np.ones(len(sources)), (sources, targets)), (n, n))

    chain = graph(states[:-1], states[1:])
    hub = graph(states, np.full(n, 5))
    assert graphs.width(chain + hub + hub.T, enough=50) <= 3
    random = graph(np.repeat(states, 4), np.random.default_rng(0).integers(n, size=4 * n))
    ordered = graphs.width(random, enough=n)
    monkeypatch.delattr(graphs.csgraph, "reverse_cuthill_mckee")
    assert 50 < graphs.width(random, enough=50) <= ordered


def test_methods_refuse_sizes_past_their_limits():
    mdp = tabular.gridworld(320, 0.9)
    features, expert = sparse.eye_array(mdp.n_states), Demos([0], [0])
    for attempt in (
        lambda: tabular.finite_lp(mdp, expert),
        lambda: tabular.basis_lp(mdp, features, expert),
        lambda: tabular.lpal(mdp, features, expert),
        lambda: tabular.mwal(mdp, features, expert, rounds=10_000),
        lambda: tabular.gail(mdp, expert),
        lambda: mdp.dense_transitions,
        lambda: tabular.discretise("MountainCar-v0", 10_000, 0.9),
    ):
        with pytest.raises(InputError, match="past the limit"):
            attempt()


def test_jax_is_never_imported():
    code = "import sys, psistar.app.cli.irl; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
