"""Imitation learning and inverse RL by matching the expert's occupancy measure."""
