"""Training is a generator, so logging and stopping are the body of a `for`."""

import psistar as ps


def balance(observation):
    return int(observation @ [0.1, 0.5, 10, 2] > 0)


demos = ps.record(balance, "CartPole-v1", episodes=4)
training = ps.prepare(demos, "CartPole-v1", learner="trpo", cloning=False, steps=200_000)
for progress in training:  # once per round
    if progress.row:  # this round ended in a check
        print(f"{progress.steps:,} steps: distance {progress.row['distance']:.3f}")
        if progress.row["distance"] < 0.3:
            break
result = ps.evaluate(training.policy, "CartPole-v1")
print(result)
