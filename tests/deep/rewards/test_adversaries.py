import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from builders import make_buffer, make_policy
from gymnasium import spaces
from scipy.spatial.distance import jensenshannon

from psistar import AIRL, FEM, GAIL, GTAL, SAC, Game, InputError
from psistar.deep.rewards.discriminator import bernoulli_entropy, gradient_penalty

POINTS = np.float32([[-1, 0], [0, 1], [1, 0]])
EXPERT, LEARNER = np.array([6, 3, 1]), np.array([1, 3, 6])


def visits(counts, ending_rate=0.0):
    states = np.repeat(POINTS, counts, axis=0)[:, None]
    return make_buffer(states, np.zeros((len(states), 1, 1)), ending_rate=ending_rate)


def trained(adversary, expert, learner, round_steps=10):
    """Its reward at each of the points, and its metrics, after a second round."""
    game = Game(make_policy(SAC(hidden=(4,)).architecture, spaces.Box(-1, 1, (1,))), 0.9, 0.1, round_steps)
    state, update = adversary.init(np.random.default_rng(0), game, expert), eqx.filter_jit(adversary.update)
    for seed in range(2):
        state, metrics = update(state, jax.random.key(seed), game, expert, learner)
    return adversary.reward(state, visits([1, 1, 1]).all()), metrics, state


UNREGULARISED = {
    "hidden": (16,),
    "gradient_penalty": 0.0,
    "update_every": 1,
    "batch_size": 1024,
    "learning_rate": 5e-3,
}


def test_the_discriminators_optimum_is_the_log_ratio_and_its_loss_gives_jensen_shannon():
    reward, metrics, state = trained(
        GAIL(reward_form="logit", **UNREGULARISED), visits(EXPERT), visits(LEARNER), 300
    )
    np.testing.assert_allclose(reward.step, np.log(EXPERT / LEARNER), atol=0.12)
    assert metrics["discriminator_loss"] == pytest.approx(
        np.log(4) - 2 * jensenshannon(EXPERT, LEARNER) ** 2, abs=0.01
    )
    # The paper's D is the probability of the learner, and its reward is −log D.
    papers = GAIL().reward(state, visits([1, 1, 1]).all()).step
    np.testing.assert_allclose(papers, -np.log(LEARNER / (EXPERT + LEARNER)), atol=0.12)


@pytest.mark.parametrize("adversary", [GAIL(hidden=(4,)), FEM(smoothing=0.0), GTAL(smoothing=0.0)], ids=type)
def test_ending_pays_when_the_expert_ends_more_often_and_costs_when_it_ends_less(adversary):
    finishing, _, _ = trained(adversary, visits(EXPERT, 0.1), visits(EXPERT, 0.01))
    surviving, _, _ = trained(adversary, visits(EXPERT, 0.0), visits(EXPERT, 0.1))
    assert finishing.absorbing > finishing.step.max()
    assert surviving.absorbing < surviving.step.min()


def test_the_discriminators_regularisers_match_worked_examples():
    assert gradient_penalty(np.float32([[3, 4], [0, 1]])) == 13
    # σ(0) = ½ and σ(log 3) = ¾.
    assert bernoulli_entropy(np.float32([0, np.log(3)])) == pytest.approx((0.693147 + 0.562335) / 2)


def position(observations, actions):
    return observations


def test_fem_points_along_the_gap_in_the_users_features():
    _, metrics, state = trained(
        FEM(features=position, batch_size=20_000, smoothing=0.0, step_size=None),
        visits(EXPERT),
        visits(LEARNER),
    )
    np.testing.assert_allclose(state.weights, [-1, 0, 0], atol=0.03)
    assert metrics["feature_gap"] == pytest.approx(1 / np.repeat(POINTS[:, 0], EXPERT).std(), rel=0.03)


def test_gtal_rewards_the_worst_feature_alone_whichever_its_sign():
    np.testing.assert_allclose(GTAL(sharpness=1e6).weights(jnp.array([0.3, -0.4, 0.1])), [0, -1, 0])
    assert np.abs(GTAL().weights(jnp.array([0.3, -0.4, 0.1]))).sum() <= 1


def test_a_failing_feature_function_is_named_before_training():
    with pytest.raises(InputError, match=r"feature function failed.*jax\.numpy"):
        trained(
            FEM(features=lambda observations, actions: np.sin(observations)), visits(EXPERT), visits(LEARNER)
        )


def test_airls_shaping_telescopes_so_only_g_ranks_whole_episodes():
    game = Game(make_policy(SAC(hidden=(4,)).architecture, spaces.Box(-1, 1, (1,))), 0.9, 0.1, 1)
    f = AIRL().init(np.random.default_rng(0), game, visits(EXPERT)).scorer.model
    episode = (
        visits([1, 1, 1]).all()._replace(next_state=np.roll(POINTS, -1, 0), terminated=np.arange(3) == 2)
    )
    discounts = 0.9 ** np.arange(3)
    expected = discounts @ f.g(POINTS)[:, 0] - f.h(POINTS)[0, 0]
    assert discounts @ f(f.inputs(episode)) == pytest.approx(expected, abs=1e-6)
    assert abs(f.h(POINTS)[0, 0]) > 1e-4
