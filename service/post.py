"""One live sensor: the engine whose estimates are published, and perhaps another in its shadow."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from softassay.adapters.commands import Command
from softassay.adapters.journal import Event
from softassay.core.clock import round_down, round_up
from softassay.core.engine import Engine
from softassay.core.events import Events
from softassay.core.lab_book import Receipt
from softassay.core.ledger import Pair
from softassay.core.predictions import Prediction, valid_for
from softassay.core.spec import Sensor
from softassay.service.catching_up import apply

log = logging.getLogger(__name__)

BROKEN = "the sensor has failed; see the service's log"


@dataclass(eq=False)
class Seat:
    """An engine, and where it stands in the store."""

    engine: Engine
    model: str
    checkpoint: Path
    retired: list[Pair] = field(default_factory=list)
    """Pairs that the engine has let go, and the store has yet to keep."""
    broken: bool = False


@contextmanager
def guarding(seat: Seat) -> Iterator[None]:
    """A fault in an engine stops that engine alone."""
    try:
        yield
    except Exception:
        seat.broken = True
        log.exception("sensor %s has failed, and stays bad until a restart", seat.engine.sensor.name)


class Post:
    guarding = staticmethod(guarding)

    def __init__(self, sensor: Sensor, all_tags: list[str], choice: Command, seats: list[Seat], now: int) -> None:
        self.sensor, self.live, self.shadow = sensor, seats[0], seats[1] if seats[1:] else None
        self.choice = choice
        """The command that last set its models."""
        self.next_instant = round_up(now, sensor.period)
        self.unrecorded = self.next_instant
        """The first instant that the record has neither as a prediction nor in a gap."""
        self.latest: list[Prediction] = []
        self.backlog: list[Events | Event] | None = None
        """What has come in while a new shadow is catching up."""
        self._wanted = np.append(np.isin(all_tags, sensor.tag_names), False)

    @property
    def seats(self) -> list[Seat]:
        """Those that work."""
        return [seat for seat in (self.live, self.shadow) if seat and not seat.broken]

    @property
    def missed(self) -> int:
        """Instants that have passed and are not on record."""
        return (self.next_instant - self.unrecorded) // self.sensor.period

    def add_readings(self, readings: Events) -> None:
        """Their names must be the list of all tags, and others' codes -1."""
        own = readings[self._wanted[readings.name].nonzero()[0]]
        if len(own):
            for seat in self.seats:
                seat.engine.add_readings(own)
            if self.backlog is not None:
                self.backlog.append(own)

    def apply(self, event: Event) -> Receipt | None:
        receipts = []
        for seat in self.seats:
            with guarding(seat):
                receipts.append(apply(seat.engine, event))
        if self.backlog is not None:
            self.backlog.append(event)
        if not receipts and event.name in self.sensor.output_names:
            return Receipt("accepted", "on record, and to be learned when the failed sensor is restarted")
        return receipts[0] if receipts else None

    def skip(self, until: int) -> None:
        for seat in self.seats:
            with guarding(seat):
                seat.engine.skip(until)
        self.next_instant = max(self.next_instant, round_down(until, self.sensor.period) + self.sensor.period)

    def predict(self, until: int) -> list[Prediction]:
        rows, instant = [], round_down(until, self.sensor.period)
        if not self.live.broken:
            with guarding(self.live):
                rows = self.live.engine.advance(until).rows()
        if self.live.broken:
            end, name = instant + valid_for(self.sensor.period), self.sensor.name
            rows = [
                Prediction(instant, name, each, None, None, None, "bad", BROKEN, end)
                for each in self.sensor.output_names
            ]
        self.next_instant, self.latest = instant + self.sensor.period, rows[-len(self.sensor.outputs) :]
        if self.shadow:
            self.skip(until)
        return rows

    def seat_shadow(self, seat: Seat) -> None:
        with guarding(seat):
            for item in self.backlog or ():
                if isinstance(item, Events):
                    seat.engine.add_readings(item)
                else:
                    apply(seat.engine, item)
            seat.engine.skip(self.next_instant - 1)
        self.shadow, self.backlog = seat, None

    def swap(self) -> None:
        assert self.shadow
        take_over(self.shadow, self.live)
        self.live, self.shadow = self.shadow, self.live


def take_over(new: Seat, old: Seat) -> None:
    if not (new.broken or old.broken) and new.engine.next_instant == old.engine.next_instant:
        with guarding(new):
            new.engine.take_over(old.engine)
