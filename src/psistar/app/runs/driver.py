"""The body of the training `for`: progress, saving, checkpoints and signals."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from psistar.app.runs.folder import RunFolder
from psistar.app.runs.loading import Run, save_policy
from psistar.app.runs.outcome import Outcome
from psistar.app.runs.progress import progress_line
from psistar.app.runs.storage import write_json, write_snapshot
from psistar.deep.rewards.airl import AIRL
from psistar.deep.core.arrays import named_arrays
from psistar.deep.rewards.saved import LearnedReward
from psistar.deep.data.rollout import as_demos
from psistar.deep.core.snapshot import Snapshot
from psistar.deep.training.training import Training
from psistar.demos import save_demos
from psistar.errors import TrainingError

CHECKPOINT_SECONDS = 5.0


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM ended a run. Everything is saved, and `run` holds the best policy so far."""

    def __init__(self, run: Run, signal_number: int) -> None:
        super().__init__(str(run.outcome))
        self.run, self.signal_number = run, signal_number


class Saver:
    """Keeps a folder in step with a training."""

    def __init__(self, training: Training, folder: RunFolder, settings: dict[str, Any]) -> None:
        self._training, self._folder = training, folder
        self._saved_policy: Any = None
        self._saved_episodes: Any = None
        self._checkpointed_at = -CHECKPOINT_SECONDS
        self._board = None
        if settings.get("tensorboard"):
            from psistar.app.runs.tensorboard import TensorBoardLog

            self._board = TensorBoardLog(folder.tensorboard)

    def save_results(self) -> None:
        training, folder = self._training, self._folder
        write_json(folder.result, vars(Outcome.of(training)))
        if reward := _reward(training):
            write_snapshot(folder.reward, Snapshot({}, named_arrays(reward)))
        if training.policy is not self._saved_policy:
            save_policy(training.policy, folder.policy)
            self._saved_policy = training.policy
        played = training.judge.best_episodes if training.judge and training.problem.demos else None
        if played and played is not self._saved_episodes:
            save_demos(as_demos(played, rewards=False), folder.played, overwrite=True)
            self._saved_episodes = played
        folder.write_metrics(training.rows)
        if self._board:
            self._board.write(training.rows)

    def save_labels(self) -> None:
        if self._training.labeller and (labels := self._training.labeller.demos()):
            save_demos(labels, self._folder.labels, overwrite=True)

    def checkpoint(self, force: bool = False) -> None:
        if self._training.loop and (force or time.monotonic() - self._checkpointed_at > CHECKPOINT_SECONDS):
            self._folder.write_checkpoint(self._training.snapshot())
            self._checkpointed_at = time.monotonic()


def drive(training: Training, settings: dict[str, Any], folder: RunFolder | None, show: bool) -> Run:
    """Train to the end, or to a signal."""
    saver = Saver(training, folder, settings) if folder else None
    try:
        with _deferred_signals(training) as signals, progress_line(training, show) as refresh:
            for progress in training:
                refresh()
                if saver and (progress.row or not training.rows):
                    saver.save_results()
                if signals:
                    training.stopped = "interrupted"
                    break
                if saver:
                    saver.checkpoint()
            if saver:
                saver.checkpoint(force=True)
                saver.save_results()
    except (TrainingError, OSError) as error:
        if folder and (folder.checkpoint.exists() or folder.previous_checkpoint.exists()):
            raise TrainingError(
                f"{error}\nThe best policy and the last good checkpoint are in {folder.path}. "
                f"When the cause is gone, go on with: psistar resume {folder.path}"
            ) from error
        raise
    finally:
        if saver:
            saver.save_labels()
    run = Run(
        training.policy,
        Outcome.of(training),
        training.rows,
        settings,
        folder.path if folder else None,
        _reward(training),
    )
    if signals:
        raise Interrupted(run, signals[0])
    return run


def _reward(training: Training) -> LearnedReward | None:
    return (
        LearnedReward.of(training.loop)
        if training.loop and isinstance(training.recipe.method, AIRL)
        else None
    )


@contextmanager
def _deferred_signals(training: Training) -> Iterator[list[int]]:
    """Note a first Ctrl-C or SIGTERM, so that the round can end and be saved. Another Ctrl-C acts at once."""
    received: list[int] = []

    def note(number: int, frame: Any) -> None:
        if received and number == signal.SIGINT:
            raise KeyboardInterrupt
        received.append(number)
        if training.loop is None:  # cloning has no rounds, so it is cut short
            training.clock.run_out()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
