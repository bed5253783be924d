"""Fit econirl's NFXP to the problem in an .npz file. Arguments: FILE [SE_METHOD]."""

import json
import sys
import time

import jax.numpy as jnp
import numpy as np
import pandas as pd
from econirl import NFXP, RewardSpec

problem = np.load(sys.argv[1])
choices = pd.DataFrame({name: problem[name] for name in ("bus", "state", "action")})
utility = RewardSpec(jnp.asarray(problem["features"]), names=["replacement", "mileage"])
errors = sys.argv[2] if sys.argv[2:] else "asymptotic"
model = NFXP(n_states=90, discount=float(problem["discount"]), utility=utility, se_method=errors)
wall, cpu = time.perf_counter(), time.process_time()
model.fit(
    choices, state="state", action="action", id="bus", transitions=problem["transitions"].swapaxes(0, 1)
)
seconds = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
print(json.dumps({"weights": np.asarray(model.coef_).tolist(), "errors": [*model.se_.values()], **seconds}))
