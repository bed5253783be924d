"""The sampled methods on gridworlds, without cloning, against exact answers."""

import sys
from pathlib import Path

from harness import SEEDS, print_table

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from twins import twin_gaps


def main() -> None:
    rows = []
    for method in ("gail", "fem", "gtal"):
        columns = zip(*(twin_gaps(method, seed) for seed in SEEDS), strict=True)
        rows.append([method.upper(), *(", ".join(f"{gap:.3f}" for gap in column) for column in columns)])
    print_table(["Method", "Gap to its exact twin", "A uniform policy's gap"], rows)


if __name__ == "__main__":
    main()
