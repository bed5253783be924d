from pathlib import Path

from psistar.app.cli.options import Switch, command
from psistar.app.export import export_onnx, exportable, ports


@command
def main(run: str, /, out: Path = Path("policy.onnx"), overwrite: Switch = False) -> None:
    """Write a run's policy as ONNX, with its normalizer and action bounds inside.

    Args:
        run: The run's folder, or a policy.safetensors.
        out: The file to write.
        overwrite: Replace --out if it exists.
    """
    policy = exportable(run)
    path = export_onnx(policy, out, overwrite)
    inputs, output = ports(policy)
    print(f"Wrote {path}", *(f"  in   {port}" for port in inputs), f"  out  {output}", sep="\n")
