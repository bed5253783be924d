from dataclasses import dataclass
from pathlib import Path

import tyro

from psistar.app.cli.options import Switch, parse
from psistar.app.export import export_onnx, exportable, ports


@dataclass(frozen=True, kw_only=True)
class Export:
    """Write a run's policy as ONNX, with its normalizer and action bounds inside."""

    run: tyro.conf.Positional[str]
    """The run's folder, or a policy.safetensors."""
    out: Path = Path("policy.onnx")
    """The file to write."""
    overwrite: Switch = False
    """Replace --out if it exists."""


def main(argv: list[str]) -> None:
    options, _ = parse(Export, "export", argv)
    policy = exportable(options.run)
    path = export_onnx(policy, options.out, options.overwrite)
    inputs, output = ports(policy)
    print(f"Wrote {path}", *(f"  in   {port}" for port in inputs), f"  out  {output}", sep="\n")
