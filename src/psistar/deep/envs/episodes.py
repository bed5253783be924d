"""Whole episodes: playing them, and keeping them as demonstrations."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from psistar.deep.core.arrays import single_precision
from psistar.deep.envs.compiled import CompiledEnvs, Traced
from psistar.deep.envs.controllers import as_stored
from psistar.deep.envs.vector import Envs, Observations
from psistar.demos import Demos
from psistar.demos.arrays import count, needs_double
from psistar.demos.columns import is_image, spread_rows
from psistar.demos.guards import registered

MAX_FRAMES = 200
"""Of an episode that is only judged."""
STRETCH = 100
"""Steps of a compiled loop between two looks at whether all its episodes are over."""


class Episode(NamedTuple):
    observations: Observations
    """Where frames were let go, an image's leaf holds objects: a frame, or None."""
    actions: np.ndarray
    next_observations: Observations
    rewards: np.ndarray
    terminated: bool
    succeeded: bool | None = None
    """Whether the task called any step a success. None if it never says."""

    @property
    def states(self) -> Observations:
        """The T + 1 observations."""
        return jax.tree.map(
            lambda seen, then: np.concatenate([seen, then[-1:]]), self.observations, self.next_observations
        )

    def cut(self, steps: int) -> Episode:
        columns = jax.tree.map(lambda column: column[:steps], self[:4])
        return Episode._make((*columns, self.terminated and len(self.actions) <= steps, self.succeeded))


def play(
    controller: Callable[[], Callable[[Observations], np.ndarray]],
    envs: Envs,
    seeds: Sequence[int],
    horizon: int,
    every_frame: bool = False,
) -> list[Episode]:
    """One episode per seed, each of at most `horizon` steps. Each wave of them gets a new controller."""
    episodes = []
    for start in range(0, len(seeds), envs.count):
        wave, act = seeds[start : start + envs.count], controller()
        envs.reset(wave)
        playing, lengths = np.arange(envs.count) < len(wave), np.zeros(envs.count, int)
        rows: list[Any] = []
        images = [path for path, leaf in envs.observations.items() if is_image(leaf.shape[1:], leaf.dtype)]
        stride = 1
        while playing.any() and len(rows) < horizon:
            before = envs.observations
            actions = act(before)
            step = envs.step(actions)
            rows.append((before, actions, step.observation, step.reward, step.terminated, step.success))
            if images and not every_frame:
                stride *= 2 if len(rows) > stride * MAX_FRAMES else 1
                _thin_frames(rows, images, stride)
            lengths += playing
            playing &= ~step.ended
        episodes += _episodes(jax.tree.map(lambda *column: np.stack(column), *rows), lengths[: len(wave)])
    return episodes


def play_compiled(act: Traced, envs: CompiledEnvs, seeds: Sequence[int]) -> list[Episode]:
    """One wave, up to the environments' limit."""
    envs.reset(seeds)
    rows, lengths, over = [], np.zeros(envs.count, int), 0
    while over < len(seeds):
        before, actions, _, step = envs.unroll(act, STRETCH)
        rows.append((before, actions, step.observation, step.reward, step.terminated, step.success))
        lengths, over = lengths + step.real.sum(axis=0), over + step.ended.sum()
    return _episodes(jax.tree.map(lambda *column: np.concatenate(column), *rows), lengths[: len(seeds)])


def _episodes(rows: Any, lengths: np.ndarray) -> list[Episode]:
    """From columns of shape (time, env, ...)."""
    (*columns, terminated, success), episodes = rows, []
    for env, length in enumerate(lengths):
        own = jax.tree.map(lambda column: column[:length, env], columns)  # noqa: B023
        marks = success[:length, env]
        succeeded = None if np.isnan(marks).all() else bool((marks == 1).any())
        episodes.append(Episode._make((*own, bool(terminated[length - 1, env]), succeeded)))
    return episodes


def _thin_frames(rows: list[Any], images: list[str], stride: int) -> None:
    """Box the latest row's frames, and let go of all but those of every `stride`th row."""
    before, action, after, *rest = rows[-1]
    boxed = [
        {**seen, **{path: np.fromiter(seen[path], object) for path in images}} for seen in (before, after)
    ]
    rows[-1] = (boxed[0], action, boxed[1], *rest)
    for path in images:
        boxed[1][path][:] = None
        for step in range(len(rows) - 1 if (len(rows) - 1) % MAX_FRAMES else 0, len(rows)):
            if step % stride:
                rows[step][0][path][:] = None


def with_frames(observations: Observations, most: int | None = None) -> tuple[np.ndarray, Observations]:
    """Evenly spaced rows among those whose frames were kept, and their observations."""
    rows = np.arange(count(observations))
    for leaf in observations.values():
        rows = np.flatnonzero([frame is not None for frame in leaf]) if leaf.dtype == object else rows
    rows = rows[spread_rows(len(rows), most or len(rows))]
    held = {path: leaf[rows] for path, leaf in observations.items()}
    return rows, {path: np.stack([*leaf]) if leaf.dtype == object else leaf for path, leaf in held.items()}


def success_rate(episodes: Sequence[Episode]) -> float | None:
    marks = [episode.succeeded for episode in episodes]
    return None if set(marks) == {None} else marks.count(True) / len(marks)


def as_demos(episodes: Sequence[Episode], env_id: str | None = None, rewards: bool = True) -> Demos:
    """Whole episodes under D4RL's keys. Rewards are left out if the task's are not all finite."""
    columns = jax.tree.map(lambda *parts: np.concatenate(parts), *(each[:4] for each in episodes))
    before, actions, after, paid = jax.tree.map(
        lambda each: each if each.dtype == object or needs_double(each) else single_precision(each), columns
    )
    if any(leaf.dtype == object for leaf in before.values()):
        rows, seen = with_frames(before, MAX_FRAMES * 4)
        return Demos(as_stored(seen), actions[rows], env_id=registered(env_id))
    terminals, timeouts = np.zeros((2, len(actions)), bool)
    last_rows = np.cumsum([len(episode.actions) for episode in episodes]) - 1
    terminals[last_rows] = [episode.terminated for episode in episodes]
    timeouts[last_rows] = ~terminals[last_rows]
    paid = paid if rewards and np.isfinite(paid).all() else None
    return Demos(
        as_stored(before), actions, as_stored(after), paid, terminals, timeouts, env_id=registered(env_id)
    )
