import io
import json
import re
import sys

import probes
import pytest

import psistar as ps
from psistar.app.cli import main


def paper_settings(folder, env, flags=""):
    expert = probes.as_choice(probes.stay_alive) if "Choice" in env else probes.stay_alive
    demos, out = folder / "demos.npz", folder / "run"
    ps.save_demos(ps.record(expert, env, 2), demos)
    main(f"train {demos} --env probes:{env} --preset paper --steps 1 --out {out} {flags}".split())
    return json.loads((out / "settings.json").read_text())


def holds(part, name, **settings):
    return (part["name"], {key: part["settings"][key] for key in settings}) == (name, settings)


@pytest.mark.parametrize(("env", "iteration"), [("Corridor-v0", 50_000), ("ChoiceCorridor-v0", 5000)])
def test_the_papers_preset_records_the_papers_settings(tmp_path, env, iteration):
    found, hidden = paper_settings(tmp_path, env), [100, 100]
    assert found["cloning"] is None
    assert holds(found["learner"], "trpo", hidden=hidden, discount=0.995, gae_lambda=0.97, max_kl=0.01)
    assert holds(found["learner"], "trpo", round_steps=iteration)
    assert holds(found["method"], "gail", hidden=hidden, activation="tanh", gradient_penalty=0)
    assert holds(found["method"], "gail", update_every=iteration, batch_size=iteration)


def test_a_flag_overrides_its_own_setting_of_the_preset_and_no_other(tmp_path):
    found = paper_settings(tmp_path, "Corridor-v0", "--trpo.discount 0.9 --gail.hidden 8")
    assert holds(found["learner"], "trpo", discount=0.9, gae_lambda=0.97, round_steps=50_000)
    assert holds(found["method"], "gail", hidden=[8], activation="tanh", batch_size=50_000)


def test_the_demo_clones_the_shipped_expert_and_reports_in_the_next_free_folder(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr("psistar.app.cli.demo.MAX_STEPS", 100)
    monkeypatch.setattr("psistar.app.cli.demo.EPISODES", 1)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs" / "demo").mkdir(parents=True)
    main(["demo"])
    out, lines = tmp_path / "runs" / "demo-2", capsys.readouterr().out.splitlines()
    returns = {name: float(value.replace(",", "")) for name, value in map(str.split, lines[-5:-2])}
    assert list(returns) == ["expert", "cloning", "GAIL"]
    assert min(returns.values()) > 500  # an untrained policy falls with about 100
    assert ps.load_run(out).settings["demos"]["rows"] == 200
    assert lines[-1].endswith("report.html")
    assert "Hopper-v5" in (out / "report.html").read_text()


def test_help_is_printed_in_an_encoding_that_lacks_its_letters(monkeypatch):
    monkeypatch.setattr(
        sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252", write_through=True)
    )
    with pytest.raises(SystemExit) as ending:
        main(["train", "--help"])
    assert (ending.value.code, b"--sac.discount" in written.getvalue()) == (0, True)


def test_the_stored_help_says_what_the_flags_say(capsys, monkeypatch):
    """To renew it: COLUMNS=80 psistar train --method gail --help > src/psistar/app/cli/train-help.txt"""

    def words(*flags):
        with pytest.raises(SystemExit):
            main(["train", *flags, "--help"])
        return sorted(re.findall(r"\w+", capsys.readouterr().out))

    monkeypatch.setenv("COLUMNS", "80")
    assert words() == words("--method", "gail")
