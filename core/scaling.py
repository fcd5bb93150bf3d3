"""Centre and spread found from the data, in a way that a few gross values cannot spoil."""

from typing import NamedTuple

import numpy as np

from softassay.core.arrays import Floats

LIMIT = 5.0
"""Standardised inputs are clipped here."""
CONFIRMING_ROWS = 3
"""So many samples in a row beyond the limit are a new operating point, not a fault."""
FIRST_LABS = 16
# Relative differences below this are rounding, not movement.
ROUNDING = 1e-12


class Scaling(NamedTuple):
    """Per column. A constant column has no spread; one that was never seen has no centre either (NaN)."""

    centre: Floats
    spread: Floats

    def standardise(self, rows: Floats) -> Floats:
        """A missing value becomes zero. A value in a column that was constant or unseen becomes infinite if new."""
        difference = rows - self.centre
        usual = np.isnan(rows) | (np.abs(difference) <= ROUNDING * np.abs(self.centre))
        scaled = np.full(rows.shape, np.inf)
        with np.errstate(over="ignore"):
            np.divide(difference, self.spread, out=scaled, where=self.spread > 0)
        scaled[usual] = 0.0
        return scaled


def limited(standardised: Floats, limit: float = LIMIT) -> Floats:
    """What a model is given. Columns it has never seen move say nothing, so they are zero."""
    return np.where(np.isinf(standardised), 0.0, standardised.clip(-limit, limit))


def scale_inputs(rows: Floats) -> Scaling:
    """Scale (samples, features), widely enough that the latest operating point is inside the limit."""
    centre, spread = _winsorised(rows, 0.01)
    latest = np.abs(rows[-CONFIRMING_ROWS:] - centre).min(axis=0)
    spread = np.fmax(spread, latest / (0.6 * LIMIT))
    return Scaling(centre, np.where(spread > ROUNDING * np.abs(centre), spread, 0.0))


def scale_outputs(rows: Floats) -> Scaling:
    """Scale (samples, outputs) by each output's first labs, so that a later step stands out as one.

    The scale only starts the learner's own measure of its errors. It is positive even for a constant output.
    """
    centre, spread = _winsorised(np.where((~np.isnan(rows)).cumsum(axis=0) <= FIRST_LABS, rows, np.nan), 0.125)
    spread = np.where(spread > ROUNDING * np.abs(centre), spread, _winsorised(rows, 0.01)[1])
    centre = np.nan_to_num(centre)
    nominal = np.where(centre == 0, 1e-3, 1e-3 * np.abs(centre))
    # Winsorising an eighth at each end leaves 0.78 of a normal deviation.
    return Scaling(centre, np.where(spread > ROUNDING * np.abs(centre), spread / 0.78, nominal))


def _winsorised(rows: Floats, share: float) -> tuple[Floats, Floats]:
    """Mean and deviation of each column, after pulling in `share` of its values, rounded up, at each end."""
    centre, spread = np.full(rows.shape[1], np.nan), np.zeros(rows.shape[1])
    for index, column in enumerate(rows.T):
        values = np.sort(column[~np.isnan(column)])
        if len(values):
            cut = min(int(np.ceil(share * len(values))), (len(values) - 1) // 2)
            values = values.clip(values[cut], values[-1 - cut])
            centre[index], spread[index] = values.mean(), values.std()
    return centre, spread
