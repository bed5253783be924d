"""The body of the training `for`: progress, saving, checkpoints and signals."""

import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from psistar.app.runs.folder import RunFolder
from psistar.app.runs.loading import Run
from psistar.app.runs.outcome import Outcome
from psistar.app.runs.progress import progress_line
from psistar.app.runs.storage import write_json, write_snapshot
from psistar.app.runs.tensorboard import TensorBoardLog
from psistar.deep.envs.episodes import as_demos
from psistar.deep.policies.serialization import policy_snapshot
from psistar.deep.training.training import Progress, Training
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
        self._training, self._folder, self._settings = training, folder, settings
        self._saved_policy: Any = None
        self._saved_episodes: Any = None
        self._checkpointed_at = time.monotonic()
        self._board = TensorBoardLog(folder.tensorboard) if settings.get("tensorboard") else None

    def keep_up(self, progress: Progress) -> None:
        # The clone is saved before the task is first played, which is when a faulty one fails.
        algorithm = self._training.algorithm
        cloned = not self._training.rows and (algorithm.entrant or not algorithm.cloning)
        if cloned or time.monotonic() - self._checkpointed_at > CHECKPOINT_SECONDS:
            self.save_everything()
        elif progress.row:
            self._save_results()

    def save_everything(self) -> None:
        snapshot = self._training.snapshot()
        self._folder.write_checkpoint(snapshot._replace(facts=snapshot.facts | {"settings": self._settings}))
        self._save_results()
        self._checkpointed_at = time.monotonic()

    def _save_results(self) -> None:
        training, folder = self._training, self._folder
        if reward := training.reward:
            write_snapshot(folder.reward, reward.snapshot())
        if training.policy is not self._saved_policy:
            write_snapshot(folder.policy, policy_snapshot(training.policy))
            self._saved_policy = training.policy
        played = training.selector.best_episodes
        if training.problem.demos and played and played is not self._saved_episodes:
            save_demos(as_demos(played, rewards=False), folder.played, overwrite=True)
            self._saved_episodes = played
        folder.write_metrics(training.rows)
        if self._board:
            self._board.write(training.rows)
        if training.stopped:
            self._save_labels()
        write_json(folder.result, vars(Outcome.of(training)))  # last, since it says that the run has ended

    def _save_labels(self) -> None:
        if labels := self._training.algorithm.labels():
            save_demos(labels, self._folder.labels, overwrite=True)

    def close(self) -> None:
        """Labels cost the expert's time, so they are kept however the run ends."""
        if not self._training.stopped:
            self._save_labels()
        if self._board:
            self._board.close()


def drive(training: Training, settings: dict[str, Any], folder: RunFolder | None, show: bool) -> Run:
    """Train to the end, or to a signal."""
    saver = Saver(training, folder, settings) if folder else None
    try:
        with _deferred_signals() as signals, progress_line(training, show) as refresh:
            for progress in training:
                refresh()
                if training.stopped:  # a signal during the verdict comes too late to matter
                    signals.clear()
                    break
                if signals:
                    training.stopped = "interrupted"
                    break
                if saver:
                    saver.keep_up(progress)
            if saver:
                saver.save_everything()
    except (TrainingError, OSError) as error:
        if folder and folder.has_checkpoint:
            old = "" if folder.home is folder else f"The old run in {folder.home.path} is as it was. "
            raise TrainingError(
                f"{error}\n{old}The best policy and the last good checkpoint are in {folder.path}. "
                f"When the cause is gone, go on with: psistar resume {folder.path}"
            ) from error
        raise
    finally:
        if saver:
            saver.close()
    path = (folder.home if folder.has_result else folder).path if folder else None
    if folder and folder.home is not folder and not folder.has_result:
        logging.getLogger("psistar").warning("There is no result yet, so %s is as it was.", folder.home.path)
    reward = training.reward
    run = Run(training.policy, Outcome.of(training), training.rows, settings, path, reward)
    if signals:
        raise Interrupted(run, signals[0])
    return run


@contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Note Ctrl-C or SIGTERM, so that the iteration can end and be saved. A second Ctrl-C acts at once."""
    received: list[int] = []

    def note(number: int, frame: Any) -> None:
        if received and number == signal.SIGINT:
            raise KeyboardInterrupt
        received.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
