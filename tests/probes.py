"""Tiny tasks, each of which exposes one kind of fault, and their experts."""

import contextlib
import itertools
import os
import time
from pathlib import Path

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


class Ridge(Corridor):
    """The same on a ridge at 0, so that small errors grow."""

    def step(self, action):
        self.x *= 1.15
        return super().step(action)


gym.register("Ridge-v0", Ridge, max_episode_steps=LIMIT)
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


class Hanging(Corridor):
    """Its 20th step never returns. With `native`, it holds the GIL and no signal reaches Python."""

    def __init__(self, native=False):
        super().__init__()
        self.native, self.count = native, itertools.count(1)

    def step(self, action):
        if next(self.count) == 20 and not os.path.exists("mended"):
            Path("hung").touch()
            while True:
                with contextlib.suppress(Exception):
                    sum(range(10**15)) if self.native else time.sleep(60)
        return super().step(action)


gym.register("Hanging-v0", Hanging, max_episode_steps=LIMIT)


class Reach(gym.Env):
    """Move a hand to a target. With `ends`, to arrive terminates. `hidden` is added to the true target."""

    observation_space = spaces.Box(-4, 4, (4,))
    action_space = spaces.Box(-1, 1, (2,))

    def __init__(self, ends=False, hidden=0.0, key="success", wind=0.0):
        self.ends, self.hidden, self.key, self.wind = ends, hidden, key, wind

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hand, self.target = self.np_random.uniform(-2, 0, 2), self.np_random.uniform(0, 2, 2)
        return np.float32([*self.hand, *self.target]), {}

    def step(self, action):
        self.hand = np.clip(self.hand + 0.25 * (action + self.wind), -4, 4)
        there = bool(abs(self.hand - self.target - self.hidden).max() < 0.15)
        info = {self.key: there} if self.key else {}
        return np.float32([*self.hand, *self.target]), float(there), there and self.ends, False, info


gym.register("Reach-v0", Reach, max_episode_steps=LIMIT)


def reach(observation, miss=0.0):
    return np.clip(2 * (observation[2:] + miss - observation[:2]), -1, 1)


def hand_stopped(demos, lengths):
    """The first steps of each episode, with nothing that says how they end."""
    episodes = zip(demos.each_episode(), lengths, strict=True)
    return ps.Demos.from_episodes((seen[:length], done[:length]) for (seen, done), length in episodes)


class Fork(gym.Env):
    """Walk from the origin to (0, 2), round a post at (0, 1) that ends the episode."""

    observation_space = spaces.Box(-4, 4, (2,))
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = np.zeros(2)
        return np.float32(self.place), {}

    def step(self, action):
        self.place = np.clip(self.place + np.float32([0.5, 0.7]) * action, -4, 4)
        hit, there = abs(self.place - [0, 1]).max() < 0.35, abs(self.place - [0, 2]).max() < 0.2
        return np.float32(self.place), 0.0, bool(hit), False, {"success": there}


gym.register("Fork-v0", Fork, max_episode_steps=8)


def fork_demos(episodes=20):
    """They go left and right in turn, from the very same start."""
    sides = itertools.cycle([-1, 1])

    def expert(place):
        if not place.any():
            return [next(sides), 1]
        return [0, 1] if place[1] < 1.3 else np.clip(([0, 2] - place) / [0.5, 0.7], -1, 1)

    return ps.record(expert, "Fork-v0", episodes)


class Fenced(ChoiceCorridor):
    """One push is forbidden at each step, and taking it is an error. `by` is how the task says which."""

    def __init__(self, by="info"):
        super().__init__()
        self.by = by
        if by == "method":
            self.action_masks = lambda: self.mask

    def fenced(self, *answer):
        self.mask = np.arange(3) != self.np_random.integers(3)
        return *answer[:-1], {"action_mask": np.int8(self.mask)} if self.by == "info" else {}

    def reset(self, *, seed=None, options=None):
        return self.fenced(*super().reset(seed=seed))

    def step(self, action):
        assert self.mask[action + 1], "a forbidden action"
        return self.fenced(*super().step(action))


gym.register("Fenced-v0", Fenced, max_episode_steps=LIMIT)
