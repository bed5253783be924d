"""Methods, and the runs that train them. Start with `round.py`."""
