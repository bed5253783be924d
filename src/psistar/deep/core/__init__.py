"""What every layer builds on: arrays, settings, snapshots and gradient descent."""
