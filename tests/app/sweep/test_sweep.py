"""Grids of runs. Only the runs that must be broken in the middle play any rounds."""

import csv
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import Executor, Future
from pathlib import Path

import killing
import numpy as np
import probes
import pytest

import psistar as ps
from psistar.app.cli import main, sweep_job
from psistar.app.report.formatting import Secrets
from psistar.app.sweep import jobs
from psistar.app.sweep.grid import cells
from psistar.app.sweep.ranking import as_table, estimates, interquartile_mean, rank

ENV = "probes:Corridor-v0"
TESTS = Path(probes.__file__).parent


def specs_of(**grid):
    return [cell.spec.chosen() for cell in cells({"demos": "d.npz"} | grid, Path())]


def test_lists_are_crossed_and_a_setting_reaches_only_the_runs_that_it_is_for():
    specs = specs_of(method=["bc", "GAIL"], sac={"learning-rate": [0.1, 0.2]}, steps=1e5, seed=3)
    assert [(spec.method, spec.learner, spec.steps, spec.seed) for spec in specs] == [
        (ps.BC(), None, 100_000, 3),
        (ps.GAIL(), ps.SAC(learning_rate=0.1), 100_000, 3),
        (ps.GAIL(), ps.SAC(learning_rate=0.2), 100_000, 3),
    ]


def test_switches_tuples_and_the_tasks_arguments_reach_the_spec():
    gail = {"absorbing": False, "hidden": [[8, 8]]}
    specs = specs_of(no_cloning=[False, True], gail=gail, env_kwargs={"Name": "1"})
    assert [(spec.method, spec.cloning, spec.env_kwargs) for spec in specs] == [
        (ps.GAIL(absorbing=False, hidden=(8, 8)), cloning, {"Name": "1"}) for cloning in (ps.Cloning(), False)
    ]


def test_cases_pair_files_with_tasks():
    cases = [{"demos": "a.npz", "env": "A-v0"}, {"demos": "b.npz", "env": "B-v0", "seed": 7}]
    assert [(spec.demos, spec.env, spec.seed) for spec in specs_of(seed=[0, 1], case=cases)] == [
        ("a.npz", "A-v0", 0),
        ("a.npz", "A-v0", 1),
        ("b.npz", "B-v0", 7),
    ]


def test_a_setting_of_bc_needs_neither_a_task_nor_the_methods_name():
    assert [spec.method for spec in specs_of(bc={"updates": [1, 2]})] == [ps.BC(updates=1), ps.BC(updates=2)]


def test_beside_a_case_that_names_bc_the_others_keep_the_default_method():
    specs = specs_of(bc={"updates": "1"}, max_gb="8", episodes="None", case=[{"method": "bc"}, {}])
    assert [(spec.method, spec.source.episodes) for spec in specs] == [
        (ps.BC(updates=1), None),
        (ps.GAIL(), None),
    ]


def test_a_run_has_the_name_that_release_0_2_gave_it():
    switches = {"no_cloning": True, "stop_early": True, "stacked": False, "sac.tune_entropy": True}
    grid = {"demos": "d.npz", "env": "A-v0", "steps": 1e4, "env_kwargs": {"g": 1.5}, "seed": 2} | switches
    [cell] = cells(grid | {"gail": {"absorbing": False, "hidden": [[8, 8]]}}, Path())
    assert cell.name == "A-v0-gail-74d64836-seed2"


