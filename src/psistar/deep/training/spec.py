"""The one description of a run. Python, the command and sweeps all make one, and `settings.json` holds it."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from psistar.deep.core.settings import Context, Count, Natural, NotNegative, Positive, Settings
from psistar.deep.data.bonus import Bonus
from psistar.deep.data.problem import Problem
from psistar.deep.data.source import Source
from psistar.deep.envs.task import EnvLike
from psistar.deep.evaluation.selection import Selection
from psistar.deep.evaluation.stopping import Stopping
from psistar.deep.learners.ppo import PPO
from psistar.deep.learners.sac import SAC
from psistar.deep.rewards.gail import GAIL
from psistar.deep.supervised.augmentation import augmentable
from psistar.deep.supervised.bc import Cloning
from psistar.deep.training.adversarial import Adversarial
from psistar.deep.training.method import Method
from psistar.deep.training.presets import LEARNERS, METHODS, name_of, paper
from psistar.errors import InputError

ROLES = ("method", "learner", "cloning", "selection", "stopping")
SHORT = {"expert": "dagger.expert", "select_by": "selection.by"}
"""Options that stand for a setting of a part."""
SOURCE = tuple(each.name for each in dataclasses.fields(Source))
RL_STEPS, RANDOM_STEPS = 500_000, 1000
ENTROPY_WEIGHT = 0.1
"""For a learner that has none, beside an adversary that needs one."""


@dataclass(frozen=True, kw_only=True)
class RunSpec(Settings):
    """What a run is. These are the keywords of `imitate` and `prepare`, with those of `load_demos`.

    Attributes:
        demos: The demonstrations: a file or folder or, in Python, anything that `load_demos` takes.
        env: The task: a Gymnasium id, module:Task-v0, or a factory. By default any that the data names.
        env_kwargs: Keyword arguments for the task.
        method: By default gail, or bc where there is no task.
        learner: By default sac.
        cloning: The warm start's settings, or False for no supervised use of the expert's actions.
        selection: Which policy is kept, and how it is judged.
        stopping: When a run stops by itself.
        keep_failed: Also learn from the episodes that clearly miss what the others achieve.
        preset: Start from the GAIL paper's settings: TRPO, and no cloning.
        state_only: Learn from observations alone.
        add_reward: Weight of the task's own reward, which is then added to the adversary's.
        add_success: Likewise for the task's own success, at each step that has it.
        reward: An AIRL run, whose reward reinforcement learning uses in place of the task's.
        steps: Maximum of environment steps, those of evaluations included.
        seconds: Maximum wall time.
        stop_early: Stop on a match or a plateau. By default, only with no limit on steps or seconds.
        seed: One seed gives one result.
        random_steps: Random steps that show reinforcement learning the scale of the observations.
        source: How the demonstrations are read, and `episodes` and `stride`, which thin them.
        overrides: Single settings of the parts, such as {"sac.discount": 0.9}.
    """

    demos: Any = None
    env: EnvLike | None = None
    env_kwargs: Mapping[str, Any] = field(default_factory=dict)
    method: Any = None
    learner: Any = None
    cloning: Any = None
    selection: Any = None
    stopping: Any = None
    keep_failed: bool = False
    preset: Literal["paper"] | None = None
    state_only: bool = False
    add_reward: NotNegative = 0.0
    add_success: NotNegative = 0.0
    reward: Any = None
    steps: Count | None = None
    seconds: Positive | None = None
    stop_early: bool | None = None
    seed: Natural = 0
    random_steps: Natural = 0
    source: Source = field(default_factory=Source)
    overrides: Mapping[str, Any] = field(default_factory=dict)

    def updated(self, options: Mapping[str, Any]) -> RunSpec:
        """With options under the names of their flags: `stride`, `no_cloning`, `sac.discount` and so on."""
        own: dict[str, Any] = {"env_kwargs": dict(self.env_kwargs), "overrides": dict(self.overrides)}
        for key, value in options.items():
            if key == "env_kwargs" or key.startswith("env_kwargs."):
                own["env_kwargs"] |= {key.partition(".")[2]: value} if "." in key else value or {}
            elif "." in key or key in SHORT:
                own["overrides"][SHORT.get(key, key)] = value
            elif key == "no_cloning":
                own |= {"cloning": False} if value else {}
            elif key not in SOURCE:
                own[key] = value
        source = replace(self.source, **{key: options[key] for key in SOURCE if key in options})
        return replace(self, source=source, **own)

    @property
    def open_ended(self) -> bool:
        return self.steps is None and self.seconds is None

    @property
    def imitates(self) -> bool:
        """Else it is reinforcement learning, which has no demonstrations."""
        return name_of(self.method) != "expert"

    @property
    def bonus(self) -> Bonus:
        return Bonus(task_reward=self.add_reward, success=self.add_success)

    @property
    def parts(self) -> dict[str, Any]:
        return {name_of(part): part for role in ROLES if (part := getattr(self, role))}

    def chosen(self, has_task: bool = True, continuous: bool = True) -> RunSpec:
        """With its parts in place of their names, the preset and the overrides applied."""
        preset = paper(continuous) if self.preset else {}
        method = _named(self.method or default_method(self.overrides, has_task), METHODS, preset, "method")
        learner, cloning = self.learner, not self.preset if self.cloning is None else self.cloning
        if not isinstance(method, Method):
            learner = _named(learner or default_learner(self.preset), LEARNERS, preset, "learner")
        elif learner:
            raise InputError(f"{name_of(method)} is supervised, and takes no learner. Leave out --learner.")
        elif not method.needs.task:
            if self.cloning is False:
                raise InputError(
                    "bc is nothing but cloning. Leave out --no-cloning, or choose another method."
                )
            cloning = False
        if any(self.bonus) and not learner:
            raise InputError(
                f"{name_of(method)} learns from no reward, so none can be added. Use --method gail."
            )
        cloning = Cloning() if cloning is True else cloning
        spec = replace(self, method=method, learner=learner, cloning=cloning)
        selection = self.selection or Selection(by="demonstrations" if spec.imitates else "return")
        spec = replace(spec, selection=selection, stopping=self.stopping or Stopping())
        if not spec.imitates:
            steps = RL_STEPS if self.open_ended else self.steps
            random_steps = 0 if self.reward else min(RANDOM_STEPS, (steps or RL_STEPS) // 10)
            spec = replace(spec, cloning=False, steps=steps, random_steps=random_steps)
        if stray := [key for key in self.overrides if key.partition(".")[0] not in spec.parts]:
            flag = "expert" if stray[0] == "dagger.expert" else stray[0].replace("_", "-")
            used = ", ".join(name_of(part) for part in (method, learner, spec.cloning) if part)
            raise InputError(f"--{flag} does not apply to {used}. Check --method and --learner.")
        return replace(spec, overrides={}, **{role: self._overridden(getattr(spec, role)) for role in ROLES})

    def _overridden(self, part: Any) -> Any:
        prefix = f"{name_of(part)}."
        changes = {key.removeprefix(prefix): v for key, v in self.overrides.items() if key.startswith(prefix)}
        return replace(part, **changes) if changes else part

    def whole_method(self) -> Method:
        """Once chosen: the method, joined with its learner if it is an adversary."""
        return Adversarial(self.method, self.learner) if self.learner else self.method

    def context(self, problem: Problem | None = None) -> Context:
        """Without a problem it is a typical one, for showing defaults."""
        # A learned reward keeps imitation's settings, since it was learned for their discount and entropy.
        usual = Context(cloned=bool(self.cloning), task_reward=not (self.imitates or self.reward))
        if problem is None:
            return usual
        actions, pairs = math.prod(problem.actions.spec.shape), problem.expert.capacity
        plain = isinstance(self.method, GAIL) and isinstance(self.learner, SAC) and not any(self.bonus)
        return usual._replace(
            actions=actions,
            pairs=pairs,
            augmentable=augmentable(problem),
            columns=sum(spec.width for spec in problem.normalizer.specs if spec.kind != "image"),
            shows_actions=problem.expert.rows.action is not None,
            gait=plain and problem.steady and problem.actions.spec.kind == "real",
            cheap_steps=bool(problem.task.simulator) and isinstance(self.learner, PPO),
        )

    def resolved(self, context: Context) -> RunSpec:
        """Once chosen: with every default replaced by the value that the run uses."""
        parts = {role: getattr(self, role) for role in ROLES}
        parts |= {role: part.resolved(context) for role, part in parts.items() if isinstance(part, Settings)}
        if self.whole_method().needs.entropy and not parts["learner"].entropy_weight:
            parts["learner"] = replace(parts["learner"], entropy_weight=ENTROPY_WEIGHT)
        stop_early = self.open_ended if self.stop_early is None else self.stop_early
        return replace(self, stop_early=stop_early, **parts)


def default_method(options: Iterable[str] = (), has_task: bool = True) -> str:
    """A setting of cloning alone says that it is meant."""
    return "gail" if has_task and not any(key.startswith("bc.") for key in options) else "bc"


def default_learner(preset: str | None) -> str:
    return "trpo" if preset else "sac"


def _named(part: Any, table: dict[str, Any], preset: dict[str, Any], role: str) -> Any:
    """The part itself, or the default one of that name."""
    if not isinstance(part, str):
        return part() if isinstance(part, type) else part
    if part.lower() not in table:
        raise InputError(f"there is no {role} {part!r}. Choose from {', '.join(table)}.")
    return preset.get(part.lower()) or table[part.lower()]()
