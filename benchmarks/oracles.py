"""The published experts as functions that DAgger can ask, by `oracles:NAME`."""

import os
import runpy
from pathlib import Path

load = runpy.run_path(str(Path(os.environ["PSISTAR_DATA"]).parent / "experts.py"))["load"]
Hopper, HalfCheetah = load("Hopper-v5"), load("HalfCheetah-v5")