def test_runs_share_a_gpus_memory(tmp_path, monkeypatch):
    seen = {}
    monkeypatch.setattr(jobs, "_run", lambda job, directory, environment, log: seen.update(environment) or 0)
    jobs.supervise(jobs.Job(str(tmp_path), b""), str(tmp_path), 1)
    assert seen["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"


def test_a_lost_scheduler_fails_the_runs_under_way_and_the_summary_is_written(tmp_path, monkeypatch):
    class Lost(Executor):
        def submit(self, *arguments):
            (future := Future()).cancel()
            future.set_running_or_notify_cancel()
            return future

    monkeypatch.setattr(jobs, "_dask", lambda address: Lost())
    done = ps.sweep({"demos": "d.npz", "seed": [0, 1]}, tmp_path, scheduler="mocked")
    assert ["scheduler was lost" in cause for cause in done.failures.values()] == [True, True]
    assert next(csv.DictReader((tmp_path / "summary.csv").read_text().splitlines()))["failed"] == "2"


def test_a_job_whose_sweep_has_gone_is_asked_to_stop_and_not_killed(monkeypatch):
    monkeypatch.setattr(os, "read", lambda *_: b"")
    monkeypatch.setattr(sys, "stdin", sys.__stdin__)
    monkeypatch.delattr(os, "kill")  # on Windows it runs no handler
    received = []
    before = signal.signal(signal.SIGTERM, lambda number, frame: received.append(number))
    try:
        sweep_job._stop_with_the_parent()
    finally:
        signal.signal(signal.SIGTERM, before)
    assert received == [signal.SIGTERM]


def test_a_run_keeps_its_name_when_the_grid_grows():
    small = cells({"demos": "d.npz", "steps": 10, "env": "../A-v0"}, Path())
    large = cells(
        {
            "env": "../A-v0",
            "steps": [10, 20],
            "seed": [0, 1],
            "demos": "d.npz",
            "workers": 2,
            "stride": 1,
            "learner": "sac",
        },
        Path(),
    )
    assert small[0].name == large[0].name
    assert len({cell.name for cell in large}) == 4
    assert "/" not in small[0].name


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('demos = "d"\nsed = [0]', "Did you mean `seed`"),
        ('demos = "d"\nseed = []', "empty list"),
        ('demos = "d"\nseed = "a"', "seed must be a number"),
        ('demos = "d"\nsac.hidden = [64, 32]', "ambiguous"),
        ('demos = "d"\nppo.clip = 0.1', "applies to no run"),
        ('demos = "d"\nsac.discount = 2', "discount must be at least 0"),
        ('demos = "d"\nsteps = "many"', "steps must be a number"),
        ('demos = "d"\nno_cloning = "no"', "is a switch"),
        ('demos = "d"\nenv_kwargs.day = 2020-01-01', "plain data"),
        ('demos = "d"\nsteps = -1', "steps must be"),
        ('demos = "d"\nmethod = "gale"', "no method 'gale'"),
        (f'demos = "d"\nseed = {list(range(200))}\nsteps = {list(range(200))}', "limit is 10,000"),
        ('demos = "d"\nworkers = [1, 2]', "cannot be swept"),
        ("seed = 0", "names no demonstrations"),
        ("demos = d", "not TOML"),
    ],
)
def test_a_bad_file_is_refused_before_anything_is_written(tmp_path, text, message):
    (tmp_path / "sweep.toml").write_text(text)
    with pytest.raises(SystemExit, match=message):
        main(["sweep", str(tmp_path / "sweep.toml"), "--out", str(tmp_path / "out")])
    assert not (tmp_path / "out").exists()


def test_a_sweep_replaces_no_file_that_is_not_its_own(tmp_path):
    (tmp_path / "summary.csv").write_text("mine")
    with pytest.raises(ps.InputError, match="would replace"):
        ps.sweep({"demos": "d.npz"}, tmp_path)
    assert (tmp_path / "summary.csv").read_text() == "mine"


def test_the_interquartile_mean_ignores_the_outer_quarters():
    assert interquartile_mean(np.array([1000.0, 2, 3, -50, 4, 5, 1, 6])) == 3.5


def test_the_interval_covers_the_true_mean_about_as_often_as_it_claims():
    samples = np.random.default_rng(0).normal(size=(200, 20))
    intervals = [estimates(sample.tolist())["mean"] for sample in samples]
    assert 0.88 < np.mean([each.low < 0 < each.high for each in intervals]) < 0.98
    assert estimates([None, 2.0])["mean"] == (2.0, None, None)


def test_settings_are_ranked_by_distance_alone_and_only_against_the_same_data():
    grid = cells({"demos": ["a", "b"], "steps": [1, 2]}, Path())
    figures = [(0.5, 9.0), (0.1, 0.0), (0.7, 0.0), (0.9, 9.0)]
    evaluations = {c.name: {"distance": d, "mean_return": r} for c, (d, r) in zip(grid, figures, strict=True)}
    assert [(each.rank, *each.settings.values()) for each in rank(grid, evaluations)] == [
        (1, "a", 2),
        (2, "a", 1),
        (1, "b", 1),
        (2, "b", 2),
    ]


def test_the_goal_rate_ranks_before_the_distance_and_the_tasks_success_is_only_shown():
    grid = cells({"demos": "a", "steps": [1, 2]}, Path())
    names = ("distance", "goal_rate", "success_rate")
    figures = [dict(zip(names, each, strict=True)) for each in ((0.01, 0.2, 1.0), (0.3, 0.9, 0.0))]
    header, first, _ = as_table(rank(grid, {c.name: f for c, f in zip(grid, figures, strict=True)}))
    assert (first[1], header[-1], first[-1]) == ("steps=2", "Success*, mean", "0.00")


