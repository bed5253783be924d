"""`psistar irl`: find the reward behind discrete choices, exactly."""

import tyro

from psistar.app.irl import results
from psistar.app.irl.analysis import analyse
from psistar.app.irl.options import Options


def main(argv: list[str]) -> None:
    style = tyro.conf.DisallowNone, tyro.conf.FlagCreatePairsOff
    options = tyro.cli(Options, args=argv, prog="psistar irl", config=style)
    result = analyse(options)
    print(result, flush=True)
    out = options.out or results.fresh_folder()
    result.save(out, overwrite=True)
    print(f"\nSaved the result and its picture in {out}.")
