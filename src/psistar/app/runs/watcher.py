"""The process that watches a run's task. A thread would not do: a simulator can hang holding the GIL.

Its standard output is a file shared with the run. The first 8 bytes hold the number of the call into the task
that is under way, or 0, and after them Python appends the number of each signal that the run receives.
It imports only the standard library, so that it starts at once.
"""

import json
import mmap
import os
import signal
import sys
import threading
import time

GIVE_UP = getattr(signal, "SIGURG", None)
"""It makes the run raise inside the task. Windows has no such signal."""
NAMED_AFTER, GIVEN_UP_AFTER, LONGEST_GRACE, KILLED_AFTER = 10.0, 2.0, 20.0, 2.0


def watch(run: int, seconds: float, may_kill: bool, task: str) -> None:
    deadline, parent = time.monotonic() + seconds, os.getppid()
    call, since, slowest, named, given_up_at = b"", time.monotonic(), 0.0, False, None
    while os.getppid() == parent:
        time.sleep(0.1)
        with mmap.mmap(1, 0) as shared:
            now, latest, signals = time.monotonic(), shared[:8], shared[8:]
        if latest != call or not any(latest):
            slowest = slowest if given_up_at else max(slowest, now - since)
            call, since, named, given_up_at = latest, now, False, None
        silent = now - since
        if not named and silent > max(NAMED_AFTER, 2 * slowest):
            named = True
            print(f"{task} has not answered for {silent:.0f} s. Ctrl-C ends the run.", file=sys.stderr)
        told_to_stop = now > deadline or signal.SIGINT in signals or signal.SIGTERM in signals
        # A task that has always been slow gets the time to answer.
        if not told_to_stop or silent < min(max(GIVEN_UP_AFTER, 2 * slowest), LONGEST_GRACE):
            continue
        if given_up_at is None:
            given_up_at = now
            if GIVE_UP:
                os.kill(run, GIVE_UP)
        elif now - given_up_at > KILLED_AFTER and (may_kill or signal.SIGTERM in signals):
            print(f"{task} hangs. `psistar resume` goes on from the last checkpoint.", file=sys.stderr)
            os.kill(run, getattr(signal, "SIGKILL", signal.SIGTERM))
            return


if __name__ == "__main__":
    threading.Thread(target=lambda: (os.read(0, 1), os._exit(0)), daemon=True).start()  # the run has died
    watch(*json.loads(sys.argv[1]))
