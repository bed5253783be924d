"""What a run is carried out on. It is no part of the run, which may be resumed on something else."""

import os
from dataclasses import dataclass
from typing import Any

from psistar.deep.core.settings import Count, Settings
from psistar.errors import InputError

DETERMINISTIC = "--xla_gpu_deterministic_ops"
"""Without it, one seed gives another result each time."""


@dataclass(frozen=True)
class Machine(Settings):
    device: str = "cpu"
    """Where the networks are trained: cpu, gpu, or one of several, such as gpu:1."""
    workers: Count | None = None
    """Processes that step the task. By default one for each core if a step is slow, and else just one."""

    def __post_init__(self) -> None:
        super().__post_init__()
        # XLA reads its flags at JAX's first use, which may be as soon as a task is made.
        flags = os.environ.get("XLA_FLAGS", "")
        if self.device.lower().startswith(("gpu", "cuda")) and DETERMINISTIC not in flags:
            os.environ["XLA_FLAGS"] = f"{DETERMINISTIC}=true {flags}"

    def jax_device(self) -> Any:
        import jax

        platform, _, number = self.device.lower().partition(":")
        try:
            return jax.devices(platform)[int(number or 0)]
        except (RuntimeError, ValueError, IndexError) as error:
            present = ", ".join(f"{device.platform}:{device.id}" for device in jax.devices())
            raise InputError(
                f"there is no device {self.device!r}. JAX sees {present}. "
                "For an NVIDIA GPU, install its CUDA build: pip install 'jax[cuda13]'"
            ) from error
