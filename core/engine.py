"""One sensor: readings and labs in, predictions out. The service and replay both run this."""

import heapq
import itertools
import math
from typing import NamedTuple

import numpy as np

from softassay.core.arrays import Floats, Ints, Records
from softassay.core.clock import round_down, round_up
from softassay.core.conditioning import READING
from softassay.core.events import Events
from softassay.core.features import STAGES, Features, Frame
from softassay.core.lab_book import LabBook, Receipt
from softassay.core.learner import Learner
from softassay.core.ledger import Ledger, Pair
from softassay.core.predictions import Predictions, predict
from softassay.core.settings import Member, Settings
from softassay.core.spec import Sensor
from softassay.core.status import Concern
from softassay.core.timeline import Archive, Timeline


class Change(NamedTuple):
    """A lab that takes effect at the instant `due`. A NaN value withdraws it."""

    due: int
    order: int
    time: int
    output: int
    value: float


def untuned(sensor: Sensor) -> Settings:
    """A bank that does not know the plant's dynamics: one member without, one with fast, one with slow ones too."""
    inputs = len(sensor.inputs)
    relevances = [(1.0,) * depth * inputs + (0.0,) * (STAGES - depth) * inputs for depth in (1, 3, STAGES)]
    return Settings(members=tuple(Member(relevance=relevance) for relevance in relevances))


class Engine:
    """Deterministic, and handed its time. A prediction uses only the events that had arrived by its instant.

    Give it events in arrival order, in batches of any size, and call `advance` once all events up to a time are in.

    >>> from softassay.core.clock import HOUR
    >>> sensor = Sensor(name="unit", period="1h", lab_delay="2h", inputs=["TI1"], outputs=["purity"])
    >>> engine = Engine(sensor, start=0)
    >>> engine.add_readings(Events.from_rows([("TI1", 0, 0, 385.0, 0)]))
    >>> engine.add_labs(Events.from_rows([("purity", 0, 2 * HOUR, 99.1, 0)]))
    [Receipt(result='accepted', reason='')]
    >>> [row.reason for row in engine.advance(2 * HOUR).rows()]
    ['warming up: 0 of 8 labs', 'warming up: 0 of 8 labs', 'warming up: 1 of 8 labs']
    """

    def __init__(
        self, sensor: Sensor, *, start: int, settings: Settings | None = None, archive: Archive | None = None
    ) -> None:
        """The first instant is the first multiple of the period at or after `start`."""
        self.sensor = sensor
        self.next_instant = round_up(start, sensor.period)
        self.features = Features(sensor)
        self.timeline = Timeline(self.features, archive)
        self.book = LabBook(sensor)
        self.settings = settings or untuned(sensor)
        self.ledger = Ledger(self._new_learner)
        self._waiting: list[Events] = []
        self._changes: list[Change] = []
        self._order = itertools.count()

    @property
    def learner(self) -> Learner:
        return self.ledger.learner()

    def add_readings(self, readings: Events) -> None:
        """Tags that this sensor does not use are ignored."""
        self._waiting.append(readings)

    def add_labs(self, labs: Events) -> list[Receipt]:
        """All must be for this sensor's outputs."""
        receipts, period = [], self.sensor.period
        for lab in labs.rows():
            output, time, arrived, _, _ = lab
            receipts.append(self.book.enter(lab))
            if receipts[-1].result in ("accepted", "corrected"):
                entry = self.book.entries[output].get(time)
                # Never at the instant it pairs with, so that no prediction is scored on a lab it has seen.
                due = max(round_up(arrived, period), round_down(time, period) + period)
                column = self.sensor.output_names.index(output)
                change = Change(due, next(self._order), time, column, entry.value if entry else math.nan)
                heapq.heappush(self._changes, change)
        return receipts

    def advance(self, until: int) -> Predictions:
        """Predict every instant from `next_instant` up to and including `until`."""
        return Predictions.join(self.sensor, self._run(until, predicting=True))

    def skip(self, until: int) -> None:
        """Pass those instants without predicting. Later predictions are the same either way."""
        self._run(until, predicting=False)

    def _new_learner(self) -> Learner:
        inputs, outputs = len(self.sensor.inputs), len(self.sensor.outputs)
        return Learner(features=self.features.count, outputs=outputs, settings=self.settings, current=inputs)

    def _run(self, until: int, *, predicting: bool) -> list[Predictions]:
        period, parts = self.sensor.period, []
        last = round_down(until, period)
        if last < self.next_instant:
            return []
        readings, arrived = self._readings_arrived_by(last)
        # A late reading changes the features of instants already predicted, so it begins a new stretch.
        due = arrived + -arrived % period
        rewinds = due[(readings["time"] <= due - period) & (due > self.next_instant)]
        ends = [*(np.unique(rewinds) - period).tolist(), last] if predicting else [last]
        taken = 0
        for end, stop in zip(ends, arrived.searchsorted(ends, "right").tolist(), strict=True):
            changed_from = self.timeline.add(readings[taken:stop], end)
            for pair in self.ledger.since(changed_from):
                self._pair(pair.time, pair.labs)
            for frame in self.timeline.frames(self.next_instant, end):
                if predicting:
                    parts += self._predict(frame)
                else:
                    self._apply_changes(int(frame.time[-1]))
            self.next_instant, taken = end + period, stop
            self.timeline.tidy(end)
        self.ledger.release(last - self.sensor.horizon - period)
        return parts

    def _readings_arrived_by(self, time: int) -> tuple[Records, Ints]:
        if not self._waiting:
            return np.empty(0, READING), np.empty(0, np.int64)
        waiting = Events.join(self._waiting).by_arrival()
        count = int(waiting.arrived.searchsorted(time, "right"))
        self._waiting = [waiting[count:]] if count < len(waiting) else []
        return self.features.route(waiting[:count])

    def _predict(self, frame: Frame) -> list[Predictions]:
        """The learner is fixed between labs, so each such run of instants is one block."""
        parts, row = [], 0
        while row < len(frame.time):
            self._apply_changes(int(frame.time[row]))
            stop = int(frame.time.searchsorted(self._changes[0].due)) if self._changes else len(frame.time)
            parts.append(predict(self.features, self.learner, frame.rows(slice(row, stop))))
            row = stop
        return parts

    def _apply_changes(self, now: int) -> None:
        samples: dict[int, Floats] = {}
        while self._changes and self._changes[0].due <= now:
            change = heapq.heappop(self._changes)
            if change.time not in samples:
                earlier = self.ledger.at(change.time)
                samples[change.time] = earlier.labs.copy() if earlier else np.full(len(self.sensor.outputs), np.nan)
            samples[change.time][change.output] = change.value
        for time in sorted(samples):
            self._pair(time, samples[time])

    def _pair(self, time: int, labs: Floats) -> None:
        frame = self.timeline.at(round_down(time, self.sensor.period))
        running = frame.unit[0] < Concern.RUNNING_UNKNOWN and self.timeline.running_at(time, frame)
        self.ledger.put(Pair(time, labs, frame.features[0].copy(), np.tile(frame.held[0], STAGES), bool(running)))
