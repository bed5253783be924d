import jax
import jax.numpy as jnp
import numpy as np
import pytest
from builders import make_buffer

from psistar.deep.data.buffer import Buffer, Transitions
from psistar.deep.learners.on_policy import advantages
from psistar.deep.learners.sac import n_step_returns


def column(*values):
    return jnp.array(values)[:, None]


@pytest.mark.parametrize(
    ("terminated", "goes_on", "expected"),
    [
        # δ = r + ½V(s') − V(s) is 1 + 2 − 2, 2 + 3 − 4 and 3 + 4 − 5, and each step back weighs ¼.
        ((False, False, False), (True, True, False), (1 + (1 + 2 / 4) / 4, 1 + 2 / 4, 2)),
        # A termination at the second step drops its V(s'), and nothing after it counts.
        ((False, True, False), (True, False, False), (1 - 2 / 4, -2, 2)),
        # A time limit there keeps V(s').
        ((False, False, False), (True, False, False), (1 + 1 / 4, 1, 2)),
    ],
    ids=["within an episode", "termination", "time limit"],
)
def test_advantages_match_a_worked_example(terminated, goes_on, expected):
    rewards, values, next_values = column(1.0, 2, 3), column(2.0, 4, 5), column(4.0, 6, 8)
    found = advantages(rewards, values, next_values, column(*terminated), column(*goes_on), 0.5, 0.5)
    np.testing.assert_allclose(found[:, 0], expected)


def test_n_step_returns_stop_at_an_episodes_end_and_at_the_newest_row():
    first, rewards = column(1, 0, 1, 0, 0, 0), column(1.0, 2, 4, 8, 16, 32)
    buffer = make_buffer(np.zeros((6, 1, 2)), np.zeros((6, 1, 1)), first=first, rewards=rewards)
    returns, steps = n_step_returns(
        buffer, jnp.arange(6), jnp.zeros(6, int), lambda b: b.rows.task_reward, 0.5, 3
    )
    assert steps.tolist() == [2, 1, 3, 3, 2, 1]
    assert returns.tolist() == [2, 2, 12, 24, 32, 32]


def test_a_full_ring_holds_the_latest_rows_in_order():
    def rows(start):
        time = np.float32([[start], [start + 1]])
        observation = {"observation": np.stack([time, time], axis=-1)}
        return Transitions(observation, time[..., None], observation, time == 5, time < 0)

    buffer = Buffer.empty(rows(0), 4, make_buffer(np.zeros((1, 1, 2)), 0).normalizer)
    for start in (0, 2, 4):
        buffer = buffer.add(rows(start))
    times = jnp.arange(2, 6)
    assert buffer.at(times, 0).action[:, 0].tolist() == [2, 3, 4, 5]
    assert buffer.goes_on(times, 0).tolist() == [True, True, True, False]
    assert set(buffer.sample(jax.random.key(0), 100).action[:, 0].tolist()) == {2, 3, 4, 5}
    # One termination in four steps, which stays for 1/(1 − γ) = 2 more.
    assert buffer.absorbed(0.5) == pytest.approx(2 / 6)
