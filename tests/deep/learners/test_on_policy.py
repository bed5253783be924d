import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from builders import explored_buffer, make_policy, no_cloning
from gymnasium import spaces
from jax.flatten_util import ravel_pytree

from psistar import PPO, TRPO
from psistar.deep.learners.ppo import clipped_objective
from psistar.deep.learners.trpo import line_search, natural_step

BOTH_KINDS = pytest.mark.parametrize(
    "space", [spaces.Box(-1, 1, (2,)), spaces.Discrete(3)], ids=["box", "discrete"]
)


def first_action(batch):
    return batch.action[:, 0]


def one_update(learner, space, reward=first_action):
    policy = make_policy(learner.architecture, space)
    buffer, state = explored_buffer(policy), learner.init(np.random.default_rng(0), policy)
    new, metrics = eqx.filter_jit(learner.update)(state, jax.random.key(0), buffer, reward, no_cloning)
    states = buffer.all().state
    return policy.actor(states), new.actor(states), metrics


@BOTH_KINDS
def test_ppos_first_ratio_is_one(space):
    """With a single gradient step, every ratio is seen before anything has moved."""
    before, after, metrics = one_update(PPO(hidden=(4,), epochs=1, batch_size=64, clip=1e-5), space)
    assert metrics["clipped"] == 0
    assert before.kl(after).mean() > 0


def test_ppo_gains_nothing_past_the_clip_but_still_pays_for_losses():
    ratio, advantage = jnp.array([2.0, 2.0, 0.5, 0.5]), jnp.array([1.0, -1.0, 1.0, -1.0])
    assert clipped_objective(ratio, advantage, 0.2) == pytest.approx((1.2 - 2 + 0.5 - 0.8) / 4)


def test_trpos_step_matches_an_explicit_fisher_matrix():
    actor = make_policy(TRPO(hidden=(2,)).architecture, spaces.Discrete(3)).actor
    rng = np.random.default_rng(0)
    states = jnp.float32(rng.normal(size=(20, 2)))
    theta, unravel = ravel_pytree(actor)
    # F = E_s Σ_a π(a|s) ∇log π ∇log πᵀ
    scores = np.asarray(jax.jit(jax.jacobian(lambda t: jax.nn.log_softmax(unravel(t)(states).logits)))(theta))
    probs = np.asarray(jax.nn.softmax(actor(states).logits))
    fisher = np.einsum("sa,sai,saj->ij", probs, scores, scores) / 20 + 0.1 * np.eye(len(theta))
    gradient = np.float32(rng.normal(size=len(theta)))
    direction = np.linalg.solve(fisher, gradient)
    expected = direction * np.sqrt(2 * 0.01 / (direction @ fisher @ direction))

    def kl(t):
        return actor(states).kl(unravel(t)(states)).mean()

    found = jax.jit(lambda g: natural_step(g, kl, theta, 0.01, 0.1, 30))(gradient)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@BOTH_KINDS
def test_trpo_keeps_its_kl_bound_and_moves_toward_the_reward(space):
    before, after, _ = one_update(TRPO(hidden=(4,), max_kl=0.05, damping=1e-3, gae_lambda=0.0), space)
    assert 0 < before.kl(after).mean() <= 0.05
    drawn = [side.differentiable_action(jax.random.key(0))[0][:, 0].mean() for side in (before, after)]
    assert drawn[1] > drawn[0]


def test_the_line_search_halves_until_the_bound_holds_or_gives_up():
    zero, one = jnp.zeros(1), jnp.ones(1)
    assert line_search(jnp.sum, lambda t: t @ t, zero, one, 1.0, 0.1, 10) == 0.25
    assert line_search(lambda t: -t.sum(), lambda t: t @ t, zero, one, 1.0, 0.1, 10) == 0


def test_the_entropy_weight_widens_the_policy():
    before, after, _ = one_update(
        TRPO(hidden=(4,), entropy_weight=1.0, gae_lambda=0.0),
        spaces.Box(-1, 1, (2,)),
        lambda b: 0 * first_action(b),
    )
    assert after.log_std.sum() > before.log_std.sum() + 0.05
