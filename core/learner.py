"""The online learner, usable by itself."""

import copy
import math
from collections import deque
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from softassay.core.arrays import Codes, Flags, Floats, Ints
from softassay.core.bank import Bank
from softassay.core.envelope import INSIDE
from softassay.core.errors import InputError
from softassay.core.settings import Settings
from softassay.core.status import STATUSES, Concern, reason_for, status_of
from softassay.core.track_record import NORMAL_QUANTILE

WINDOW = 1024
"""Labs per output that are kept for rescaling."""
LARGEST_VALUE = 1e20
"""Historians write such numbers for "no value"."""
REFERENCE_SAMPLES = 32


class Sample(NamedTuple):
    time: float
    inputs: Floats
    labs: Floats


class Estimate(NamedTuple):
    """One output at one moment. `low` and `high` hold 90% of lab results. All three are NaN when `status` is bad."""

    value: float
    low: float
    high: float
    status: str
    reason: str


class Estimates(NamedTuple):
    """Each is (rows, outputs), but for `outlier` (rows,): the feature that left the learned region, or -1."""

    value: Floats
    low: Floats
    high: Floats
    concern: Codes
    outlier: Ints

    @property
    def status(self) -> Codes:
        """Indices into ("good", "uncertain", "bad")."""
        return status_of(self.concern)


