"""Playing a policy, selecting the best one, and stopping."""