def test_the_reports_ranking_hides_the_tasks_arguments_but_for_numbers():
    grid = cells({"demos": "d", "env_kwargs": {"key": ["a-secret", 5]}}, Path())
    assert [row[1] for row in as_table(rank(grid, {}), Secrets().shown)[1:]] == [
        "env_kwargs.key=hidden",
        "env_kwargs.key=5",
    ]


@pytest.fixture
def demos(tmp_path, monkeypatch):
    monkeypatch.chdir(TESTS)
    ps.save_demos(probes.corridor_demos(), tmp_path / "corridor.npz")
    return tmp_path / "corridor.npz"


def test_one_failure_stops_nothing_and_a_second_call_redoes_only_that(demos, tmp_path, capsys):
    lines = [
        'demos = "corridor.npz"',
        f'env = ["{ENV}", "=<b>Missing-v0"]',
        'method = "bc"',
        "bc.updates = 100",
    ]
    (tmp_path / "sweep.toml").write_text("\n".join(lines))
    out = tmp_path / "out"
    command = ["sweep", str(tmp_path / "sweep.toml"), "--out", str(out)]
    with pytest.raises(SystemExit, match=r"(?s)these runs failed.*Missing-v0-bc.*Missing"):
        main(command)
    assert ENV in capsys.readouterr().out
    good, bad = csv.DictReader((out / "summary.csv").read_text().splitlines())
    assert (good["rank"], good["seeds"], bad["failed"], bad["env"]) == ("1", "1", "1", "'=<b>Missing-v0")
    assert float(good["task_return_mean"]) == probes.LIMIT
    page = (out / "report.html").read_text()
    assert "&lt;b&gt;Missing" in page
    assert "<b>Missing" not in page

    [policy] = out.glob("runs/*/policy.safetensors")
    written, grid = (
        policy.stat().st_mtime_ns,
        {"demos": "corridor.npz", "env": ENV, "method": "bc", "bc.updates": 100},
    )
    os.chdir(tmp_path)
    assert ps.sweep(grid, out).failures == {}
    assert policy.stat().st_mtime_ns == written
    ps.save_demos(probes.corridor_demos(probes.finish_fast), demos, overwrite=True)
    assert "has changed" in ps.sweep(grid, out).failures[policy.parent.name]


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


@pytest.mark.skipif(
    [name for _, name in socket.if_nameindex()] != ["lo"],
    reason="starts a cluster, so it needs a network namespace with only loopback, as in .ci/run",
)
@pytest.mark.xdist_group("runs")
def test_a_cluster_finishes_the_run_of_a_worker_that_is_killed(demos, tmp_path):
    import psutil

    address, common = "tcp://127.0.0.1:18786", ["--host", "127.0.0.1", "--no-dashboard"]
    dask, out = [sys.executable, "-m", "dask"], tmp_path / "out"
    local = ["--dashboard-address", "127.0.0.1:0"]
    worker = [*dask, "worker", address, "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path]
    (tmp_path / "sweep.toml").write_text(
        f'demos = "corridor.npz"\nenv = "{ENV}"\nseed = [0, 1]\n'
        "no_cloning = true\nsteps = 9000\nsac.hidden = 32"
    )
    commands = [
        [*dask, "scheduler", "--port", "18786", *common, *local],
        *([*worker, *common, *local] for _ in range(2)),
        [
            sys.executable,
            "-m",
            "psistar",
            "sweep",
            tmp_path / "sweep.toml",
            "--out",
            out,
            "--scheduler",
            address,
        ],
    ]
    processes = [subprocess.Popen(command) for command in commands]
    try:
        [runner] = wait_until(psutil.Process(processes[1].pid).children)
        folder = Path(wait_until(lambda: "sweep_job" in str(words := runner.cmdline()) and words)[-1])
        wait_until((folder / "checkpoint.safetensors").exists)
        processes[1].kill()
        assert processes[-1].wait(200) == 0
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert "Interrupted" in (folder / "log.txt").read_text()
    seed = int(folder.name[-1])
    ps.imitate(
        demos, ENV, cloning=False, steps=9000, learner=ps.SAC(hidden=(32,)), seed=seed, out=tmp_path / "calm"
    )
    assert killing.contents(folder) == killing.contents(tmp_path / "calm")
    [summary] = csv.DictReader((out / "summary.csv").read_text().splitlines())
    assert summary["seeds"] == "2"
