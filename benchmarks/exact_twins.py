"""The sampled methods on gridworlds, without cloning, against exact answers."""

import sys
from pathlib import Path

from harness import SEEDS, print_table

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from twins import twin_gaps


def main() -> None:
    def row(label, results, form):
        return [
            label,
            *(", ".join(format(value, form) for value in column) for column in zip(*results, strict=True)),
        ]

    print_table(
        ["Method", "Gap to its exact twin", "A uniform policy's gap"],
        [row(m.upper(), [twin_gaps(m, seed) for seed in SEEDS], ".3f") for m in ("gail", "fem", "gtal")],
    )


if __name__ == "__main__":
    main()
