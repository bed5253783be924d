"""What a run is carried out on. It is no part of the run, which may be resumed on something else."""

from dataclasses import dataclass
from typing import Any

from psistar.deep.core.settings import Count, Settings
from psistar.errors import InputError


@dataclass(frozen=True)
class Machine(Settings):
    device: str = "cpu"
    """Where the networks are trained: cpu, gpu, or one of several, such as gpu:1."""
    workers: Count | None = None
    """Processes that step the task. By default one for each core if a step is slow, and else just one."""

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
