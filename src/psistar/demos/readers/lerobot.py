"""LeRobot data sets, v2 (a file per episode) and v3 (many episodes a file). Only state columns are read."""

import json
from dataclasses import replace
from pathlib import Path

from psistar.demos.guards import damage
from psistar.demos.names import listing
from psistar.demos.options import ReadOptions
from psistar.demos.readers.table import read_steps
from psistar.demos.record import Demos
from psistar.demos.tables import ParquetTable
from psistar.errors import InputError

STATES = ("observation.state", "observation.environment_state")


def read_lerobot(path: Path, options: ReadOptions) -> Demos:
    with damage("meta/info.json"):
        info = json.loads((path / "meta" / "info.json").read_bytes())
        features = info.get("features", {}).items()
        cameras = [name for name, feature in features if feature.get("dtype") in ("video", "image")]
        frames = int(info.get("total_frames", 0))
    if not (files := sorted(path.glob("data/**/*.parquet"))):
        raise InputError("The data set has no Parquet files under data/. Download them first.")
    table = ParquetTable(path, files, options.max_gb)
    states = tuple(name for name in STATES if name in table.names)
    demos = read_steps(table, replace(options, observations=options.observations or states))
    if cameras:
        demos = demos.noting(f"The cameras ({listing(cameras)}) are not read.")
    if frames and frames != len(demos):
        demos = demos.noting(
            f"meta/info.json counts {frames:,} frames, but the files here hold {len(demos):,}."
        )
    return demos
