"""Every call into a task passes through here, so that its failures and its silences are laid at its door."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from psistar.errors import PsistarError, TrainingError

PULSE: ContextVar[Any] = ContextVar("pulse")
"""A cell that a watchdog reads. It holds the number of the call under way, or 0."""
_calls = itertools.count(1)


class Hung(BaseException):
    """Raised inside a task that does not answer. The task's own `except Exception` cannot swallow it."""


@contextmanager
def calling_the_task() -> Iterator[None]:
    pulse = PULSE.get([0])
    outer, pulse[0] = pulse[0], next(_calls)
    try:
        yield
    except PsistarError:
        raise
    except Hung as hung:
        raise TrainingError(str(hung)) from hung
    except (Exception, SystemExit) as error:
        raise TrainingError(f"the task failed with {type(error).__name__}: {error}") from error
    finally:
        pulse[0] = outer


def answered(answer: Any) -> Any:
    """Within a call to many environments, each answer shows that the task is alive."""
    if (pulse := PULSE.get([0]))[0]:
        pulse[0] = next(_calls)
    return answer
