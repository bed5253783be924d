"""What the reward player's numbers mean, in plain words."""

from collections.abc import Sequence
from typing import NamedTuple

from psistar.app.report.curves import MATCHED_LOSS
from psistar.app.report.formatting import counted
from psistar.app.report.runs import Record

LAST_EVALUATIONS = 3
OVERPOWERING = 0.3
"""Below this loss the discriminator is right about nearly every step."""
NEAR = 0.15
"""A loss this near to log 4 is guessing."""

NO_DISCRIMINATOR = {
    "bc": "Behaviour cloning fits the demonstrated actions directly.",
    "dagger": "DAgger fits the expert's labels directly.",
    "expert": "The policy was trained on a reward, not on demonstrations.",
}


class Reading(NamedTuple):
    tone: str
    """good, fair, bad or plain."""
    headline: str
    text: str


def readings(runs: Sequence[Record]) -> list[tuple[Reading, str]]:
    """Each kind of reading among the runs, and whose it is: an average could hide a sick seed."""
    kinds: dict[str, list[Record]] = {}
    for run in runs:
        kinds.setdefault(read_health([run]).headline, []).append(run)
    return [
        (
            read_health(alike),
            counted(len(alike), "seed") if len(kinds) == 1 else ", ".join(r.name for r in alike),
        )
        for alike in kinds.values()
    ]


def read_health(runs: Sequence[Record]) -> Reading:
    method = runs[0].settings["method"]["name"]
    if (loss := _lately(runs, "discriminator_loss")) is not None:
        return _read_loss(loss, method, runs)
    if (gap := _lately(runs, "feature_gap")) is not None:
        text = (
            f"Its place is taken by a linear reward, under which the expert lately led by {gap:.3g} a step. "
        )
        return Reading("plain", "No discriminator", text + "That gap closes as the features come to match.")
    if method in ("gail", "airl", "fem", "gtal"):
        why = (
            "The warm start matched already"
            if runs[0].outcome.stopped == "matched"
            else "The run got no further"
        )
        if runs[0].outcome.reward_check in ("passed", "failed"):
            return Reading("plain", "Not for the policy", f"{why}, so only the reward's was trained.")
        return Reading("plain", "Never trained", f"{why}, so there was no adversarial round.")
    return Reading("plain", "No discriminator", NO_DISCRIMINATOR.get(method, "This method logs none."))


def _read_loss(loss: float, method: str, runs: Sequence[Record]) -> Reading:
    matches, penalty = {run.outcome.match for run in runs}, f"--{method}.gradient-penalty"
    if loss > MATCHED_LOSS + NEAR:
        tone, headline = "bad", "Unstable"
        meaning = f"That is worse than guessing, so its rewards may mislead. Lower --{method}.learning-rate."
    elif loss < OVERPOWERING and matches == {"close"}:
        tone, headline = "fair", "Winning, but harmless"
        meaning = "The policy matches, so it may know the demonstrations by heart, or notice exploration."
    elif loss < OVERPOWERING:
        tone, headline = "bad", "Overpowering"
        meaning = f"That gives the learner little to climb. Add demonstrations, or raise {penalty}."
    elif loss < MATCHED_LOSS - NEAR:
        tone, headline = "good", "Healthy"
        meaning = "It sees a difference without winning outright, so the learner has a signal to follow."
    elif "poor" in matches:
        tone, headline = "bad", "Too weak"
        meaning = f"Yet the match is poor, so it misses a real difference. Train longer, or lower {penalty}."
    else:
        tone, headline = "good", "Fooled"
        meaning = "It can hardly tell the learner from the expert, which is the aim."
    facts = f"Its loss was lately {loss:.2f}, against {MATCHED_LOSS:.2f} (log 4) for a perfect match."
    return Reading(tone, headline, f"{facts} {meaning}")


def _lately(runs: Sequence[Record], metric: str) -> float | None:
    means = [values[-LAST_EVALUATIONS:].mean() for run in runs if len(values := run.series(metric)[1])]
    return float(sum(means) / len(means)) if means else None
