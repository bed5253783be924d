"""imitation's GAIL with its own tuned settings: its score against its wall time, and its steps per second.

Arguments: TASK DEMOS SEED SECONDS RANDOM_RETURN EXPERT_RETURN. It ends at the first score of 0.9, or after
SECONDS. The peer is favoured twice: the task's reward picks its policy, and scoring is off its clock.
"""

import json
import pkgutil
import sys
import time
from importlib import resources

STARTED = time.monotonic()

import gymnasium as gym  # noqa: E402
import numpy as np  # noqa: E402
from imitation.algorithms.adversarial.gail import GAIL  # noqa: E402
from imitation.data.types import Transitions  # noqa: E402
from imitation.rewards.reward_nets import BasicRewardNet, NormalizedRewardNet  # noqa: E402
from imitation.util import logger  # noqa: E402
from imitation.util.networks import RunningNorm  # noqa: E402
from imitation.util.util import make_vec_env  # noqa: E402
from stable_baselines3 import PPO  # noqa: E402

TUNED = {"Hopper-v4": "hopper", "HalfCheetah-v4": "half_cheetah"}
ENVS = 8
ROUNDS_PER_SCORE = 10


def tuned_settings(task):
    path = (
        resources.files("imitation") / f"scripts/config/tuned_hps/gail_seals_{TUNED[task]}_best_hp_eval.json"
    )
    return json.loads(
        path.read_text(), object_hook=lambda o: pkgutil.resolve_name(o["py/type"]) if "py/type" in o else o
    )


def build(task, demos, seed):
    tuned = tuned_settings(task)
    venv = make_vec_env(task, n_envs=ENVS, rng=np.random.default_rng(seed))
    ppo = PPO(
        tuned["policy"]["policy_cls"],
        venv,
        n_steps=tuned["rl"]["batch_size"] // ENVS,
        policy_kwargs=tuned["policy"]["policy_kwargs"],
        seed=seed,
        **tuned["rl"]["rl_kwargs"],
    )
    observations, count = demos["observations"], len(demos["actions"])
    # Its discriminator reads neither successors nor ends, but its record needs them.
    pairs = Transitions(
        observations, demos["actions"], np.array([{}] * count), observations, np.zeros(count, bool)
    )
    network = BasicRewardNet(venv.observation_space, venv.action_space, **tuned["reward"]["net_kwargs"])
    settings = tuned["algorithm_kwargs"]
    return GAIL(
        demonstrations=pairs,
        venv=venv,
        gen_algo=ppo,
        reward_net=NormalizedRewardNet(network, RunningNorm),
        allow_variable_horizon=True,
        custom_logger=logger.configure(format_strs=[]),
        **settings | {"demo_batch_size": min(settings["demo_batch_size"], count)},
    )


def mean_return(policy, env, episodes):
    total = 0.0
    for episode in range(episodes):
        observation, over = env.reset(seed=episode)[0], False
        while not over:
            observation, reward, *ends, _ = env.step(policy.predict(observation, deterministic=True)[0])
            total, over = total + reward, any(ends)
    return total / episodes


def main(task, path, seed, seconds, random, expert):
    gail, env = build(task, np.load(path), int(seed)), gym.make(task)

    def score(episodes):
        return (mean_return(gail.policy, env, episodes) - float(random)) / (float(expert) - float(random))

    curve, spent, training = [], time.monotonic() - STARTED, 0.0
    while spent < float(seconds) and not (curve and curve[-1]["score"] >= 0.9):
        began = time.monotonic()
        gail.train(ROUNDS_PER_SCORE * gail.gen_train_timesteps)
        took = time.monotonic() - began
        spent, training = spent + took, training + took
        glance = score(3)
        steps = gail.gen_algo.num_timesteps
        curve.append({"seconds": spent, "steps": steps, "score": score(20) if glance >= 0.85 else glance})
        print(curve[-1], file=sys.stderr)
    print(json.dumps({"curve": curve, "steps_per_second": steps / training}))


main(*sys.argv[1:])
