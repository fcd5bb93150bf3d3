"""The live sensors and their journal. It is handed messages and the time, and returns what to publish."""

import logging
from collections import Counter
from collections.abc import Iterable

from softassay.adapters.journal import Event, Journal, Kind
from softassay.adapters.mqtt import Delivery
from softassay.adapters.payloads import Message
from softassay.adapters.refusals import Reason, Refusal
from softassay.core.clock import NEVER, format_time, round_down
from softassay.core.engine import Engine
from softassay.core.errors import InputError
from softassay.core.events import CLOCK_SKEW, Events
from softassay.core.lab_book import Receipt
from softassay.core.predictions import Prediction
from softassay.service.config import Config
from softassay.service.intake import Feed, Intake
from softassay.service.outputs import Outputs

log = logging.getLogger(__name__)

LONGEST_CATCH_UP = 10_000
"""Instants that one jump of a data clock may predict."""


class Station:
    """Whatever a method returns has already been committed to the journal."""

    def __init__(self, config: Config, journal: Journal, wall_time: int) -> None:
        self.config, self.journal = config, journal
        self.intake = Intake(config)
        self.outputs = Outputs(config, config.mqtt.client_id or f"softassay-{journal.identity}")
        self.now = NEVER
        """No event arrives before this time, so every earlier instant can be predicted."""
        self.engines: list[Engine] = []
        self.latest: dict[tuple[str, str], Prediction] = {}
        self.received: Counter[int] = Counter()
        self.refused: Counter[Reason] = Counter()
        self._readings: list[Event] = []
        if (clock := journal.fact("clock", config.clock)) != config.clock:
            raise InputError(f'{config.store.path} was filled under clock = "{clock}": give this clock its own store')
        self._resume(wall_time)

    @property
    def next_instant(self) -> int:
        return min(engine.next_instant for engine in self.engines)

    def receive(self, feed: Feed, deliveries: Iterable[Delivery], wall_time: int) -> list[Message]:
        """Returns the labs' receipts."""
        events: list[Event] = []
        if self.config.clock == "wall":
            self._move_clock(wall_time)
        for delivery in deliveries:
            found = self.intake.events(feed, delivery, wall_time if self.now == NEVER else self.now)
            events += found if self.config.clock == "wall" else [self._follow_data(each, wall_time) for each in found]
        return self._record(events)

    def _record(self, events: list[Event]) -> list[Message]:
        receipts = []
        for index, event in enumerate(events):
            if event.kind == Kind.READING:
                self._readings.append(event)
            elif event.kind == Kind.LAB:
                receipt = self._enter(event)
                receipts += self.outputs.receipt(event.name, event.time, receipt)
                events[index] = event._replace(note=": ".join(filter(None, receipt)))
                log.info("lab %s of %s: %s", event.name, format_time(event.time), events[index].note)
            elif event.kind == Kind.UNREADABLE:
                refusal = Refusal.of(event)
                self.refused[refusal.reason] += 1
                if refusal.lab:
                    receipts += self.outputs.receipt(event.name, None, Receipt("refused", refusal.detail))
        self.received.update(event.kind for event in events)
        self.journal.add(events)
        self.journal.commit()
        return receipts

    def predict(self, wall_time: int) -> list[Message]:
        """The instants that have passed. If several have, on the wall clock, only the last is still current."""
        if self.config.clock == "wall":
            self._move_clock(wall_time)
            if readings := self.intake.due(self.now):
                self._record(readings)
        if not self.engines or self.next_instant >= self.now:
            return []
        self._hand_over_readings()
        rows: list[Prediction] = []
        for engine in self.engines:
            catch_up = 1 if self.config.clock == "wall" else LONGEST_CATCH_UP
            self._pass_over(engine, self.now - 1 - catch_up * engine.sensor.period)
            rows += engine.advance(self.now - 1).rows()
        self.latest |= {(row.sensor, row.output): row for row in rows}
        self.journal.add_predictions(rows)
        self.journal.commit()
        return [message for row in rows for message in self.outputs.prediction(row)]

    def _resume(self, wall_time: int) -> None:
        for events in self.journal.events():
            for event in events:
                if event.kind in (Kind.READING, Kind.LAB, Kind.CLOCK):
                    self._move_clock(event.arrived)
                if event.kind == Kind.READING:
                    self._readings.append(event)
                elif event.kind == Kind.LAB:
                    self._enter(event)
            self._hand_over_readings()
            for engine in self.engines:
                engine.skip(self.now - 1)
        for sensor, instant in self.journal.last_predicted().items():
            self._move_clock(instant + 1)
            for engine in self.engines:
                if engine.sensor.name == sensor:
                    engine.skip(instant)
        if self.config.clock == "wall":
            self._move_clock(wall_time)
            for engine in self.engines:
                self._pass_over(engine, self.now - 1)
            self.journal.commit()

    def _move_clock(self, time: int) -> None:
        self.now = max(self.now, time)
        if not self.engines:
            archive = self.journal.readings
            self.engines = [Engine(sensor, start=time, archive=archive) for sensor in self.config.sensor]

    def _follow_data(self, event: Event, wall_time: int) -> Event:
        if event.kind == Kind.UNREADABLE:
            return event
        if event.time > wall_time + CLOCK_SKEW:
            return Refusal(Reason.FUTURE, "its time is in the future", event.kind == Kind.LAB).event(
                event.name, event.arrived
            )
        self._move_clock(event.time)
        return event._replace(arrived=self.now)

    def _enter(self, lab: Event) -> Receipt:
        batch = _batch([lab])
        receipts = [engine.add_labs(batch)[0] for engine in self.engines if lab.name in engine.book.entries]
        unknown = Receipt("refused", "no sensor has this output")
        return min(receipts, key=lambda receipt: receipt.result == "refused", default=unknown)

    def _hand_over_readings(self) -> None:
        batch, self._readings = _batch(self._readings), []
        for engine in self.engines:
            engine.add_readings(batch)

    def _pass_over(self, engine: Engine, until: int) -> None:
        if until >= engine.next_instant:
            missed = (round_down(until, engine.sensor.period) - engine.next_instant) // engine.sensor.period + 1
            self.journal.add([Event(Kind.GAP, engine.sensor.name, engine.next_instant, self.now, missed)])
            engine.skip(until)


def _batch(events: list[Event]) -> Events:
    return Events.from_rows(event[1:6] for event in events)  # type: ignore[misc]
