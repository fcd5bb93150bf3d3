"""One output's record of errors. It judges each lab, weighs the bank and calibrates the interval."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from softassay.core.arrays import Floats

COVERAGE = 0.9
NORMAL_QUANTILE = 1.645
GROSS = 4.0
"""A lab further than this many deviations from the estimate is doubted."""
STEP_LABS = 3
"""So many labs must vouch for a step."""
STEP_EVIDENCE = 2.8
"""How many standard errors the mean of a run of misses must reach."""
WEIGHT_POWER = 8
SCALE_MEMORY = 30
WEIGHT_MEMORY = 100
CALIBRATION_LABS = 200
SMALLEST_SCALE = 1e-3


class Miss(NamedTuple):
    error: float
    surprise: float
    """The size of the error in deviations."""


class Verdict(NamedTuple):
    doubt: float
    """A factor on the lab's error variance."""
    step: float
    """The confirmed change of level, or zero."""


class TrackRecord:
    """Errors are those of estimates made before each lab was learned, in units of the output's spread."""

    def __init__(self, members: int) -> None:
        self.labs = 0
        self.weights = np.full(members, 1 / members)
        self.disputed = False
        """The last lab was far from the estimate, and no other has yet said which was right."""
        self._scale = 1.0  # Actual errors over the deviation that the bank claims.
        self._member_loss = np.zeros(members)
        self._loss = self._holding_loss = 0.0
        self._last_lab = 0.0
        self._surprises: deque[float] = deque(maxlen=CALIBRATION_LABS)
        self._run: deque[Miss] = deque(maxlen=8)
        self._gross_in_a_row = 0

    @property
    def mean_square_error(self) -> float:
        return self._loss

    @property
    def worse_than_holding(self) -> bool:
        """Recent errors are clearly larger than those of holding the last lab."""
        return self.labs >= 16 and self._loss > 2.25 * self._holding_loss + SMALLEST_SCALE**2

    def half_width(self) -> float:
        """What to multiply the bank's deviation by, for an interval that holds `COVERAGE` of labs."""
        count = len(self._surprises)
        rank = min(math.ceil(COVERAGE * (count + 1)), count)
        observed = sorted(self._surprises)[rank - 1] if count else 0.0
        # A few errors say little about their tail, so the normal quantile counts as ten of them.
        return self._scale * (count * observed + 10 * NORMAL_QUANTILE) / (count + 10)

    def judge(self, lab: float, means: Floats, variances: Floats, *, robust: bool) -> Verdict:
        """Record a lab against each member's estimate of it, and say how it should be learned."""
        error = lab - float(self.weights @ means)
        claimed = math.sqrt(self.weights @ variances)
        if math.isinf(claimed):  # An unpenalised intercept has no opinion on its first lab.
            return Verdict(1.0, 0.0)
        deviation = self._scale * claimed
        surprise = abs(error) / deviation
        self._score(lab, means, error, deviation)
        if not robust:
            return Verdict(1.0, 0.0)
        if self._run and (error > 0) != (self._run[-1].error > 0):
            self._run.clear()
        self._run.append(Miss(error, surprise))
        self._gross_in_a_row = self._gross_in_a_row + 1 if surprise > GROSS else 0
        if step := self._confirmed_step():
            self._run.clear()
            self._gross_in_a_row, surprise = 0, abs(error - step) / deviation
        elif self._gross_in_a_row >= 2 * STEP_LABS:  # They do not agree, yet they go on: the output is noisier now.
            self._scale *= surprise**0.5
        self.disputed = surprise > GROSS
        return Verdict(max(surprise / GROSS, 1.0) ** 4, step)

    def _confirmed_step(self) -> float:
        """The change of level that the latest misses, all on one side, show beyond chance. Otherwise zero."""
        for length in range(STEP_LABS, len(self._run) + 1):
            run = sorted(list(self._run)[-length:], key=lambda miss: -abs(miss.error))
            evidence = sum(min(miss.surprise, 3.0) for miss in run) / math.sqrt(length)
            vouched = run[STEP_LABS - 1]
            # Gross labs that differ widely among themselves are blunders, whichever side they fall on.
            if evidence > STEP_EVIDENCE and (run[0].surprise < 2 * GROSS or run[0].error / vouched.error < 3):
                return vouched.error
        return 0.0

    def _score(self, lab: float, means: Floats, error: float, deviation: float) -> None:
        """Update the running losses, with the lab pulled in so that a gross one cannot dominate them."""
        self.labs += 1
        pulled = min(max(error, -GROSS * deviation), GROSS * deviation)
        tamed = lab if pulled == error else float(self.weights @ means) + pulled
        self._surprises.append(abs(pulled) / deviation)
        rate = 1 / min(self.labs + 3, SCALE_MEMORY)
        self._scale = max(self._scale * math.sqrt(1 + rate * ((pulled / deviation) ** 2 - 1)), SMALLEST_SCALE)
        self._loss += rate * (pulled**2 - self._loss)
        self._holding_loss += rate * (min(abs(lab - self._last_lab), 3 * GROSS * deviation) ** 2 - self._holding_loss)
        self._last_lab = lab
        self._member_loss += ((tamed - means) ** 2 - self._member_loss) / min(self.labs, WEIGHT_MEMORY)
        floored = self._member_loss + SMALLEST_SCALE**4
        weights = (floored.min() / floored) ** WEIGHT_POWER
        self.weights = weights / weights.sum()
