"""A verdict in plain words, a line for each matter."""

import math

from psistar.deep.evaluation.distance import CLOSE
from psistar.deep.evaluation.evaluation import CLOSE_SHARE, Evaluation, Match, interval
from psistar.deep.evaluation.offline import ActionErrors
from psistar.deep.training.presets import name_of
from psistar.deep.training.training import Training
from psistar.demos import Demos, End
from psistar.demos.goal_inference import why_no_goal
from psistar.demos.names import listing

UNCHECKED = "The policy is unchecked: there was no task to play it on, or the run ended too soon."
HEADLINES = {
    "close": "The policy matches the expert closely",
    "rough": "The policy matches the expert only roughly",
    "poor": "The match is poor",
    None: "The policy is unchecked on new episodes. On those that chose it",
}
TOO_FEW = "The match is at least rough, and too few episodes were played to say more"
FAILING, SHORTFALL = 0.6, 0.3
"""A success rate under the first, or a return that falls short by the second share, contradicts a match."""
NO_BETTER = 0.95
"""An error of this share of a baseline's, or more, is no gain."""
MAX_COLUMNS = 32


def of_run(training: Training, found: Evaluation, match: Match | None) -> str:
    demos, goal = training.problem.demos, training.problem.goal
    if demos is None:
        success = (
            "" if found.success_rate is None else f", and succeeded in {_count(found.success_rate, found)}"
        )
        return f"The saved policy returned {found.task_return:,.1f} in its evaluation{success}."
    lines = [of_episodes(found, match, demos)]
    lines.append(goal.summary if goal else f"{why_no_goal(demos)} So likeness is all that was measured.")
    if training.selector.evaluator.doubts_goal:
        lines[-1] += " From so few episodes, that may be a mere habit."
    lines += _by_the_task(training, found, demos)
    advice = "`psistar eval --episodes 50` plays more." if _too_few(found, match) else _advice(training)
    lines += filter(None, [_gain(training, found), advice if match in ("rough", "poor") else ""])
    return "\n".join([*lines, *of_policy(training), *of_reward(training)])


def of_reward(training: Training) -> list[str]:
    """Whether a beginner learned from the run's reward, if it has one."""
    if (reward := training.reward) is None:
        return []
    if (found := training.beginners.standing.found if training.beginners else None) is None:
        if not getattr(training.spec.method, "attempts", 0):
            return ["The reward is unchecked: it is the game's own, and a beginner may not learn from it."]
        return [
            "The reward is unchecked: the run ended before a beginner had learned from it, and one may not. "
            "`psistar resume` goes on, with a larger `--steps` or `--seconds` if it had those."
        ]
    facts = ", and ".join(_facts(found, " new"))
    own = _own_figures(found)
    shown = f" By the task's own measure, which played no part: {', '.join(own)}." if own else ""
    if reward.check == "passed":
        return [f"The reward passed its check. A beginner learned from it alone: {facts}.{shown}"]
    return [
        f"The reward failed its check. The best beginner that learned from it alone falls short: {facts}."
        f"{shown} Do not rely on it; more demonstrations may help."
    ]


def of_policy(training: Training) -> list[str]:
    """Which candidate won, and how to call it if that is not as usual."""
    policy, lines = training.policy, []
    if (count := training.algorithm.candidates) > 1:
        winner = f"the one with {policy.recipe}" if policy.recipe else "the plain one"
        lines.append(f"Of {count} candidate clones, {winner} won.")
    if policy.recipe and policy.recipe.stateful:
        lines.append(
            "The policy has state. Start each episode with `act = policy.episode()`, and call "
            "`act(observation)`. `policy(observation)` also works, and may do worse."
        )
    if policy.actions.masked:
        lines.append("The task masks its actions. Pass each step's mask to the policy as `action_mask=`.")
    return lines


