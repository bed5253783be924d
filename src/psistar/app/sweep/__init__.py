"""Grids of runs. Nothing is imported here, so that a cluster's workers load only `jobs`."""
