"""Settings and numbers as a reader should see them."""

import re
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

from psistar.app.runs.settings import OBJECT

NAMES = {
    **{name: name.upper() for name in ("gail", "airl", "fem", "gtal", "sac", "ppo", "trpo")},
    "bc": "Behaviour cloning",
    "dagger": "DAgger",
    "expert": "RL",
}
FOLDERS = re.compile(r"""(?<![\w.<)\]/\\])(?:~\w*|[A-Za-z]:)?[\\/]+(?:[^\s\\/][^\\/\n"<>:]*[\\/]+)+""")
"""An absolute path in a sentence, up to its last separator."""


def without_folders(text: str) -> str:
    """The page is meant to be sent on, so it names files but not where they lie."""
    return FOLDERS.sub("", text)


class Secrets:
    """A task's argument may be a password, so all but numbers and flags are hidden. They are numbered."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def shown(self, value: Any) -> Any:
        if isinstance(value, int | float | None):
            return value
        number = self._numbers.setdefault(repr(value), len(self._numbers) + 1)
        return "hidden" if number == 1 else f"hidden #{number}"


def as_flag(key: str, settings: dict[str, Any]) -> str:
    """learner.discount as sac.discount, and budget.steps as steps."""
    role, dot, name = key.removeprefix("budget.").partition(".")
    return (settings[role]["name"] if role in ("method", "learner") and settings[role] else role) + dot + name


def method_name(settings: dict[str, Any]) -> str:
    parts = [settings[role]["name"] for role in ("method", "learner") if settings[role]]
    name = " with ".join(NAMES.get(part, part) for part in parts)
    remarks = {
        "no cloning": settings["demos"] and settings["learner"] and not settings["cloning"],
        "states only": settings["demos"] and settings["demos"]["state_only"],
        "learned reward": settings["reward"],
    }
    return ", ".join([name, *(remark for remark, applies in remarks.items() if applies)])


def flatten(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted names, such as learner.discount."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, dict) and OBJECT not in value:
            flat |= flatten(value, prefix if key == "settings" else f"{prefix}{key}.")
        else:
            flat[prefix + key] = value
    return flat


def setting(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{without_folders(key)}: {setting(each)}" for key, each in value.items())
        return f"{value[OBJECT]} (Python object)" if OBJECT in value else f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return ", ".join(map(setting, value)) or "none"
    if isinstance(value, str):
        whole = PurePosixPath(value).is_absolute() or PureWindowsPath(value).is_absolute()
        return PureWindowsPath(value).name if whole else without_folders(value)
    return f"{value:.6g}" if isinstance(value, float) else str(value).lower()


def number(value: float | None, decimals: int = 0) -> str:
    return "–" if value is None else f"{value:,.{decimals}f}".replace("-", "−")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
