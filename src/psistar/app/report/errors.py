"""With no task: the error on held-out demonstrations, beside that of trivial guesses."""

from typing import Any

from psistar.app.report.plots import LEARNER, MUTED, Picture, as_source, new_axes

MAX_PICTURES = 12
GUESSES = {
    "policy": "the policy",
    "mean_action": "mean action",
    "previous_action": "previous action",
    "state": "the state itself",
}


def error_charts(held_out: dict[str, Any]) -> list[Picture]:
    """One for each action column. Of many, those that are learned worst."""
    columns = held_out["columns"]
    if len(columns) > MAX_PICTURES:
        columns = sorted(columns, key=lambda column: -column["policy"] / (column["mean_action"] or 1))
    return [_chart(column, held_out["discrete"]) for column in columns[:MAX_PICTURES]]


def _chart(column: dict[str, Any], discrete: bool) -> Picture:
    labels = GUESSES | ({"mean_action": "commonest action"} if discrete else {})
    errors = {label: column[key] for key, label in labels.items() if column[key] is not None}
    axes = new_axes(3.5, 1.7, left=1.25, bottom=0.45)
    bars = axes.barh(range(len(errors)), list(errors.values()), 0.65, color=[LEARNER] + ["#b6bdc9"] * 3)
    axes.bar_label(bars, fmt="%.3g", padding=3, color=MUTED)
    axes.set_yticks(range(len(errors)), list(errors))
    axes.set_xlim(0, 1.3 * max(errors.values()) or 1)
    axes.set_xlabel("share of wrong choices" if discrete else "root mean square error")
    axes.invert_yaxis()
    caption = f"The state is {column['state_column']}." if column["state_column"] else ""
    return Picture(column["name"], as_source(axes), caption)
