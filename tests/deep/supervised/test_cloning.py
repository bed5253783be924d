import numpy as np
import pytest

import psistar as ps


def test_cloning_recovers_a_controller_from_columns_of_very_different_scale():
    rng = np.random.default_rng(0)
    units = np.array([1e-4, 1e4, 0])

    def pairs(count):
        x = rng.normal(size=(count, 3))
        return x * units + [0, 5e4, 7], 10 + np.stack([x[:, 0] - x[:, 1], np.abs(x[:, 0])], axis=1)

    run = ps.imitate(ps.Demos(*pairs(400)), method=ps.BC(hidden=(32,), updates=1500))
    observations, actions = pairs(200)
    assert np.abs(run.policy(observations) - actions).mean() < 0.06
    assert run.outcome.stopped == "cloned"
    assert "unchecked" in run.outcome.verdict


def test_the_held_out_pairs_stop_it_from_learning_noise():
    rng = np.random.default_rng(0)
    demos, unseen = ps.Demos(rng.normal(size=(400, 8)), rng.normal(size=(400, 1))), rng.normal(size=(500, 8))

    def spread(validation):
        method = ps.BC(hidden=(64,), updates=3000, weight_decay=0.0, validation=validation, teacher=False)
        return ps.imitate(demos, method=method).policy(unseen).std()

    assert spread(validation=0.25) < 0.6 * spread(validation=0.0)


def test_a_policy_refuses_an_observation_of_the_wrong_shape():
    policy = ps.imitate(ps.Demos(np.eye(3), [0, 1, 2]), method=ps.BC(hidden=(4,), updates=300)).policy
    assert policy(np.eye(3)).tolist() == [0, 1, 2]
    assert policy([0, 1, 0]) == 1
    with pytest.raises(ps.InputError, match=r"shape \(4,\).*\(3,\)"):
        policy(np.zeros(4))


@pytest.mark.parametrize("teacher", [False, True])
def test_a_column_that_never_varied_has_no_say(teacher):
    x = np.linspace(-1, 1, 50)
    demos = ps.Demos(np.c_[x, np.full(50, 3.0)], x[:, None] ** 2)
    policy = ps.imitate(demos, method=ps.BC(updates=200, teacher=teacher, hidden=(8,))).policy
    assert policy([0.5, 3.0]) == policy([0.5, -4.0]) != policy([0.9, 3.0])
