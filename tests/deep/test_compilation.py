import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cache's place is set by XDG_CACHE_HOME")

RUN = """
import numpy as np, psistar as ps
states = np.random.default_rng({seed}).normal(size=(20, 2))
ps.imitate(ps.Demos(states, states / 9), method=ps.BC(updates=100), seed={seed}, progress=False)
"""


def log_of_a_run(cache, seed=0):
    plain = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    env = plain | {"XDG_CACHE_HOME": str(cache), "JAX_LOG_COMPILES": "1"}
    command = [sys.executable, "-c", RUN.format(seed=seed)]
    return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stderr


def test_compiled_code_is_reused_for_other_data_unless_someone_else_could_have_written_it(tmp_path):
    hit = "cache hit for 'jit_cloning_epoch'"
    assert hit not in log_of_a_run(tmp_path)
    assert (tmp_path / "psistar").stat().st_mode & 0o777 == 0o700
    assert hit in log_of_a_run(tmp_path, seed=1)
    (tmp_path / "psistar" / "compiled").chmod(0o777)
    assert hit not in log_of_a_run(tmp_path)
