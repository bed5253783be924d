"""Fit imitation's MCEIRL to the problem in an .npz file. Arguments: that file, Adam's rate, the most steps.

It stops by its own default tests, or after the most steps. Its occupancies count the state after the last
action, so its horizon is one less than psistar's.
"""

import json
import sys
import time

import numpy as np
import torch
from imitation.algorithms.mce_irl import MCEIRL
from imitation.rewards.reward_nets import BasicRewardNet
from seals.base_envs import TabularModelPOMDP

problem, rate, steps = np.load(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3])
features, expert_visits = problem["features"], problem["visits"]
env = TabularModelPOMDP(
    transition_matrix=problem["transitions"],
    observation_matrix=features,
    reward_matrix=np.zeros(len(features)),
    horizon=int(problem["horizon"]) - 1,
    initial_state_dist=problem["start"],
)
torch.manual_seed(0)
linear = BasicRewardNet(env.observation_space, env.action_space, use_action=False, hid_sizes=[])
for parameter in linear.parameters():
    torch.nn.init.zeros_(parameter)
irl = MCEIRL(
    expert_visits, env, linear, np.random.default_rng(0), optimizer_kwargs={"lr": rate}, log_interval=None
)
taken = []
irl.optimizer.register_step_post_hook(lambda *_: taken.append(1))
wall, cpu = time.perf_counter(), time.process_time()
visits = irl.train(max_iter=steps)
seconds = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
gap = float(np.linalg.norm((visits - expert_visits) @ features))
print(json.dumps({"gap": gap, "steps": len(taken), **seconds}))
