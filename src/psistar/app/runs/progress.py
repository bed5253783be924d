"""The live progress line. It goes to the terminal, and is silent when that is piped."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from psistar.deep.training.training import Training


@contextmanager
def progress_line(training: Training, show: bool) -> Iterator[Callable[[], None]]:
    """Yields the function that brings the line up to date."""
    console = Console(stderr=True)
    if not (show and (console.is_terminal or console.is_jupyter)):
        yield lambda: None
        return
    began, first_steps, shown_at = time.monotonic(), training.steps, 0.0

    def refresh() -> None:
        nonlocal shown_at
        if (now := time.monotonic()) - shown_at > 0.2:
            status.update(Text(_line(training, (training.steps - first_steps) / (now - began)), no_wrap=True))
            shown_at = now

    with console.status("starting", refresh_per_second=4) as status:
        yield refresh


def _line(training: Training, speed: float) -> str:
    beginner = training.beginners.current if training.beginners else None
    if training.algorithm.cloning and not beginner:
        losses = (
            f"{name.replace('_', ' ')} {value:.3g}" for name, value in (training.recent or [{}])[-1].items()
        )
        judged = training.algorithm.candidates
        return "  ".join(
            [
                f"cloning candidate {judged + 1}" if judged else "cloning",
                f"{training.clock.elapsed:.0f} s",
                *losses,
            ]
        )
    parts = [f"{training.steps:,} steps", f"{speed:,.0f} steps/s", f"{training.clock.elapsed:.0f} s"]
    if training.beginners and beginner:
        parts.append("checking the reward" if training.beginners.checking else "learning the reward")
        training = beginner
    row, best = training.rows[-1] if training.rows else {}, training.best
    if best and row.get("goal_rate") is not None:
        parts.append(f"goal rate {row['goal_rate']:.2f} (best {best.goal_rate or 0:.2f})")
    elif best and "distance" in row:
        parts.append(f"distance {row['distance']:.3f} (best {best.distance:.3f})")
    elif best and row.get("task_return") is not None:
        parts.append(f"return {row['task_return']:,.1f} (best {best.task_return:,.1f})")
    return "  ".join(parts)
