import re

import numpy as np
import pytest

from psistar.app.cli import main
from psistar.demos import End, load_demos


@pytest.fixture
def pendulum(text_file):
    """200 steps, the task's limit, with a constant column and every other action out of bounds."""
    rows = [f"1,0,{step / 100},{1 + 2 * (step % 2)},{int(step == 199)}" for step in range(200)]
    return str(text_file("cos,sin,speed,torque,done", *rows))


def said(capsys):
    return re.sub(r" +", " ", capsys.readouterr().out)


def test_check_says_what_a_file_holds_and_every_guess(pendulum, capsys):
    main(["check", pendulum, "--actions", "torque"])
    report = said(capsys)
    for line in (
        "rows 200",
        "episodes 1",
        "lengths all 200",
        "ends 1 terminated",
        "speed 0 to 1.99",
        "constant cos, sin",
        "Took observations from cos, sin, speed",
        "Took terminals from done",
    ):
        assert line in report


def test_check_against_a_task(pendulum, capsys):
    main(["check", pendulum, "--actions", "torque", "--env", "Pendulum-v1", "--stride", "10"])
    report = said(capsys)
    for line in ("rows 20", "fits Pendulum-v1", "ends 1 truncated", "Clipped 100 of 200"):
        assert line in report
    assert "warning" not in report


def test_check_warns_of_columns_out_of_order(pendulum, capsys):
    main(
        [
            "check",
            pendulum,
            "--observations",
            "speed",
            "cos",
            "sin",
            "--actions",
            "torque",
            "--env",
            "Pendulum-v1",
        ]
    )
    assert "warning 99 values" in said(capsys)


def test_check_fails_on_a_misfit_but_still_describes_the_file(pendulum, capsys):
    with pytest.raises(SystemExit, match=r"does not fit CartPole-v1.*\(3,\).*\(4,\)"):
        main(["check", pendulum, "--actions", "torque", "--env", "CartPole-v1"])
    assert "rows 200" in said(capsys)


def test_convert_fits_a_task_and_the_result_names_it(pendulum, tmp_path, capsys):
    out = str(tmp_path / "swing-v0")
    main(["convert", pendulum, "--actions", "torque", "--env", "Pendulum-v1", "--out", out])
    assert "last action was left out" in said(capsys)
    main(["check", out])
    assert "fits Pendulum-v1" in said(capsys)


def test_convert_thins_and_never_overwrites_unasked(pendulum, tmp_path):
    command = ["convert", pendulum, "--actions", "torque", "--out", str(tmp_path / "a.npz")]
    main([*command, "--stride", "20", "--env", "Pendulum-v1", "--env-kwargs", "g=9.0"])
    with pytest.raises(SystemExit, match="--overwrite"):
        main(command)
    thin = load_demos(tmp_path / "a.npz")
    assert (len(thin), thin.episodes.ends.tolist(), thin.env_id) == (10, [End.TRUNCATED], None)
    main([*command, "--overwrite"])
    assert np.max(load_demos(tmp_path / "a.npz").actions) == 3


def test_convert_refuses_an_unknown_format_before_reading(tmp_path):
    with pytest.raises(SystemExit, match="does not say a format"):
        main(["convert", "gone.npz", "--out", str(tmp_path / "a.xlsx")])
