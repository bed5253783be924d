import errno
import signal
import socket
import subprocess
import sys
import threading

import pytest

from psistar import files
from psistar.errors import InputError

fcntl = pytest.importorskip("fcntl")

HOLDER = """
import errno, fcntl, os, pathlib, socket, sys
folder, locks, host = sys.argv[1:]
def flock(*_):
    raise OSError(errno.ENOSYS, "no locks")
if locks == "False":
    fcntl.flock = flock
socket.gethostname = lambda: host
from psistar.files import held_alone
with held_alone(pathlib.Path(folder)):
    print(flush=True)
    sys.stdin.read()
"""


def holder(folder, locks, host=None):
    """A process that holds the folder until its input is closed."""
    command = [sys.executable, "-c", HOLDER, folder, str(locks), host or socket.gethostname()]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert process.stdout.readline()
    return process


def kill(process):
    with process:
        process.send_signal(signal.SIGKILL)


def hold(folder, wait=False):
    with files.held_alone(folder, wait):
        pass


def remove_locks(monkeypatch, code=errno.ENOSYS):
    def flock(*_):
        raise OSError(code, "no locks")

    monkeypatch.setattr(fcntl, "flock", flock)


@pytest.fixture(params=[True, False], ids=["flock", "no flock"])
def locks(request, monkeypatch):
    if not request.param:
        remove_locks(monkeypatch)
    return request.param


def test_a_live_holder_is_refused_or_waited_for(locks, tmp_path):
    with holder(tmp_path, locks) as process:
        with pytest.raises(InputError, match="another process is writing") as refusal:
            hold(tmp_path)
        assert ("delete" in str(refusal.value)) != locks
        threading.Timer(0.2, process.stdin.close).start()
        hold(tmp_path, wait=True)
        assert process.stdin.closed


@pytest.mark.parametrize("wait", [False, True])
def test_a_killed_holder_blocks_nobody_and_its_drafts_go(locks, wait, tmp_path):
    kill(holder(tmp_path, locks))
    draft = tmp_path / f"{files.SCRATCH_PREFIX}draft"
    draft.mkdir()
    hold(tmp_path, wait)
    assert not draft.exists()


@pytest.mark.parametrize("wait", [False, True])
def test_the_marker_of_another_machine_is_kept_and_the_message_says_how_to_go_on(wait, tmp_path, monkeypatch):
    kill(holder(tmp_path, locks=False, host="elsewhere"))
    remove_locks(monkeypatch)
    monkeypatch.setattr(files, "MARKER_PATIENCE", 0.2)
    marker = tmp_path / ".lock-holder"
    with pytest.raises(InputError) as refusal:
        hold(tmp_path, wait)
    assert f"delete {marker}" in str(refusal.value)
    marker.unlink()
    hold(tmp_path, wait)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_folder_moved_to_a_file_system_without_locks_is_free(code, tmp_path, monkeypatch):
    hold(tmp_path)
    remove_locks(monkeypatch, code)
    hold(tmp_path)
