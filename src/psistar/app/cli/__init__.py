"""The `psistar` command. A command's module is imported only when it runs, so that help is instant."""

import gc
import importlib
import io
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from psistar.errors import PsistarError

COMMANDS = {
    "demo": "learn Hopper from a few shipped episodes",
    "train": "learn a policy from demonstrations",
    "resume": "go on with a run that was stopped",
    "sweep": "train a grid of settings and seeds, here or on a cluster",
    "eval": "play a run's policy on its task",
    "expert": "train an agent on the task's reward, or on a learned one",
    "record": "record demonstrations from a run or a Python callable",
    "check": "say what a file of demonstrations holds, and whether it fits a task",
    "convert": "write demonstrations in another format",
    "report": "write one HTML page about some runs",
    "export": "write a run's policy as ONNX",
    "irl": "find the reward behind discrete choices, exactly",
}
TRAIN_HELP = Path(__file__).with_name("train-help.txt")
"""What `psistar train --method gail --help` prints. To make it, the methods and JAX must be imported."""


def usage() -> str:
    rows = "\n".join(f"  {name:<9}{summary}" for name, summary in COMMANDS.items())
    return f"usage: psistar COMMAND ...\n\n{rows}\n\nSee `psistar COMMAND --help` for its options."


def main(argv: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):  # a redirected one may lack letters, as on Windows
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    command, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if command in ("-h", "--help"):
        print(usage())
    elif command == "train" and arguments in (["-h"], ["--help"]):
        print(TRAIN_HELP.read_text("utf-8"), end="")
        sys.exit(0)
    elif command == "--version":
        print(importlib.import_module("importlib.metadata").version("psistar"))
    elif command not in COMMANDS:
        sys.exit(f"psistar: there is no command {command!r}.\n\n{usage()}")
    else:
        with reporting_errors(command), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: print(message, file=sys.stderr)  # type: ignore
            _imported(f"psistar.app.cli.{command}").main(arguments)


def _imported(name: str) -> ModuleType:
    """What imports make lives to the end, so the garbage collector need never search it."""
    if name not in sys.modules:
        gc.disable()
        importlib.import_module(name)
        gc.freeze()
        gc.enable()
    return sys.modules[name]


@contextmanager
def reporting_errors(command: str) -> Iterator[None]:
    try:
        yield
    except (PsistarError, OSError) as error:
        sys.exit(f"psistar {command}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
