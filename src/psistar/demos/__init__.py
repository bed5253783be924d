"""Demonstrations: the record, its checks, its readers and its writers."""

from psistar.demos.conform import conform
from psistar.demos.load import load_demos
from psistar.demos.options import ReadOptions
from psistar.demos.record import Demos, End, Episodes
from psistar.demos.save import save_demos
from psistar.demos.spaces import infer_spaces, leaf_spaces, leaves

__all__ = [
    "Demos",
    "End",
    "Episodes",
    "ReadOptions",
    "conform",
    "infer_spaces",
    "leaf_spaces",
    "leaves",
    "load_demos",
    "save_demos",
]
