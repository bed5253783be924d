"""A learned reward that outlives its run: AIRL's g, as a function and as a Gymnasium wrapper."""

from typing import Any

import equinox as eqx
import gymnasium as gym
import numpy as np

from psistar.deep.core.arrays import Array, Module, to_numpy, with_arrays
from psistar.deep.policies.action_scaler import ActionScaler
from psistar.deep.policies.normalizer import ObservationNormalizer
from psistar.deep.policies.policy import as_batch, blank_codecs
from psistar.deep.rewards.airl import AIRL
from psistar.deep.training.online import Loop
from psistar.errors import InputError


class LearnedReward(Module):
    g: Any
    encoder: ObservationNormalizer
    actions: ActionScaler
    offset: Array
    absorbing: Array
    """The reward of each step in the absorbing state."""
    discount: Array
    """The one that it was learned with."""
    uses_actions: bool = eqx.field(static=True)

    @classmethod
    def of(cls, loop: Loop) -> "LearnedReward":
        state, policy = to_numpy(loop.players.adversary), loop.policy
        f, scalars = state.scorer.model, (state.alive, state.absorbing, np.array(loop.game.discount))
        return cls(f.g, policy.encoder, policy.actions, *scalars, f.widths[1] > 0)

    @classmethod
    def rebuild(
        cls, method: AIRL, description: dict[str, Any], arrays: dict[str, np.ndarray]
    ) -> "LearnedReward":
        """From its arrays, and the description of its run's policy."""
        encoder, actions = blank_codecs(description)
        g = method.reward_network(
            np.random.default_rng(0), encoder.layout, actions.field.width * method.action_reward
        )
        unset = np.zeros(())
        return with_arrays(cls(g, encoder, actions, unset, unset, unset, method.action_reward), arrays)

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

    def wrap(self, env: gym.Env, discount: float | None = None) -> gym.Env:
        """The environment with this reward in place of its own. `discount` is the agent's, if it differs."""
        if not isinstance(env, gym.Env):
            raise InputError("a learned reward wraps a single environment. Wrap each one before vectorising.")
        if discount is not None and not 0 <= discount < 1:
            raise InputError(f"discount must be at least 0 and below 1, and is {discount}.")
        return LearnedRewardWrapper(env, self, float(self.discount) if discount is None else discount)


class LearnedRewardWrapper(gym.Wrapper):
    """The task's own reward moves to `info["task_reward"]`."""

    def __init__(self, env: gym.Env, reward: LearnedReward, discount: float) -> None:
        super().__init__(env)
        self._reward = reward
        self._observation: Any = None
        self._on_termination = float(reward.absorbing) * discount / (1 - discount)
        as_batch(reward.encoder, env.observation_space.sample())
        if reward.uses_actions and ActionScaler.fit(env.action_space, None).field != reward.actions.field:
            raise InputError("this reward depends on actions, and was learned for another action space.")

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._observation, info = self.env.reset(**options)
        return self._observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward = self._reward(self._observation, action)
        self._observation, task_reward, terminated, truncated, info = self.env.step(action)
        reward += terminated * self._on_termination
        return self._observation, reward, terminated, truncated, info | {"task_reward": task_reward}
