"""An adversary and a learner, as one method: `play_round` inside the loop."""

import functools
from typing import Any

from psistar.deep.data.bonus import BonusEnvs
from psistar.deep.data.buffer import Buffer
from psistar.deep.learners.learner import Learner
from psistar.deep.policies.policy import Policy
from psistar.deep.rewards.adversary import Adversary, Game
from psistar.deep.rewards.saved import LearnedReward
from psistar.deep.supervised.cloning_data import CloningData
from psistar.deep.supervised.inverse_dynamics import InverseModel
from psistar.deep.training.method import Method, Needs, Setup
from psistar.deep.training.online import OnlineAlgorithm
from psistar.deep.training.round import TrainState, play_round
from psistar.errors import InputError


class _Defaults(Adversary):
    """The protocol's, for whatever a plain object leaves out."""

    def __init__(self, adversary: Any) -> None:
        if lacking := {"init", "update", "reward"} - set(dir(adversary)):
            raise InputError(f"an adversary has init, update and reward, and this one lacks {min(lacking)}.")
        declared = [name for name in set(dir(Adversary)) & set(dir(adversary)) if not name.startswith("_")]
        vars(self).update({name: getattr(adversary, name) for name in declared})


class Adversarial(Method):
    def __init__(self, adversary: Any, learner: Learner) -> None:
        self.adversary, self.learner = _Defaults(adversary), learner  # type: ignore[abstract]
        actions: Any = "required" if self.adversary.needs_actions else "expected"
        self.needs = Needs(
            actions=actions, successors=self.adversary.needs_successors, entropy=self.adversary.needs_entropy
        )

    def start(self, setup: Setup) -> AdversarialAlgorithm:
        return AdversarialAlgorithm(self.adversary, self.learner, setup)


class AdversarialAlgorithm(OnlineAlgorithm):
    def __init__(self, adversary: Adversary, learner: Learner, setup: Setup) -> None:
        super().__init__(setup, learner.architecture, learner.schedule, adversary.corrects)
        self._adversary, self._learner, self.least_steps = adversary, learner, adversary.least_steps
        goal = setup.problem.goal
        if any(bonus := setup.bonus._replace(goal=adversary.goal_weight if goal else 0.0)):
            self._played = BonusEnvs(self._played, bonus, goal, learner.discount)
        self._begin(self.policy, setup.problem.expert)

    def _begin(self, policy: Policy, expert: Buffer) -> None:
        setup, rng, adversary, learner = self._setup, self._rng, self._adversary, self._learner
        steps, known = self.schedule.round_steps, setup.problem.ending_rate_known
        self._game = game = Game(policy, learner.discount, learner.entropy_weight, steps, known)
        guessed = setup.cloning and not self._race and expert.rows.next_observation is not None
        inverse = InverseModel.create(rng, policy, expert) if guessed else None
        state = TrainState(learner.init(rng, policy), adversary.init(rng, game, expert), inverse)
        update = functools.partial(play_round, adversary, learner, game)
        self._start_loop(update, state, policy, expert, adversary.needs_task_reward)

    def _from_clone(self, state: TrainState) -> TrainState:
        return state._replace(learner=self._learner.init(self._rng, self.loop.acting))

    def _round(self) -> dict[str, float]:
        # A residual is bounded already, and the BC regulariser would hold it at 0 wherever the expert went.
        data = self._race.plain.data if self._race and not self._corrected else None
        if (cloning := self._setup.cloning) and self.loop.state.inverse:
            data = CloningData(self._expert, cloning.batch_size)
        return self.loop.step(self._expert, data)

    def learned_reward(self) -> LearnedReward | None:
        return self._adversary.learned_reward(self.loop.state.adversary, self._game)
