"""The tests' beacon task and its expert, under a name that a trial started in this folder can import."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from probes import walk_to_beacon as walk_to_beacon
