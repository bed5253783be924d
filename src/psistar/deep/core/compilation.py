"""Keeping compiled updates between runs, so that a second run of the same shapes starts at once."""

import contextlib
import os

import jax
import platformdirs

MAX_BYTES = 200_000_000
LEAST_SECONDS = 0.05
"""What compiles faster is not worth a file."""


def keep_compiled() -> None:
    """Unless the user has set JAX's cache themselves. Its files are code, so nobody else may write there."""
    if jax.config.jax_compilation_cache_dir or not jax.config.jax_enable_compilation_cache:
        return
    folder = platformdirs.user_cache_path("psistar") / "compiled"
    with contextlib.suppress(OSError):  # with no room for a cache, a run is only slower
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        if all(_is_private(each.stat()) for each in (folder.parent, folder)) and os.access(folder, os.W_OK):
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_compilation_cache_max_size", MAX_BYTES)
            jax.config.update("jax_persistent_cache_min_compile_time_secs", LEAST_SECONDS)


def _is_private(status: os.stat_result) -> bool:
    """On Windows, a profile's own permissions see to it."""
    return os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
