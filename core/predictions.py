"""Prediction rows: the learner's estimates, with everything else that the engine knows about each instant."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from softassay.core.arrays import Codes, Floats, Ints
from softassay.core.clock import MINUTE, SECOND
from softassay.core.conditioning import usual_gap
from softassay.core.features import STAGES, Features, Frame
from softassay.core.learner import Learner
from softassay.core.spec import Sensor
from softassay.core.status import BAD, STATUSES, Concern, reason_for, status_of


class Prediction(NamedTuple):
    """One output at one instant. A bad one has no `value`, `low` or `high`."""

    time: int
    sensor: str
    output: str
    value: float | None
    low: float | None
    high: float | None
    status: str
    reason: str
    valid_until: int


@dataclass(frozen=True)
class Predictions:
    """`time` is (instants,) and the other arrays are (instants, outputs), with NaN where the status is bad."""

    sensor: Sensor
    time: Ints
    value: Floats
    low: Floats
    high: Floats
    status: Codes
    reason: NDArray[np.object_]

    @classmethod
    def join(cls, sensor: Sensor, parts: Sequence["Predictions"]) -> "Predictions":
        if len(parts) == 1:
            return parts[0]
        shape = 0, len(sensor.outputs)
        none = np.empty(0, np.int64), *np.empty((3, *shape)), np.empty(shape, np.int8), np.empty(shape, object)
        columns = zip(none, *((p.time, p.value, p.low, p.high, p.status, p.reason) for p in parts), strict=True)
        return cls(sensor, *map(np.concatenate, columns))

    @property
    def valid_until(self) -> Ints:
        """A little past the next instant, so that a value does not lapse while its successor is on its way."""
        return self.time + self.sensor.period + min(self.sensor.period // 2, MINUTE)

    def rows(self) -> Iterator[Prediction]:
        for row, (time, valid_until) in enumerate(zip(self.time.tolist(), self.valid_until.tolist(), strict=True)):
            for column, output in enumerate(self.sensor.outputs):
                status, reason = self.status[row, column], self.reason[row, column]
                value, low, high = (
                    None if status == BAD else float(numbers[row, column])
                    for numbers in (self.value, self.low, self.high)
                )
                yield Prediction(
                    time, self.sensor.name, output.name, value, low, high, STATUSES[status], reason, valid_until
                )


def predict(features: Features, learner: Learner, frame: Frame) -> Predictions:
    sensor, seconds = features.sensor, frame.time / SECOND
    found = learner.predict(frame.features, seconds, np.tile(frame.held, STAGES) if frame.held.any() else None)
    floor, ceiling = np.array([output.range for output in sensor.outputs]).T
    value = found.value.clip(floor, ceiling)
    low = np.maximum(value - (found.value - found.low), floor)
    high = np.minimum(value + (found.high - found.value), ceiling)
    overdue = seconds[:, None] > [_next_lab_due(list(times), sensor) for times in learner.lab_times]
    concern = np.maximum(found.concern, frame.unit[:, None])
    concern = np.maximum(concern, np.int8(Concern.LAB_OVERDUE) * overdue)
    concern = np.maximum(concern, np.int8(Concern.CLIPPED) * ((found.value < floor) | (found.value > ceiling)))
    status = status_of(concern)
    for numbers in (value, low, high):
        numbers[status == BAD] = np.nan
    reason = _reasons(features, learner, frame, concern, found.outlier)
    return Predictions(sensor, frame.time, value, low, high, status, reason)


def _next_lab_due(sample_times: list[float], sensor: Sensor) -> float:
    if len(sample_times) < 2:
        return np.inf
    return sample_times[-1] + 3 * usual_gap(np.diff(sample_times)) + (sensor.lab_delay + sensor.period) / SECOND


def _reasons(features: Features, learner: Learner, frame: Frame, concern: Codes, outlier: Ints) -> NDArray[np.object_]:
    """Worded once for each run of instants that are alike."""
    sensor = features.sensor
    if not concern.any():
        return np.full(concern.shape, "", object)
    circumstances = np.hstack([concern, frame.faults, outlier[:, None]])
    differs = np.concatenate([[True], (circumstances[1:] != circumstances[:-1]).any(axis=1)])
    worded = []
    for row in np.flatnonzero(differs):
        faults = features.describe(frame.faults[row])
        for output, code in enumerate(concern[row].tolist()):
            details = {
                Concern.WARMING_UP: f"{learner.labs[output]} of {learner.settings.warm_up} labs",
                Concern.EXTRAPOLATING: sensor.inputs[outlier[row] % len(sensor.inputs)].name,
                Concern.SHUT_DOWN: f"{sensor.running} is false",
            }
            worded.append(reason_for(code, "; ".join(filter(None, [details.get(code), faults]))))
    reasons: NDArray[np.object_] = np.array(worded, object).reshape(-1, concern.shape[1])[np.cumsum(differs) - 1]
    return reasons
