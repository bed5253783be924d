"""A small task that is seen as a picture or as a Dict, and its expert."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Beacon(gym.Env):
    """Walk a dot to a beacon on a 6×6 board and stay there. It is seen as a picture, or as a Dict."""

    action_space = spaces.MultiDiscrete([3, 3], start=[-1, -1])
    SIDE = 6

    def __init__(self, image=False):
        self.image = image
        parts = {"dot": spaces.Box(0, self.SIDE, (2,)), "corner": spaces.Discrete(4)}
        self.observation_space = spaces.Box(0, 255, (24, 24, 3), np.uint8) if image else spaces.Dict(parts)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.dot, self.corner = self.np_random.integers(self.SIDE, size=2), int(self.np_random.integers(4))
        return self.observe(), {}

    def step(self, action):
        self.dot = np.clip(self.dot + action, 0, self.SIDE - 1)
        return self.observe(), -float(np.abs(self.dot - beacon_at(self.corner)).sum()), False, False, {}

    def observe(self):
        if not self.image:
            return {"dot": np.float32(self.dot), "corner": self.corner}
        board = np.zeros((self.SIDE, self.SIDE, 3), np.uint8)
        board[(*self.dot, 0)] = board[(*beacon_at(self.corner), 1)] = 255
        return board.repeat(4, axis=0).repeat(4, axis=1)


def beacon_at(corner):
    return 1 + 3 * np.array(divmod(corner, 2))


def walk_to_beacon(observation):
    if isinstance(observation, dict):
        return np.sign(beacon_at(observation["corner"]) - observation["dot"])
    dot, beacon = (np.argwhere(observation[::4, ::4, channel])[0] for channel in (0, 1))
    return np.sign(beacon - dot)


gym.register("Beacon-v0", Beacon, max_episode_steps=10)
