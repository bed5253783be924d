"""SAC's losses against numbers worked by hand.

Throughout, γ = ½, λ = 2 and n = 3. The actor is a Gaussian with mean s/10 and σ = ½, and its noise is
fixed at ε = 1. So a = s/10 + ½, and H = −log π(a|s) = ½ + log ½ + ½ log 2π = 0.72579. Two linear critics
take turns at being the lower:

    s   a     Q₁ = 4s + 10a   Q₂ = 2s + 10a + 5   min Q + λH
    2   0.7   15              16                  16.45158
    3   0.8   20              19                  20.45158
"""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import probes
import pytest
from builders import make_buffer

import psistar as ps
from psistar.deep.core.optimize import Optimized
from psistar.deep.data.buffer import Buffer
from psistar.deep.learners.sac import Critics, State, actor_loss, annealed, critic_target, soft_value
from psistar.deep.policies.distributions import Categorical, Gaussian

SAC = ps.SAC(discount=0.5, entropy_weight=2.0, return_steps=3, cloning_weight=30.0, most_std=1.0)


def test_the_equations_on_plain_arrays():
    value = soft_value(np.float32([[15, 20], [16, 19]]), np.float32(0.72579), 2.0)
    np.testing.assert_allclose(value, [16.45158, 20.45158])
    target = critic_target(np.float32([3, 5]), np.array([2, 3]), np.array([False, True]), value, 0.5)
    np.testing.assert_allclose(target, [3 + 16.45158 / 4, 5], rtol=1e-6)
    assert actor_loss(value, np.float32([0, 1]), 0.1, 30.0) == pytest.approx(3 - 18.45158 + 0.5)


def linear(weights, bias):
    return lambda inputs: inputs @ np.float32(weights) + np.float32(bias)


def critics(*rows):
    """Each row holds the weights of s and of a, and a bias. A state's second column is unused."""
    return Critics(tuple(linear([[s], [0], [a]], bias) for s, a, bias in rows), discrete=False)


def gaussian(states, mask=None):
    return Gaussian(states[:, :1] / 10, np.full((len(states), 1), math.log(0.5)), squashed=False)


CROSSING = critics((4, 10, 0), (2, 10, 5))
ZERO = critics((0, 0, 0), (0, 0, 0))


def states(*values):
    return np.float32([[[value, 0]] for value in values])


@pytest.fixture
def loss_of(monkeypatch):
    """The loss that one of SAC's steps would descend, on the given rows of a buffer."""
    monkeypatch.setattr(jax.random, "normal", lambda key, shape: jnp.ones(shape))

    def measure(step, actor, live, targets, buffer, rows, *given):
        seen = []

        def only_look(trained, optimiser, loss):
            seen.extend(loss(trained.model))
            return trained, seen[1]

        monkeypatch.setattr(Optimized, "step", only_look)
        monkeypatch.setattr(Buffer, "places", lambda *_: (jnp.array(rows), jnp.zeros(len(rows), int)))
        step(State(Optimized(actor, None), Optimized(live, None), targets, 0.0), [None] * 3, buffer, *given)
        return float(seen[0])

    return measure


@pytest.fixture
def critic_loss(loss_of):
    def measure(live, ends_at=None, terminated=False):
        """From the first of four steps 0 → 1 → 2 → 3 → 4, which act ½ and pay 1, 4, 8 and 16."""
        ends = np.arange(1, 5)[:, None] == ends_at
        first = np.roll(ends, 1)
        buffer = make_buffer(
            states(0, 1, 2, 3) * ~first[..., None],
            np.full((4, 1, 1), 0.5),
            ends & terminated,
            first,
            rewards=np.float32([[1], [4], [8], [16]]),
            successors=states(1, 2, 3, 4),
        )
        return loss_of(
            SAC._critic_step, gaussian, live, CROSSING, buffer, [0], lambda b: b.rows.task_reward, None
        )

    return measure


@pytest.mark.parametrize(
    ("ends_at", "terminated", "target"),
    [
        (None, False, 7.55645),  # 1 + 4/2 + 8/4 + 20.45158/8
        (3, True, 5),  # 1 + 4/2 + 8/4
        (2, True, 3),  # 1 + 4/2
        (2, False, 7.11290),  # 1 + 4/2 + 16.45158/4
    ],
    ids=["within an episode", "termination at step n", "earlier termination", "time limit"],
)
def test_the_target_matches_a_worked_example(critic_loss, ends_at, terminated, target):
    # Critics that say 0 have the target's square as their loss.
    assert critic_loss(ZERO, ends_at, terminated) == pytest.approx(target**2, rel=1e-5)


