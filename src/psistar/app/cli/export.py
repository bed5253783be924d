from pathlib import Path

from psistar.app.cli.options import Switch, command
from psistar.app.export import STATE, episode_file, episode_ports, export_onnx, exportable, ports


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
    if more := episode_ports(policy):
        print(
            f"Wrote {episode_file(path)}, which is the one to use. It also has",
            *(f"  in   {p}" for p in more),
            sep="\n",
        )
        if state := [port for port in more if port.name.startswith(STATE)]:
            print(*(f"  out  next_{port}" for port in state), sep="\n")
            print("Start each episode with zeros, and feed each next_ output back at the next step.")
