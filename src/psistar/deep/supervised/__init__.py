"""Learning from labelled actions."""
