"""LeRobot's Diffusion Policy on people's PushT episodes, from the five numbers of the state.

Arguments: DEMOS SECONDS EPISODES. Imports and the evaluation are off the clock. The default U-Net has
249M weights, which two cores can hardly update, so it is narrowed, and its step size raised to suit.
"""

import json
import math
import sys
import time

import gymnasium as gym
import numpy as np
import torch
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.policies.diffusion.configuration_diffusion import DiffusionConfig
from lerobot.policies.diffusion.modeling_diffusion import DiffusionPolicy

WIDTHS, BATCH, RATE, FIRST_SEED = (32, 64, 128), 128, 1e-3, 500_000

demos, seconds, episodes = np.load(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3])
ranges = np.float32([512, 512, 512, 512, 2 * math.pi])


def as_inputs(observations):
    states = torch.as_tensor(2 * observations / ranges - 1, dtype=torch.float32)
    return {"observation.state": states[..., :2], "observation.environment_state": states[..., 2:]}


torch.manual_seed(0)
config = DiffusionConfig(
    input_features={
        "observation.state": PolicyFeature(FeatureType.STATE, (2,)),
        "observation.environment_state": PolicyFeature(FeatureType.ENV, (3,)),
    },
    output_features={"action": PolicyFeature(FeatureType.ACTION, (2,))},
    down_dims=WIDTHS,
    device="cpu",
)
policy, rng, began = DiffusionPolicy(config), np.random.default_rng(0), time.monotonic()
optimizer = config.get_optimizer_preset().build(policy.parameters())
seen, actions = demos["observations"], torch.as_tensor(demos["actions"] / 256 - 1, dtype=torch.float32)
starts = np.flatnonzero(demos["episode_starts"])
counts = np.diff(starts, append=len(seen))
first, last = np.repeat(starts, counts), np.repeat(starts + counts - 1, counts)
usable, updates = np.flatnonzero(last - np.arange(len(seen)) >= config.drop_n_last_frames), 0
while (spent := (time.monotonic() - began) / seconds) < 1:
    rows, updates = rng.choice(usable, (BATCH, 1)), updates + 1
    wanted = rows + np.array(config.action_delta_indices)
    window = wanted.clip(first[rows], last[rows])
    batch = {"action": actions[window], "action_is_pad": torch.as_tensor(window != wanted)}
    warmth = min(1, updates / config.scheduler_warmup_steps)
    optimizer.param_groups[0]["lr"] = RATE * warmth * (1 + math.cos(math.pi * spent)) / 2
    optimizer.zero_grad()
    policy(batch | as_inputs(seen[window[:, : config.n_obs_steps]]))[0].backward()
    optimizer.step()

envs = [gym.make("gym_pusht:gym_pusht/PushT-v0") for _ in range(episodes)]
observations = np.array([env.reset(seed=FIRST_SEED + i)[0] for i, env in enumerate(envs)])
best, succeeded = np.zeros(episodes), np.zeros(episodes, bool)
policy.eval()
for _ in range(envs[0].spec.max_episode_steps):
    chosen = (policy.select_action(as_inputs(observations)).numpy() + 1) * 256
    for i in np.flatnonzero(~succeeded):
        observations[i], reward, succeeded[i], _, _ = envs[i].step(chosen[i])
        best[i] = max(best[i], reward)
weights = sum(each.numel() for each in policy.parameters())
print(json.dumps({"score": best.mean(), "success": succeeded.mean(), "updates": updates, "weights": weights}))
