"""What is done to demonstrations before anything learns from them."""

from psistar.demos.goal_inference import failed_episodes
from psistar.demos.names import listing
from psistar.demos.record import Demos
from psistar.demos.suspicions import suspicions


def screened(demos: Demos, keep_failed: bool = False) -> Demos:
    """Without the episodes that failed, and with notes on those and on suspicious actions."""
    if (failed := failed_episodes(demos)).any():
        counted = "" if demos.labels is not None else " (counting from 0)"
        names = listing(demos.names[failed], 40)
        fact = f"{failed.sum():,} of {len(failed):,} episodes clearly miss what the others achieve"
        fate = "They were kept" if keep_failed else "They were set aside; --keep-failed keeps them"
        demos = demos.only(~failed | keep_failed).noting(f"{fact}: {names}{counted}. {fate}.")
    return demos.noting(*suspicions(demos))