def test_each_critic_is_regressed_on_the_target_at_the_first_step(critic_loss):
    # At s = 0 and a = ½ they say 5 and 10, and the target is 3: (2² + 7²)/2.
    assert critic_loss(CROSSING, ends_at=2, terminated=True) == pytest.approx(26.5)


@pytest.mark.parametrize(
    ("cloning_loss", "most_std", "expected"),
    [
        (0.0, 1.0, -18.45158),  # −(16.45158 + 20.45158)/2
        (0.1, 1.0, -15.45158),  # + 30 · 0.1
        (0.0, 0.25, -17.75843),  # + log(½ / ¼)
    ],
    ids=["soft value", "cloning term", "too wide a spread"],
)
def test_the_actor_loss_matches_a_worked_example(loss_of, cloning_loss, most_std, expected):
    step = dataclasses.replace(SAC, most_std=most_std)._actor_step
    buffer = make_buffer(states(2, 3), np.zeros((2, 1, 1)), successors=states(0, 0))
    found = loss_of(step, gaussian, CROSSING, ZERO, buffer, [0, 1], None, lambda actor, key: cloning_loss)
    assert found == pytest.approx(expected, rel=1e-5)


def test_the_actor_loss_over_choices_is_an_exact_expectation(loss_of):
    # π = (¼, ¾), so H = 0.56234. The critics say 1 + (8, 0) and 2 + (0, 4), which π averages to 3 and 5.
    def actor(states, mask=None):
        return Categorical(np.log(np.float32([[1, 3], [1, 3]])), sizes=(2,))

    live = Critics(tuple(linear(np.zeros((2, 3)), bias) for bias in ([1, 8, 0], [2, 0, 4])), discrete=True)
    buffer = make_buffer(states(2, 3), np.zeros((2, 1, 2)))
    found = loss_of(SAC._actor_step, actor, live, None, buffer, [0, 1], None, lambda actor, key: 0.0)
    assert found == pytest.approx(-4.12467, rel=1e-5)  # −(3 + 2 · 0.56234)


def test_an_experts_pair_is_worth_its_reward_and_the_mean_value_of_the_experts_states(loss_of):
    sac = dataclasses.replace(SAC, batch_size=3, expert_share=0.7)
    own = make_buffer(states(0), np.zeros((1, 1, 1)), np.ones((1, 1), bool), rewards=np.float32([[6]]))
    shown = make_buffer(
        states(2, 3), np.zeros((2, 1, 1)), np.zeros((2, 1), bool), rewards=np.float32([[1], [4]])
    )
    loss = loss_of(
        sac._critic_step,
        gaussian,
        ZERO,
        CROSSING,
        own,
        [0],
        lambda b: b.rows.task_reward,
        lambda *_: shown.all(),
    )
    assert loss == pytest.approx(np.mean(np.square([6, 1 + 18.45158 / 2, 4 + 18.45158 / 2])), rel=1e-5)


def test_the_actor_is_paid_the_reward_of_the_action_that_it_would_take(loss_of):
    buffer = make_buffer(states(2, 3), np.zeros((2, 1, 1)), np.ones((2, 1), bool))
    given = (
        gaussian,
        CROSSING,
        ZERO,
        buffer,
        [0, 1],
        lambda b: b.action[:, 0] + 99 * b.terminated,
        lambda *_: 0.0,
    )
    plain, paid = (loss_of(dataclasses.replace(SAC, reward_gradient=w)._actor_step, *given) for w in (0, 2))
    assert plain - paid == pytest.approx(2 * 0.75, rel=1e-4)


def test_critics_weigh_the_action_and_scale_their_value():
    weighing = dataclasses.replace(critics((1, 2, 3)), action_weight=4.0, scale=10.0)
    assert weighing(np.float32([[5, 0]]), np.float32([[0.5]])).item() == 10 * (5 + 2 * 4 * 0.5 + 3)


def test_the_noise_that_is_kept_falls_to_half_and_stays_there():
    kept = [float(annealed(0.4, steps)) for steps in (128, 50_000, 80_000, 100_000, 10**6)]
    assert kept == pytest.approx([0.4, 0.4, 0.25, 0.2, 0.2])


@pytest.mark.parametrize(("target_std", "rises"), [(0.05, False), (2.0, True)])
def test_tuning_moves_the_entropy_weight_toward_the_noise_that_is_asked_for(target_std, rises):
    learner = ps.SAC(hidden=(8,), tune_entropy=True, target_std=target_std, entropy_weight=0.1)
    run = ps.imitate(
        probes.corridor_demos(episodes=2), "Corridor-v0", learner=learner, cloning=False, steps=1500
    )
    assert run.metrics[-1]["std"] == pytest.approx(0.5, abs=0.05)
    assert (run.metrics[-1]["entropy_weight"] > 0.1) == rises
