"""What a user can tell the readers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from psistar.demos.names import option
from psistar.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """What a file's own names don't say. Each is a keyword of `load_demos`, and a flag of the commands."""

    observations: tuple[str, ...] = ()
    """The columns or keys that make up an observation, in order. Patterns such as 'joint_*' work."""
    actions: tuple[str, ...] = ()
    """The columns or keys that make up an action, in order."""
    next_observations: tuple[str, ...] = ()
    """The columns or keys that make up the next observation, in order."""
    rewards: str | None = None
    """The column or key of rewards. They are shown, and never learned from."""
    terminals: str | None = None
    """The column or key that is true where the task ended an episode."""
    timeouts: str | None = None
    """The column or key that is true where a time limit ended an episode."""
    episode_column: str | None = None
    """The column or key that says which episode a row belongs to."""
    time_column: str | None = None
    """The column or key that orders the rows of an episode."""
    episode_starts: str | None = None
    """The column or key that is true at each episode's first row, or that lists those rows."""
    episode_ends: str | None = None
    """The column or key that is true at each episode's last row, or that lists where they end."""
    episode_lengths: str | None = None
    """The key that lists the length of each episode."""
    ignore: tuple[str, ...] = ()
    """Columns or keys that play no role, whatever their names suggest."""
    ends: Literal["terminated", "truncated"] | None = None
    """How all episodes ended: by the task, or by a limit or a hand that stopped the recording."""
    episode_list: tuple[str, ...] = ()
    """Keep only these episodes, by their names or numbers, such as 0 3 7-9."""
    success_column: str | None = None
    """Keep only the episodes in which this column, key or attribute is ever true."""
    mask: str | None = None
    """Keep only the episodes that this mask of robomimic's or split of LeRobot's lists, such as train."""
    tasks: tuple[str, ...] = ()
    """Keep only the episodes of these tasks of a LeRobot data set, by their numbers or their words."""
    sheet: str | None = None
    """The sheet of a workbook to read. By default each is read as a file of its own would be."""
    actions_file: Path | None = None
    """A second file that holds the actions, row for row."""
    stacked: bool | None = None
    """Whether arrays are shaped (episodes, steps, ...). By default their shapes decide."""
    time_major: bool | None = None
    """Whether arrays are shaped (steps, envs, ...), as a vector env's are. By default the data decides."""
    reset_rows: bool | None = None
    """Whether the row after each end is a vector env's reset, and no step. By default the data decides."""
    terminals_stay_on: bool | None = None
    """Whether terminals stay true while the episode goes on. By default the data decides."""
    state_after_action: bool | None = None
    """Whether each row holds the state that its action led to. Data that seems to is refused without it."""
    max_gb: float = 4.0
    """Refuse a file whose arrays would take more than this many gigabytes."""

    def __post_init__(self) -> None:
        if not self.max_gb > 0:
            raise InputError("--max-gb must be more than 0.")
        for name in ("observations", "actions", "next_observations", "ignore", "episode_list", "tasks"):
            given = () if getattr(self, name) is None else getattr(self, name)
            given = (given,) if isinstance(given, str | int) else given
            object.__setattr__(self, name, tuple(map(str, given)))
        if self.ends not in (None, "terminated", "truncated"):
            raise InputError(f"--ends must be terminated or truncated, and is {self.ends!r}.")

    def named(self, role: str) -> tuple[str, ...]:
        """The names given for a role."""
        given = getattr(self, option(role), None) or ()
        return (given,) if isinstance(given, str) else given
