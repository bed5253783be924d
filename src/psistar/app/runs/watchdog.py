"""Keeping a hung task from outliving its run. `watcher.py` is the other half."""

import json
import mmap
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

from psistar.app.runs import watcher
from psistar.deep.envs.guard import PULSE, Hung
from psistar.deep.training.spec import RunSpec


@contextmanager
def watchdog(spec: RunSpec, started: float, may_kill: bool) -> Iterator[None]:
    """Without `may_kill`, only SIGTERM lets it end a process whose task is stuck in native code."""
    with ExitStack() as held:
        shared = held.enter_context(tempfile.TemporaryFile(buffering=0))
        shared.write(bytes(8))
        pulse = memoryview(mmap.mmap(shared.fileno(), 8)).cast("Q")
        held.callback(PULSE.reset, PULSE.set(pulse))

        def give_up(number: int, frame: FrameType | None) -> None:
            if pulse[0] and frame:
                place = f"{frame.f_code.co_filename}, line {frame.f_lineno}"
                raise Hung(f"the task hangs, and was given up. It was waiting in {place}.")

        if threading.current_thread() is threading.main_thread():
            if watcher.GIVE_UP:
                os.set_blocking(shared.fileno(), False)
                before = signal.signal(watcher.GIVE_UP, give_up)
                held.callback(signal.signal, watcher.GIVE_UP, before or signal.SIG_DFL)
            held.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(shared.fileno()))
        left = (spec.seconds or float("inf")) - (time.monotonic() - started)
        task = f"The task {spec.env}" if isinstance(spec.env, str) else "The task"
        command = [
            sys.executable,
            "-I",
            "-S",
            watcher.__file__,
            json.dumps([os.getpid(), left, may_kill, task]),
        ]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=shared, start_new_session=True)
        held.enter_context(process)
        held.callback(process.kill)
        yield