def _facts(found: Evaluation, new: str) -> list[str]:
    facts = []
    if found.goal_rate is not None:
        low, high = interval(found.goal_rate, found.episodes)
        count = _count(found.goal_rate, found)
        facts.append(
            f"it reaches the demonstrated goal in {count}{new} episodes (likely {low:.0%} to {high:.0%})"
        )
    if found.fall_rate and round(found.fall_rate * found.episodes):
        facts.append(f"it ends early, unlike the expert, in {_count(found.fall_rate, found)}")
    likeness = f"its occupancy distance is {found.distance:.3f}"
    if found.goal_rate is None:
        likeness += f" over {found.episodes}{new} episodes (a match is under {CLOSE})"
    return [*facts, likeness]


def of_episodes(found: Evaluation, match: Match | None, demos: Demos) -> str:
    measured = ", and ".join(_facts(found, " new" if match else ""))
    if dispute := disagreement(found, match, demos):
        seeming = "looks right" if match == "close" else "looks wrong"
        return f"The measures disagree. {dispute} Yet by the demonstrations it {seeming}: {measured}."
    return f"{TOO_FEW if _too_few(found, match) else HEADLINES[match]}: {measured}."


def _too_few(found: Evaluation, match: Match | None) -> bool:
    """Not even the expert could have been called close."""
    return match == "rough" and found.goal_rate == 1 and interval(1, found.episodes)[0] < CLOSE_SHARE


def _by_the_task(training: Training, found: Evaluation, demos: Demos) -> list[str]:
    chose, horizon = training.spec.selection.by in ("success", "return"), training.selector.horizon
    compared = training.stopped != "cloned" or training.algorithm.candidates > 1
    role = "which chose the policy" if chose and compared else "which played no part"
    weights = {"reward": training.spec.add_reward, "success": training.spec.add_success}
    if added := [f"its {name} at weight {weight:g}" for name, weight in weights.items() if weight]:
        role = f"which was added to the imitation reward ({', '.join(added)})"
    facts = _own_figures(found)
    if math.isfinite(found.task_return):
        recorded = demos.recorded_return
        beside = "" if recorded is None else f"; the demonstrations record {recorded:,.1f}"
        part = (
            f" in the first {horizon:,} steps"
            if found.episode_length == horizon < training.problem.limit
            else ""
        )
        facts[-1] += part + beside
    return [f"By the task's own measure, {role}: {', '.join(facts)}."] if facts else []


def _own_figures(found: Evaluation) -> list[str]:
    facts = [] if found.success_rate is None else [f"success in {_count(found.success_rate, found)}"]
    return facts + [f"return {found.task_return:,.1f}"] * math.isfinite(found.task_return)


def disagreement(found: Evaluation, match: Match | None, demos: Demos | None) -> str:
    """What the task says, if that plainly contradicts the match."""
    if found.success_rate is not None:
        low = interval(found.success_rate, found.episodes)[0]
        if (match == "close" and found.success_rate < FAILING) or (match == "poor" and low > CLOSE_SHARE):
            successes = _count(found.success_rate, found)
            return f"By the task's own measure the policy succeeds in {successes} episodes."
    if not (demos and demos.episodes) or (returns := demos.episodes.returns) is None:
        return ""
    recorded, longer = returns.mean(), found.episode_length / demos.episodes.steps.mean()
    # A recording that was stopped would have gone on earning, or paying.
    stopped = not (demos.episodes.ends == End.TERMINATED).any()
    least, most = sorted([recorded, recorded * max(1, longer) if stopped else recorded])
    chance = 3 * returns.std() * math.sqrt(1 / len(returns) + 1 / found.episodes)
    worse = least - found.task_return > max(SHORTFALL * abs(least), chance)
    if (match == "close" and worse) or (match == "poor" and found.task_return > most and found.task_return):
        return (
            f"By the task's own reward the policy returns {found.task_return:,.1f}, where the demonstrations "
            f"record {recorded:,.1f}."
        )
    return ""


