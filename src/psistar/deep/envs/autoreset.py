"""Gymnasium's vector envs, with every autoreset convention reduced to ours."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from psistar.deep.envs.guard import calling_the_task
from psistar.deep.envs.masks import MASK, mask_of, with_mask
from psistar.deep.envs.pool import checked_reset, success_in
from psistar.deep.envs.vector import (
    Envs,
    Observations,
    Step,
    blank_batch,
    require_finite_observations,
    write_row,
)


class VectorEnvs(Envs):
    """A Gymnasium vector env, in any autoreset mode. All its members always step."""

    def __init__(self, env: VectorEnv, spaces: dict[str, gym.Space]) -> None:
        self.count, self.steps = env.num_envs, 0
        self._env = env
        # Sync and async envs share their metadata with others, so their own attribute comes first.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        self._spaces = spaces
        self.observations = blank_batch(self._spaces, self.count)
        self._resetting = np.zeros(self.count, bool)

    def reset(self, seeds: Sequence[int], reseed: np.random.Generator | None = None) -> None:
        self._resetting = np.zeros(self.count, bool)
        with calling_the_task():
            self.observations = self._copy(self._seen(*checked_reset(self._env.reset(seed=seeds[0]))))

    def step(self, actions: np.ndarray) -> Step:
        real = ~self._resetting
        with calling_the_task():
            observations, reward, terminated, truncated, info = self._env.step(actions.copy())
            observations, ended = self._seen(observations, info), np.logical_or(terminated, truncated)
            self.observations, after = self._copy(observations), self._copy(observations)
            success = np.full(self.count, success_in(info, self.count))
            if self._mode is AutoresetMode.NEXT_STEP:
                self._resetting = ended
            elif self._mode is AutoresetMode.SAME_STEP:
                for index in ended.nonzero()[0]:
                    write_row(after, index, info["final_obs"][index])
                success = np.fmax(success, success_in(info.get("final_info"), self.count))
            elif ended.any():
                anew = self._copy(self._seen(*self._env.reset(options={"reset_mask": ended.copy()})))
                for path, leaf in anew.items():
                    self.observations[path][ended] = leaf[ended]
        self.steps += int(real.sum())
        require_finite_observations(after)
        return Step(after, np.array(reward, float), np.array(terminated, bool), ended, real, success)

    def _seen(self, observations: Any, info: Any) -> Any:
        if MASK not in self._spaces:
            return observations
        return with_mask(observations, mask_of(self._env, info), self._env.single_action_space)

    def _copy(self, observations: Any) -> Observations:
        batch = blank_batch(self._spaces, self.count)
        write_row(batch, slice(None), observations)
        return batch
