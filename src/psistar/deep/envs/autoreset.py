"""Gymnasium's vector envs, with every autoreset convention reduced to ours."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from psistar.deep.envs.guard import calling_the_task
from psistar.deep.envs.pool import observation_of, success_in
from psistar.deep.envs.vector import (
    Envs,
    Observations,
    Step,
    blank_batch,
    require_finite_observations,
    write_row,
)
from psistar.demos.spaces import leaf_spaces


class VectorEnvs(Envs):
    """A Gymnasium vector env, in any autoreset mode. All its members always step."""

    def __init__(self, env: VectorEnv) -> None:
        self.count, self.steps = env.num_envs, 0
        self._env = env
        # Sync and async envs share their metadata with others, so their own attribute comes first.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        self._spaces = leaf_spaces(env.single_observation_space)
        self.observations = blank_batch(self._spaces, self.count)
        self._resetting = np.zeros(self.count, bool)

    def reset(self, seeds: Sequence[int], reseed: np.random.Generator | None = None) -> None:
        self._resetting = np.zeros(self.count, bool)
        with calling_the_task():
            self.observations = self._copy(observation_of(self._env.reset(seed=seeds[0])))

    def step(self, actions: np.ndarray) -> Step:
        real = ~self._resetting
        with calling_the_task():
            observations, reward, terminated, truncated, info = self._env.step(actions)
            ended = np.logical_or(terminated, truncated)
            self.observations, after = self._copy(observations), self._copy(observations)
            success = np.full(self.count, success_in(info, self.count))
            if self._mode is AutoresetMode.NEXT_STEP:
                self._resetting = ended
            elif self._mode is AutoresetMode.SAME_STEP:
                for index in ended.nonzero()[0]:
                    write_row(after, index, info["final_obs"][index])
                success = np.fmax(success, success_in(info.get("final_info"), self.count))
            elif ended.any():
                self.observations = self._copy(self._env.reset(options={"reset_mask": ended.copy()})[0])
        self.steps += int(real.sum())
        require_finite_observations(after)
        return Step(after, np.array(reward, float), np.array(terminated, bool), ended, real, success)

    def _copy(self, observations: Any) -> Observations:
        batch = blank_batch(self._spaces, self.count)
        write_row(batch, slice(None), observations)
        return batch
