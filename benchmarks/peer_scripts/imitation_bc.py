"""Seconds that imitation's cloning takes with its defaults: 2×32 tanh, and batches of 32.

Arguments: TASK DEMOS EPOCHS. Imports are off the clock.
"""

import json
import sys
import time

import gymnasium as gym
import numpy as np
from imitation.algorithms.bc import BC
from imitation.data.types import Transitions
from imitation.util import logger

task, path, epochs = sys.argv[1:]
env, demos, began = gym.make(task), np.load(path), time.monotonic()
seen, done = demos["observations"], demos["actions"]
BC(
    observation_space=env.observation_space,
    action_space=env.action_space,
    demonstrations=Transitions(seen, done, np.array([{}] * len(done)), seen, np.zeros(len(done), bool)),
    rng=np.random.default_rng(0),
    custom_logger=logger.configure(format_strs=[]),
).train(n_epochs=int(epochs), progress_bar=False)
print(json.dumps(time.monotonic() - began))
