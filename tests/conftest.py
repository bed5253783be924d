import os
import tempfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """The folder of outside test data, which is not part of the project."""
    if "PSISTAR_DATA" not in os.environ:
        pytest.skip("set PSISTAR_DATA to the folder of outside test data")
    return Path(os.environ["PSISTAR_DATA"])


def pytest_configure(config):
    """Compiling takes most of the tests' time, so do less of it, and share the results between processes."""
    os.environ.setdefault(
        "XLA_FLAGS", "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes"
    )
    os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")  # to test --device
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        cache = tempfile.TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        os.environ |= {
            "JAX_COMPILATION_CACHE_DIR": cache.name,
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.3",
        }
