"""Tiny tasks, each of which exposes one kind of fault, and their experts."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import psistar as ps

LIMIT = 30


class Corridor(gym.Env):
    """The action pushes a point that drifts along a line. Passing 1 ends the episode."""

    observation_space = spaces.Box(-2, 2, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, pay=1.0):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-0.2, 0.2)
        return np.float32([self.x]), {}

    def step(self, action):
        self.x = max(-1.0, self.x + 0.06 + 0.15 * self.push(action) + self.np_random.normal(0, 0.02))
        return np.float32([self.x]), self.pay, bool(self.x > 1), False, {}

    def push(self, action):
        assert self.action_space.contains(action)
        return float(action[0])


class ChoiceCorridor(Corridor):
    """The same with the pushes −1, 0 and 1."""

    action_space = spaces.Discrete(3, start=-1)

    def push(self, action):
        return int(action)


gym.register("Corridor-v0", Corridor, max_episode_steps=LIMIT)
gym.register("ChoiceCorridor-v0", ChoiceCorridor, max_episode_steps=LIMIT)


def stay_alive(observation):
    return np.clip(-0.4 - 3 * observation, -1, 1)


def finish_fast(observation):
    return np.ones(1)


def as_choice(expert):
    return lambda observation: round(float(expert(observation)[0]))


def corridor_demos(expert=stay_alive, episodes=8):
    return ps.record(expert, "Corridor-v0", episodes)


def mean_length(policy, env):
    return np.mean(ps.evaluate(policy, env).lengths)


class Counter(gym.Env):
    """It observes how many steps it has taken, and ends at its own limit with the given flags."""

    observation_space = spaces.Box(0, 100, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, limit=3, flags=(False, True), fail=None):
        self.limit, self.flags, self.fail = limit, flags, fail
        self.count = self.total = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return np.float32([0]), {}

    def step(self, action):
        self.count += 1
        self.total += 1
        if self.fail == "raise" and self.total == 7:
            raise RuntimeError("the motor burnt out")
        seen = np.nan if self.fail == "nan" and self.total == 7 else self.count
        return np.float32([seen]), 0.0, *(self.flags if self.count == self.limit else (False, False)), {}