def _gain(training: Training, found: Evaluation) -> str:
    """What the method added to its warm start."""
    clone, selection, name = training.clone, training.spec.selection, name_of(training.spec.method)
    if clone is None or training.best is None or not training.spec.cloning:
        return ""
    name = "DAgger" if name == "dagger" else name.upper() if name.islower() else name
    if training.best.steps == clone.steps:
        if training.beginners:  # who ran for the reward, whatever the policy needed
            return "The saved policy is the clone."
        lack = "added nothing" if training.algorithm.steps else "was not run, and so added nothing"
        return f"{name} {lack}: the saved policy is the clone."
    was = f"was at a distance of {clone.distance:.3f}"
    if clone.goal_rate is not None:
        was = f"reached the goal in {_count(clone.goal_rate, clone)}, and {was}"
    chance = math.hypot(selection.luck(clone), selection.luck(found))
    if selection.cost(clone) - selection.cost(found) <= max(chance, training.spec.stopping.matched):
        return f"{name} added nothing that can be told from chance: the clone {was}."
    return f"Before {name}, the clone {was}."


def _advice(training: Training) -> str:
    data = "Add demonstrations, or see whether they fit the task with `psistar check`."
    if training.stopped == "cloned":
        return f"{data} `--method gail` also learns from practice."
    if training.stopped in ("steps", "seconds") and not training.beginners:  # after whom the policy is final
        return f"The budget ran out: train for longer with `psistar resume --{training.stopped}`. {data}"
    return f"Watch it before using it. {data}"


def _count(rate: float, found: Evaluation) -> str:
    return f"{round(rate * found.episodes)} of {found.episodes}"


def of_errors(errors: ActionErrors, held_out: bool = True) -> str:
    """With `held_out`, they are a twin's, on demonstrations that it was spared."""
    rows = f"{errors.rows:,} rows"
    where = f"{errors.episodes:,} episode{'s' * (errors.episodes > 1)} ({rows})" if errors.episodes else rows
    kind = "share of wrong choices" if errors.discrete else "root mean square error"
    lines = [f"The {kind} on {where}, beside that of trivial guesses:"]
    if held_out:
        which = f"{where} held out" if errors.episodes else f"the last {where} held out"
        lines = [
            "The policy is unchecked, since there is no task to play it on. A second clone was trained with "
            f"{which}. Its {kind} there, beside that of trivial guesses:"
        ]
    lines += _table(errors)
    lines += _warnings(errors)
    lines.append(
        "This cannot tell whether the policy does the task: small errors add up once it acts, and an expert "
        "who varies leaves an error that does no harm."
    )
    return "\n".join(lines)


def _table(errors: ActionErrors) -> list[str]:
    usual = "commonest action" if errors.discrete else "mean action"
    table = [["action", "policy", usual, "previous action", "the state itself"]]
    for column in errors.columns[:MAX_COLUMNS]:
        figures = ["–" if error is None else f"{error:.3g}" for error in column[1:5]]
        figures[-1] += f" ({column.state_column})" if column.state_column else ""
        table.append([column.name, *figures])
    widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
    lines = ["  " + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in table]
    return lines + [f"  and {len(errors.columns) - MAX_COLUMNS} more"] * (len(errors.columns) > MAX_COLUMNS)


def _warnings(errors: ActionErrors) -> list[str]:
    varied = [column for column in errors.columns if column.mean_action > 0]
    blind = [column.name for column in varied if column.policy >= NO_BETTER * column.mean_action]
    idle = [
        column.name
        for column in varied
        if column.state is not None and column.state <= min(column.policy, column.mean_action / 2)
    ]
    lines = []
    if blind and len(blind) == len(varied):
        lines.append(
            "The policy does no better than a constant. The actions may be shuffled or out of step with the "
            "observations, or these lack what the expert saw, or there are too few demonstrations."
        )
    elif blind:
        lines.append(f"For {listing(blind)} the policy does no better than a constant.")
    if idle:
        lines.append(f"For {listing(idle)} a copy of the state does as well, so the policy may stand still.")
    return lines
