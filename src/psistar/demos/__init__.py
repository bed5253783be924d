"""Demonstrations: the record, its checks and its readers."""

from psistar.demos.record import Demos, End, Episodes

__all__ = ["Demos", "End", "Episodes"]
