"""A run's folder, and training into it."""
