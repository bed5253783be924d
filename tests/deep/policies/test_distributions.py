import jax
import numpy as np
import pytest
from builders import make_policy
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from psistar import SAC
from psistar.deep.policies.distributions import FORBIDDEN, REACH, Categorical, Gaussian
from psistar.deep.policies.scaling import fit_action_scaler

quick = settings(max_examples=30, deadline=None, derandomize=True)
means, log_stds = st.floats(-2, 2), st.floats(-1.5, 0.5)


def gaussian(mean, log_std, squashed=False, rows=1):
    return Gaussian(np.full((rows, 1), mean, np.float32), np.float32([log_std]), squashed)


@quick
@given(means, log_stds, st.floats(-3, 3))
def test_a_gaussians_density_is_scipys(mean, log_std, draw):
    expected = stats.norm(mean, np.exp(log_std)).logpdf(draw)
    assert gaussian(mean, log_std).log_prob(np.float32([[draw]]))[0] == pytest.approx(
        expected, rel=1e-4, abs=1e-4
    )


@quick
@given(means, log_stds)
def test_a_squashed_density_integrates_to_one_over_actions(mean, log_std):
    draws = np.linspace(-8, 8, 4001)
    density = np.exp(gaussian(mean, log_std, squashed=True).log_prob(np.float32(draws[:, None])))
    assert np.trapezoid(density, REACH * np.tanh(draws)) == pytest.approx(1, abs=2e-3)


@quick
@given(means, log_stds, means, log_stds)
def test_kl_is_the_expected_log_ratio(mean, log_std, other_mean, other_log_std):
    p, q, x = gaussian(mean, log_std), gaussian(other_mean, other_log_std), np.linspace(-14, 14, 4001)
    log_p, log_q = (np.asarray(side.log_prob(np.float32(x[:, None]))) for side in (p, q))
    assert p.kl(q)[0] == pytest.approx(np.trapezoid(np.exp(log_p) * (log_p - log_q), x), rel=1e-3, abs=1e-3)


def test_draws_of_independent_choices_follow_their_probabilities():
    probs = np.array([0.2, 0.8, 0.5, 0.3, 0.2])
    choices = Categorical(np.tile(np.float32(np.log(probs)), (20_000, 1)), (2, 3))
    np.testing.assert_allclose(choices.draw(np.random.default_rng(0)).mean(axis=0), probs, atol=0.01)
    entropy = choices.differentiable_action(jax.random.key(0))[1][0]
    assert entropy == pytest.approx(stats.entropy(probs[:2]) + stats.entropy(probs[2:]))


@pytest.mark.parametrize("squashed", [False, True])
def test_an_expert_on_its_bounds_has_a_finite_likelihood_and_can_be_matched(squashed):
    on_bound, beyond = np.ones((1, 1), np.float32), gaussian(3.0, 0.0, squashed)
    assert np.isfinite(beyond.log_prob(beyond.draw_behind(on_bound)))
    assert beyond.mode() == 1
    assert beyond.cloning_loss(on_bound) == 0
    assert beyond.cloning_loss(-on_bound) > 4


@quick
@given(st.floats(-50, 50), st.floats(1e-3, 50), st.sampled_from([np.float32, np.float64]))
def test_no_action_leaves_the_bounds(low, span, dtype):
    space = spaces.Box(dtype(low), dtype(low + span), (2, 1), dtype)
    policy, rng = make_policy(SAC(hidden=(4,), initial_std=2.0).architecture, space), np.random.default_rng(0)
    extremes = policy.actions.decode(np.float32([[-1, 1], [1, -1]]))
    assert all(map(space.contains, [*policy(rng.normal(0, 100, (20, 2)), rng), *extremes]))


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(np.float32([[6, 4], [0, -3]]), np.float32([[14, 6], [10, 8]])),
        spaces.Box(-np.inf, np.inf, (2,)),
        spaces.Box(0, 9, (2,), np.int64),
        spaces.Discrete(4, start=-2),
        spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[0, 5], [-1, 0]]),
        spaces.MultiBinary(3),
    ],
    ids=str,
)
def test_actions_survive_encoding(space):
    space.seed(0)
    given = np.array([space.sample() for _ in range(30)])
    codec = fit_action_scaler(space, given)
    decoded = codec.decode(codec.encode(given))
    np.testing.assert_allclose(decoded, given, atol=1e-5)
    assert decoded.dtype == space.dtype


def test_a_saturated_choice_is_drawn_back_unless_it_is_forbidden():
    def pull(*logits):
        return jax.grad(lambda each: Categorical(each[None], (3,)).excess(1.0)[0])(np.float32(logits))

    assert pull(0, -40, -1)[1] == pytest.approx(-1 / 3)
    assert not pull(0, -5, -1).any()
    assert not pull(0, FORBIDDEN, -1).any()