class Learner:
    """A recursive sparse LS-SVR that needs neither tuning nor scaled data.

    It gives up a little accuracy against a batch fit for bounded time and memory, and for following a plant that
    drifts. It finds its scaling from its first labs, and relearns under a new one at 16, 32... labs and when the plant
    moves. NaN marks a missing input, or an output that a lab did not report. Times are in any one unit and must not go
    back; without them, samples count as evenly spaced.

    >>> learner = Learner(features=2, outputs=1)
    >>> learner.predict_one([385.0, 1.2])[0].status
    'bad'
    >>> rng = np.random.default_rng(0)
    >>> inputs = rng.normal([385.0, 1.2], [3.0, 0.1], size=(200, 2))
    >>> learner.learn(inputs, 0.5 * inputs[:, 0] - 20 * inputs[:, 1])
    >>> estimate = learner.predict_one([386.0, 1.25])[0]
    >>> round(estimate.value, 1), estimate.status
    (168.0, 'good')
    """

    def __init__(
        self, *, features: int, outputs: int = 1, settings: Settings | None = None, current: int | None = None
    ) -> None:
        """If later features are filtered copies of earlier ones, `current` says how many are the originals."""
        self.features, self.outputs = features, outputs
        self.settings = settings or Settings()
        for member in self.settings.members:
            if member.relevance is not None and (len(member.relevance) != features or not any(member.relevance)):
                raise InputError(f"relevance needs {features} weights, one per feature and not all zero")
        self.labs = np.zeros(outputs, np.int64)
        """How many labs each output has been given."""
        self.lab_times: list[deque[float]] = [deque(maxlen=9) for _ in range(outputs)]
        self.bank: Bank | None = None
        self._current = current or features
        self._window: list[Sample] = []
        self._samples = 0
        self._reliance: dict[bytes, tuple[Floats, Flags]] = {}

    @property
    def support_vectors(self) -> int:
        """Of the largest member."""
        return max(int(member.vectors[0]) for member in self.bank.members) if self.bank else 0

    def copy(self) -> Self:
        """An independent learner in the same state."""
        # Samples never change, so the copies share them.
        return copy.deepcopy(self, {id(self._window): list(self._window)})

    def learn_one(
        self, inputs: ArrayLike, labs: ArrayLike, time: float | None = None, held: Flags | None = None
    ) -> None:
        """Learn (features,) and (outputs,). `held` marks features that are only their last good value."""
        row = self._table(inputs, self.features, "inputs").ravel().copy()
        results = self._table(labs, self.outputs, "labs").ravel().copy()
        if len(row) != self.features or len(results) != self.outputs:
            raise InputError("learn_one takes one sample; use learn for several")
        time = float(self._times(None if time is None else [time], 1)[0])
        if self._window and time < self._window[-1].time:
            raise InputError(f"samples must come in time order, but {time} is before {self._window[-1].time}")
        if self._samples == self.settings.stop_after:
            return
        unreliable = np.isnan(row) if held is None else np.isnan(row) | held
        if unreliable.any():
            results[self._depend_on(unreliable)[1]] = np.nan
        if not np.isnan(results).all():
            self._take(Sample(time, row, results))

    def learn(self, inputs: ArrayLike, labs: ArrayLike, times: ArrayLike | None = None) -> None:
        """Learn (samples, features) and (samples, outputs), in order."""
        rows, results = self._table(inputs, self.features, "inputs"), self._table(labs, self.outputs, "labs")
        if len(rows) != len(results):
            raise InputError(f"{len(rows)} rows of inputs need as many rows of labs, not {len(results)}")
        stamps = [None] * len(rows) if times is None else self._times(times, len(rows)).tolist()
        for row, result, time in zip(rows, results, stamps, strict=True):
            self.learn_one(row, result, time)

    def predict_one(self, inputs: ArrayLike, time: float | None = None) -> list[Estimate]:
        """An estimate of each output."""
        found = self.predict(inputs, None if time is None else [time])
        if len(found.value) != 1:
            raise InputError("predict_one takes one sample; use predict for several")
        estimates = []
        for value, low, high, concern, status in zip(*(a[0].tolist() for a in (*found[:4], found.status)), strict=True):
            detail = f"feature {found.outlier[0]}" if concern == Concern.EXTRAPOLATING else ""
            estimates.append(Estimate(value, low, high, STATUSES[status], reason_for(concern, detail)))
        return estimates

    def predict(self, inputs: ArrayLike, times: ArrayLike | None = None, held: Flags | None = None) -> Estimates:
        """Estimates for (rows, features), learning nothing. `held` has the same shape."""
        rows = self._table(inputs, self.features, "inputs")
        stamps = self._times(times, len(rows))
        concern = np.zeros((len(rows), self.outputs), np.int8)
        value, half_width = np.full((2, *concern.shape), np.nan)
        outlier = np.full(len(rows), INSIDE)
        if self.bank:
            standardised = self.bank.input_scaling.standardise(rows)
            value, half_width = self.bank.estimate(standardised, stamps)
            outlier = self.bank.envelope.outside(standardised)
            concern[:, [record.worse_than_holding for record in self.bank.records]] = Concern.WORSE_THAN_LAST_LAB
            concern[:, [record.disputed for record in self.bank.records]] = Concern.LAB_DISPUTED
            concern[outlier != INSIDE] = Concern.EXTRAPOLATING
        unreliable = np.isnan(rows) if held is None else np.isnan(rows) | held
        for row in np.flatnonzero(unreliable.any(axis=1)):
            lost_variance, needed = self._depend_on(unreliable[row])
            # A held value and the true one are two draws, so their difference has twice the variance.
            half_width[row] = np.sqrt(half_width[row] ** 2 + NORMAL_QUANTILE**2 * 2 * lost_variance)
            concern[row] = np.where(needed, Concern.INPUTS_LOST, Concern.INPUT_FAULT)
        concern = np.maximum(concern, np.int8(Concern.WARMING_UP) * (self.labs < self.settings.warm_up))
        value[concern >= Concern.WARMING_UP] = np.nan
        return Estimates(value, value - half_width, value + half_width, concern, outlier)

    def _take(self, sample: Sample) -> None:
        reported = ~np.isnan(sample.labs)
        self.labs += reported
        self._samples += 1
        self._window.append(sample)
        self._reliance = {}
        for output in np.flatnonzero(reported):
            self.lab_times[output].append(sample.time)
        if self._samples % WINDOW == 0:
            self._trim_window()
        warm = self.labs >= self.settings.warm_up
        if self.bank:
            self.bank.learn(sample.inputs[None], np.where(warm, sample.labs, np.nan)[None], np.array([sample.time]))
        if self._needs_scaling(self.labs[reported].tolist()):
            self._trim_window()
            times, inputs, labs = map(np.array, zip(*self._window, strict=True))
            self.bank = Bank(self.settings, self._current, inputs, np.where(warm, labs, np.nan), times)

    def _needs_scaling(self, counts: list[int]) -> bool:
        warm_up = self.settings.warm_up
        if warm_up in counts:
            return True
        if not (self.bank and self.settings.rescale):
            return False
        return self.bank.outgrown or any(warm_up < count <= WINDOW and count.bit_count() == 1 for count in counts)

    def _trim_window(self) -> None:
        reported = ~np.isnan([sample.labs for sample in self._window])
        later_labs = reported[::-1].cumsum(axis=0)[::-1]
        wanted = (reported & (later_labs <= max(WINDOW, self.settings.warm_up))).any(axis=1)
        self._window = [self._window[index] for index in np.flatnonzero(wanted).tolist()]

    def _depend_on(self, features: Flags) -> tuple[Floats, Flags]:
        """Per output: the variance of the estimate that these features account for, and whether that is too much."""
        key = features.tobytes()
        if key not in self._reliance:
            lost, needed = np.zeros(self.outputs), np.full(self.outputs, features.mean() > 0.5)
            if self.bank:
                recent = self._window[-8 * REFERENCE_SAMPLES :]
                rows = np.array([sample.inputs for sample in recent[:: math.ceil(len(recent) / REFERENCE_SAMPLES)]])
                lost, essential = self.bank.reliance(rows, features, recent[-1].time)
                needed |= essential & (self.labs >= self.settings.warm_up)
            self._reliance[key] = lost, needed
        return self._reliance[key]

    def _times(self, times: ArrayLike | None, rows: int) -> Floats:
        if times is None:
            return np.full(rows, self._window[-1].time + 1.0 if self._window else 0.0)
        stamps = np.array(times, dtype=np.float64)
        if stamps.shape != (rows,) or not np.isfinite(stamps).all():
            raise InputError(f"times must be {rows} finite numbers, one per row")
        return stamps

    @staticmethod
    def _table(values: ArrayLike, columns: int, what: str) -> Floats:
        table = np.ascontiguousarray(values, dtype=np.float64)
        if table.ndim == 1 and columns in (1, len(table)):
            table = table.reshape(-1, columns)
        if table.ndim != 2 or table.shape[1] != columns:
            raise InputError(f"{what} must have {columns} columns, but their shape is {table.shape}")
        if (np.abs(table) > LARGEST_VALUE).any():
            raise InputError(f"{what} must be within ±{LARGEST_VALUE:g}; use NaN for a missing value")
        return table
