"""Run folders, reports and the command line: the only layer that prints."""
