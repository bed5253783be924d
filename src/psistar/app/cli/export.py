from pathlib import Path

from psistar.app.cli.options import Switch, command
from psistar.app.export import (
    STATE,
    episode_file,
    episode_ports,
    export_onnx,
    exportable,
    ports,
    reward_ports,
)
from psistar.app.runs.loading import load_reward


@command
def main(run: str, /, out: Path | None = None, reward: Switch = False, overwrite: Switch = False) -> None:
    """Write a run's policy as ONNX, with its normalizer and action bounds inside.

    Args:
        run: The run's folder, or a policy.safetensors.
        out: The file to write. By default policy.onnx, or reward.onnx.
        reward: Write the run's learned reward, and not its policy.
        overwrite: Replace --out if it exists.
    """
    if reward:
        path = export_onnx(learned := load_reward(run), out or "reward.onnx", overwrite)
        sides = zip(("in ", "out"), reward_ports(learned), strict=True)
        print(f"Wrote {path}", *(f"  {side}  {port}" for side, each in sides for port in each), sep="\n")
        return
    policy = exportable(run)
    path = export_onnx(policy, out or "policy.onnx", overwrite)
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
