"""A learned reward that outlives its run: AIRL's g, as a function and as a Gymnasium wrapper."""

from typing import Any

import equinox as eqx
import gymnasium as gym
import numpy as np

from psistar.deep.actions import Actions
from psistar.deep.adversaries.airl import AIRL
from psistar.deep.arrays import Array, to_numpy
from psistar.deep.encoder import Encoder
from psistar.deep.loop import Loop
from psistar.deep.policy import Policy, as_batch
from psistar.errors import InputError


class LearnedReward(eqx.Module):
    g: Any
    encoder: Encoder
    actions: Actions
    offset: Array
    on_termination: Array
    """Paid once when an episode terminates: the discounted value of the absorbing state."""
    uses_actions: bool = eqx.field(static=True)

    @classmethod
    def of(cls, loop: Loop) -> "LearnedReward":
        state, policy, discount = to_numpy(loop.players.adversary), loop.policy, loop.game.discount
        f, ending = state.scorer.model, np.asarray(state.absorbing * discount / (1 - discount))
        return cls(f.g, policy.encoder, policy.actions, state.alive, ending, f.widths[1] > 0)

    @classmethod
    def blank(cls, method: AIRL, policy: Policy) -> "LearnedReward":
        """One of the right structure, to be filled from a file."""
        width = policy.actions.field.width * method.action_reward
        g = method.reward_network(np.random.default_rng(0), policy.encoder.layout, width)
        return cls(g, policy.encoder, policy.actions, np.zeros(()), np.zeros(()), method.action_reward)

    def __call__(self, observation: Any, action: Any = None, next_observation: Any = None) -> Any:
        """The reward of one step or of a batch. It never depends on the next observation."""
        batch, single = as_batch(self.encoder, observation)
        inputs = self.encoder(batch)
        if self.uses_actions:
            if action is None:
                raise InputError("this reward depends on the action. Call it as reward(observation, action).")
            actions = np.reshape(action, (len(inputs), *self.actions.field.shape))
            inputs = np.concatenate([inputs, self.actions.encode(actions)], axis=1)
        rewards = self.g(inputs)[:, 0] + self.offset
        return float(rewards[0]) if single else rewards

    def wrap(self, env: gym.Env) -> gym.Env:
        """The environment with this reward in place of its own."""
        if not isinstance(env, gym.Env):
            raise InputError("a learned reward wraps a single environment. Wrap each one before vectorising.")
        return LearnedRewardWrapper(env, self)


class LearnedRewardWrapper(gym.Wrapper):
    """The task's own reward moves to `info["task_reward"]`."""

    def __init__(self, env: gym.Env, reward: LearnedReward) -> None:
        super().__init__(env)
        self._reward = reward
        self._observation: Any = None
        as_batch(reward.encoder, env.observation_space.sample())

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._observation, info = self.env.reset(**options)
        return self._observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward = self._reward(self._observation, action)
        self._observation, task_reward, terminated, truncated, info = self.env.step(action)
        reward += terminated * float(self._reward.on_termination)
        return self._observation, reward, terminated, truncated, info | {"task_reward": task_reward}
