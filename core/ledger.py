"""Labs with the features they pair with, in sample order, and a learner kept equal to having learned them so."""

import bisect
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from softassay.core.arrays import Flags, Floats
from softassay.core.checkpoints import Checkpoints
from softassay.core.clock import FOREVER, NEVER, SECOND
from softassay.core.learner import Learner

CHECKPOINT_EVERY = 32


@dataclass(frozen=True)
class Pair:
    """One sample."""

    time: int
    labs: Floats
    """NaN for the outputs it did not report."""
    features: Floats
    held: Flags
    running: bool

    def same_as(self, other: "Pair") -> bool:
        arrays = zip((self.labs, self.features, self.held), (other.labs, other.features, other.held), strict=True)
        return self.running == other.running and all(np.array_equal(a, b, equal_nan=True) for a, b in arrays)


class Ledger:
    """Any change to the past is met in one way: go back to a checkpoint and learn the pairs again."""

    def __init__(self, new_learner: Callable[[], Learner]) -> None:
        self.pairs: list[Pair] = []
        self._new_learner = new_learner
        self._learner = new_learner()
        self._checkpoints: Checkpoints[Learner] = Checkpoints(slack=2.0)
        self._learned_until = NEVER
        self._changed_from = FOREVER

    def at(self, time: int) -> Pair | None:
        index = self._index(time)
        return self.pairs[index] if index < len(self.pairs) and self.pairs[index].time == time else None

    def since(self, time: int) -> list[Pair]:
        return self.pairs[self._index(time) :]

    def put(self, pair: Pair) -> None:
        """Add the pair, or replace the one with its time."""
        index, earlier = self._index(pair.time), self.at(pair.time)
        if not (earlier and earlier.same_as(pair)):
            self.pairs[index : index + bool(earlier)] = [pair]
            self._changed_from = min(self._changed_from, pair.time)

    def learner(self) -> Learner:
        """The learner, brought up to date."""
        if self._changed_from <= self._learned_until:
            self._checkpoints.drop_after(self._changed_from - 1)
            checkpoint = self._checkpoints.at_or_before(self._changed_from)
            self._learned_until = checkpoint[0] if checkpoint else NEVER
            self._learner = checkpoint[1].copy() if checkpoint else self._new_learner()
        if self._changed_from != FOREVER:
            self._changed_from = FOREVER
            for index in range(self._index(self._learned_until + 1), len(self.pairs)):
                self._learn(index)
        return self._learner

    def release(self, oldest_needed: int) -> None:
        self._checkpoints.release(oldest_needed)

    def _learn(self, index: int) -> None:
        pair = self.pairs[index]
        if index and index % CHECKPOINT_EVERY == 0 and self._learned_until not in self._checkpoints.positions[-1:]:
            self._checkpoints.add(self._learned_until, self._learner.copy())
        if pair.running:
            self._learner.learn_one(pair.features, pair.labs, pair.time / SECOND, pair.held)
        self._learned_until = pair.time

    def _index(self, time: int) -> int:
        return bisect.bisect_left(self.pairs, time, key=lambda pair: pair.time)
