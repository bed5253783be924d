"""Demonstrations: the record, its checks, its readers and its writers."""

from psistar.demos.conform import conform
from psistar.demos.episodes import End, Episodes
from psistar.demos.load import load_demos
from psistar.demos.options import ReadOptions
from psistar.demos.record import Demos
from psistar.demos.save import check_destination, save_demos
from psistar.demos.spaces import infer_spaces, leaf_spaces, leaves

__all__ = [
    "Demos",
    "End",
    "Episodes",
    "ReadOptions",
    "check_destination",
    "conform",
    "infer_spaces",
    "leaf_spaces",
    "leaves",
    "load_demos",
    "save_demos",
]
