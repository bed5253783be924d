"""From a run's folder back to its training, rebuilding whatever a whole checkpoint can give."""

import logging
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from psistar.app.runs.driver import drive
from psistar.app.runs.folder import RunFolder, read_demos
from psistar.app.runs.loading import Run, load_goal, load_policy, load_run
from psistar.app.runs.outcome import Outcome
from psistar.app.runs.settings import Stored, budget_of, unchanged
from psistar.app.runs.starting import Output, rewarded_problem
from psistar.app.runs.storage import if_whole, read_json, read_snapshot, write_json
from psistar.app.runs.watchdog import watchdog
from psistar.deep.core.machine import Machine
from psistar.deep.data.problem import Problem
from psistar.deep.envs.task import Task
from psistar.deep.envs.watching import Endings, watch
from psistar.deep.training.preparation import demos_as_used, imitation_problem
from psistar.deep.training.spec import RunSpec
from psistar.deep.training.training import Training
from psistar.demos import save_demos
from psistar.demos.goal_inference import infer_goal
from psistar.errors import InputError


def go_on(output: Output, given: RunSpec, machine: Machine, trust: bool) -> Run:
    """`given` holds a new budget, if any, and what was passed as a Python object."""
    started, extended = output.process_started or time.monotonic(), not given.open_ended
    folder = _meant(RunFolder(output.out or "."), extended)
    if not extended and folder.finished and _intact(folder):
        return load_run(folder.path, getattr(given.learner or given.method, "network", None), trust)
    if not folder.begun:
        folder.read_settings()  # which says if there is no run at all
        raise InputError(f"{folder.path} was stopped before it began. Start it again with the same command.")
    with ExitStack() as held:
        held.enter_context(folder.writing())
        checkpoint = folder.read_checkpoint()
        if checkpoint and "settings" in checkpoint.facts and not if_whole(read_json, folder.settings):
            write_json(folder.settings, checkpoint.facts["settings"])
        stored = Stored(folder, trust)
        spec = stored.spec(given)
        if not checkpoint and spec.whole_method().needs.task and (folder.finished or folder.read_metrics()):
            raise InputError(f"{folder.path} has lost its checkpoints, so it cannot go on. Start a new run.")
        started -= checkpoint.facts["seconds"] if checkpoint else 0
        held.enter_context(watchdog(spec, started, may_kill=bool(output.process_started)))
        task = None if spec.env is None else held.enter_context(closing(Task(spec.env, spec.env_kwargs)))
        problem = _imitation(stored, spec, task) if spec.imitates else rewarded_problem(spec, task, trust)
        if checkpoint and checkpoint.part("normalizer"):  # whatever scales would be fitted today
            normalizer = replace(problem.normalizer, **checkpoint.part("normalizer"))
            actions = replace(problem.actions, **checkpoint.part("actions"))
            problem = replace(problem, normalizer=normalizer, actions=actions)
        training = Training(spec, problem, machine, started, load_policy, if_whole(read_demos, folder.labels))
        if checkpoint:
            # A kill may come just before the result is written, or just after a budget was raised.
            same_budget = checkpoint.facts.get("settings", {}).get("budget") == stored.values["budget"]
            ended = same_budget or folder.finished or not if_whole(read_json, folder.result)
            training.restore(checkpoint, ended and not extended)
        settings = stored.values | {"budget": budget_of(training.spec)}
        write_json(folder.settings, settings)
        write_json(folder.result, vars(replace(Outcome.of(training), stopped=None)))
        return drive(training, settings, folder, output.progress)


def _meant(folder: RunFolder, extended: bool) -> RunFolder:
    """Of a run and its pending replacement, the one that is named, unless only the other has work left."""
    home = folder.home
    if home.pending.has_result:
        with home.writing():  # which completes the replacement
            return home
    if not home.pending.begun:
        return home
    warn = logging.getLogger("psistar").warning
    if folder is not home:
        return folder
    if extended or not (home.finished and _intact(home)):
        warn("Going on with the old run. For its replacement: psistar resume %s", home.pending.path)
        return home
    warn("Going on with %s, which will replace the finished run.", home.pending.path)
    return home.pending


def _intact(folder: RunFolder) -> bool:
    """Whether every file that could be rebuilt is there, and reads."""
    try:
        settings, outcome = folder.read_settings(), Outcome.read(folder)
        read_snapshot(folder.policy)
        if settings["learns_reward"]:
            read_snapshot(folder.reward)
        if settings["demos"]:
            read_demos(folder.demos)
        if outcome.queries:
            read_demos(folder.labels)
        return (outcome.logged_steps or outcome.steps) in [row["steps"] for row in folder.read_metrics()]
    except InputError, OSError:
        return False


def _imitation(stored: Stored, spec: RunSpec, task: Task | None) -> Problem:
    about, own = stored.values["demos"], stored.folder.demos
    source = Path(about["file"]) if about["file"] and Path(about["file"]).exists() else None
    if source and not unchanged(source, about["file_sha256"]):
        raise InputError(
            f"{source} has changed since this run began. Start a new run to learn from it as it is now, "
            "or move it away to go on with the run's own copy of the demonstrations."
        )
    demos = if_whole(read_demos, own) if source else read_demos(own)
    given = demos or spec.source.read(source)
    endings = stored.endings
    if task and not endings:  # an earlier format, which took every unmarked end for a termination
        endings = Endings(task.step_limit, terminates_there=True, falls=watch(task, given).falls)
    used = demos or demos_as_used(spec, given, task, endings)
    goal = load_goal(stored.folder.path) if "goal" in stored.values else infer_goal(used)
    problem = imitation_problem(spec, used, task, endings, goal)
    if problem.demos is None or problem.demos.digest() != about["sha256"]:
        cause = "or the task has changed since this run began" if demos else "is lost, and cannot be rebuilt"
        raise InputError(f"{own} {cause}. Start a new run.")
    if demos is None:
        save_demos(problem.demos, own, overwrite=True)
    return problem
