"""The operating region that labs have covered, and which feature leaves it."""

import math
from collections import deque
from statistics import median

import numpy as np

from softassay.core.arrays import Floats, Ints, compiled
from softassay.core.scaling import LIMIT

INSIDE = -1
MARGIN = 1.5
"""How many deviations past its learned range a feature may go."""
LEVERAGE_RATIO = 8.0
"""How many times the usual leverage counts as a combination of values that was never seen."""


class Envelope:
    """Tests each feature against its learned range, and the first `joint` features against their correlations."""

    def __init__(self, features: int, joint: int) -> None:
        self._low, self._high = np.zeros(features), np.zeros(features)
        self._precision = np.eye(joint)
        self._leverages: deque[float] = deque([0.0], maxlen=15)

    def include(self, row: Floats) -> None:
        """Widen to a standardised, limited sample."""
        self._leverages.append(_include(self._low, self._high, self._precision, row))

    def outside(self, standardised: Floats) -> Ints:
        """Per row, the feature that is most to blame, or `INSIDE`."""
        # At a leverage of 1, a linear fit's own error is as large as the lab's.
        ceiling = max(1.0, LEVERAGE_RATIO * median(self._leverages))
        blamed = np.empty(len(standardised), np.int64)
        _blame(self._low, self._high, self._precision, ceiling, standardised, blamed)
        return blamed


@compiled
def _leverage(precision: Floats, row: Floats, pull: Floats) -> float:
    """Fill `pull` with precision @ row, and return row @ pull."""
    leverage = 0.0
    for i in range(len(pull)):
        total = 0.0
        for j in range(len(pull)):
            total += precision[i, j] * row[j]
        pull[i] = total
        leverage += total * row[i]
    return leverage


@compiled
def _include(low: Floats, high: Floats, precision: Floats, row: Floats) -> float:
    for i in range(len(row)):
        low[i], high[i] = min(low[i], row[i]), max(high[i], row[i])
    pull = np.empty(len(precision))
    leverage = _leverage(precision, row, pull)
    for i in range(len(pull)):
        for j in range(len(pull)):
            precision[i, j] -= pull[i] * pull[j] / (1.0 + leverage)
    return leverage


@compiled
def _blame(low: Floats, high: Floats, precision: Floats, ceiling: float, rows: Floats, blamed: Ints) -> None:
    pull = np.empty(len(precision))
    for index in range(len(rows)):
        row, worst, culprit = rows[index], 0.0, INSIDE
        for i in range(len(row)):
            excess = max(row[i] - min(high[i] + MARGIN, LIMIT), max(low[i] - MARGIN, -LIMIT) - row[i])
            if excess > worst:
                worst, culprit = excess, i
        if culprit == INSIDE and _leverage(precision, row, pull) > ceiling:
            for i in range(len(pull)):
                excess = abs(pull[i]) / math.sqrt(precision[i, i])
                if excess > worst:
                    worst, culprit = excess, i
        blamed[index] = culprit
