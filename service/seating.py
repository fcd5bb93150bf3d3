"""Makes engines from the store: from a checkpoint where there is one, otherwise from the whole record."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from softassay.adapters.commands import UNTRAINED, Command
from softassay.adapters.journal import Event, Kind
from softassay.adapters.record import Record
from softassay.core import snapshot
from softassay.core.clock import FOREVER, NEVER, within
from softassay.core.engine import Engine
from softassay.core.events import Events
from softassay.core.ledger import Pair
from softassay.core.spec import Sensor
from softassay.core.timeline import Archive
from softassay.service.catching_up import apply
from softassay.service.post import Seat, guarding, take_over
from softassay.service.shelf import Shelf, wiring_of


class Start(NamedTuple):
    """How much of the record a seat's checkpoint holds."""

    sequence: int = 0
    arrived: int = NEVER


class Handover(NamedTuple):
    time: int
    new: Seat
    old: Seat


def seats_for(wanted: Sequence[tuple[Sensor, str]], record: Record, shelf: Shelf, now: int) -> list[Seat]:
    """One for each sensor and model identity, holding all of the record, with the instants before `now` behind it."""
    starts = dict(_open(sensor, model, record, shelf, now) for sensor, model in wanted)
    entries = record.entries(after=min(start.sequence for start in starts.values()))
    for seat, start in starts.items():
        with guarding(seat):
            for sequence, event in entries:
                if sequence > start.sequence:
                    apply(seat.engine, event)
    handovers = _handovers(entries, starts)
    for batch in filter(len, record.readings(min(start.arrived for start in starts.values()))):
        for seat, start in starts.items():
            if not seat.broken:
                seat.engine.add_readings(batch.arriving(start.arrived, FOREVER))
        _pass_time(list(starts), handovers, min(int(batch.arrived[-1]), now))
    _pass_time(list(starts), handovers, now)
    for seat in (seat for seat in starts if not seat.broken):
        with guarding(seat):
            engine = seat.engine
            engine.ledger.learner()
            # Otherwise the next checkpoint could hold every lab there has been.
            engine.ledger.release(engine.next_instant - engine.sensor.horizon - 2 * engine.sensor.period)
    return list(starts)


def _open(sensor: Sensor, model: str, record: Record, shelf: Shelf, now: int) -> tuple[Seat, Start]:
    archive = _archive(record.folder, sensor.tag_names)
    engine = Engine(sensor, start=0, model=shelf.model(model, sensor.name), archive=archive)
    seat, start = Seat(engine, model, shelf.checkpoint_path(sensor, model)), Start()
    saved = shelf.load_checkpoint(seat.checkpoint)
    # A backup may hold a checkpoint that is newer than its journal.
    if saved and saved[0]["sequence"] <= record.sequence and saved[0]["taken"] <= now:
        with guarding(seat):
            snapshot.restore(engine, *saved)
        start = Start(saved[0]["sequence"], engine.next_instant - sensor.period)
    else:
        engine.settled = _kept_pairs(engine, record) | engine.settled
    engine.ledger.checks, engine.ledger.retire = {}, seat.retired.extend
    return seat, start


def _kept_pairs(engine: Engine, record: Record) -> dict[int, Pair]:
    excluded = engine.model.excluded if engine.model else ()
    return {
        time: pair._replace(running=False) if within(time, excluded) else pair
        for time, pair in record.pairs(wiring_of(engine.sensor), len(engine.sensor.outputs)).items()
    }


def _handovers(entries: list[tuple[int, Event]], starts: dict[Seat, Start]) -> list[Handover]:
    """The changes of live model that no checkpoint holds. A `step_limit` may still be spreading their steps."""
    seats, found = {(seat.engine.sensor.name, seat.model): seat for seat in starts}, []
    for sequence, event in entries:
        if event.kind == Kind.COMMAND and (command := Command.of(event)).replaced is not None:
            new, old = (seats.get((event.name, model or UNTRAINED)) for model in (command.live, command.replaced))
            if new and old and sequence > starts[new].sequence:
                found.append(Handover(event.arrived, new, old))
    return found


def _pass_time(seats: list[Seat], handovers: list[Handover], now: int) -> None:
    while handovers and handovers[0].time <= now:
        time, new, old = handovers.pop(0)
        _pass_time([new, old], [], time)
        take_over(new, old)
    for seat in (seat for seat in seats if not seat.broken):
        with guarding(seat):
            seat.engine.skip(now - 1)


def _archive(folder: Path, tags: list[str]) -> Archive:
    def between(after: int, until: int, arrived_by: int) -> Events:
        with Record(folder) as record:
            return record.between(tags, after, until, arrived_by)

    return between
