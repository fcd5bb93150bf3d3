"""Slow work, kept off the loop: rolling the journal, saving checkpoints, expiring old tags, long relearning."""

import asyncio
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from softassay.adapters import rolling
from softassay.adapters.record import Record
from softassay.core import snapshot
from softassay.core.clock import SECOND
from softassay.service.post import Seat
from softassay.service.shelf import wiring_of
from softassay.service.station import Station

log = logging.getLogger(__name__)


async def keep_house(station: Station) -> None:
    """Runs until cancelled. It tidies soon after a start, so that a service that is often killed still does."""
    every, due = station.config.store.roll_every / SECOND, 0.0
    while True:
        await asyncio.sleep(min(every, 1.0))
        try:
            if time.monotonic() >= due:
                await tidy(station)
                due = time.monotonic() + every
            elif station.journal.full:
                await roll(station)
            await relearn_ahead(station)
        except Exception as error:  # Nothing here is worth stopping the predictions for.
            log.error(
                "housekeeping failed, and will be tried again: %s", error, exc_info=not isinstance(error, OSError)
            )
            await asyncio.sleep(min(every, 30.0))


async def tidy(station: Station) -> None:
    await roll(station)
    await save_checkpoints(station)
    # A sensor that has failed has yet to pair its labs with those tags.
    if (keep := station.config.store.keep_tags) and not any(post.live.broken for post in station.posts):
        rolling.expire(station.journal, station.now, keep, station.config.store.roll_every)


async def relearn_ahead(station: Station) -> None:
    for seat in [seat for post in station.posts for seat in post.seats]:
        if (rescaling := seat.engine.learner.rescaling) and not rescaling.done:
            await asyncio.to_thread(rescaling.run)


async def roll(station: Station) -> None:
    with _busy(station):
        station.journal.list_parts(*await asyncio.to_thread(rolling.write_parts, Record(station.journal.folder)))


async def save_checkpoints(station: Station) -> None:
    with _busy(station):
        for seat in [seat for post in station.posts for seat in post.seats]:
            # While an earlier one was being written, this seat may have been dropped, and so have missed events.
            if any(seat in post.seats for post in station.posts):
                await _save_checkpoint(station, seat)
        if station.posts:
            station.shelf.keep_only_checkpoints({seat.checkpoint for post in station.posts for seat in post.seats})


async def _save_checkpoint(station: Station, seat: Seat) -> None:
    _keep_pairs(station, seat)
    header, arrays = snapshot.capture(seat.engine)
    header |= {"sequence": station.journal.sequence, "taken": station.now}
    await asyncio.to_thread(station.shelf.save_checkpoint, seat.checkpoint, header, arrays)


@contextmanager
def _busy(station: Station) -> Iterator[None]:
    station.busy = True
    try:
        yield
    finally:
        station.busy = False


def _keep_pairs(station: Station, seat: Seat) -> None:
    """Past the horizon a pair can no longer change, and soon its readings may be gone."""
    engine = seat.engine
    final = engine.next_instant - engine.sensor.horizon - 2 * engine.sensor.period
    pairs, wiring = seat.retired + [pair for pair in engine.ledger.pairs if pair.time < final], wiring_of(engine.sensor)
    trained_on = engine.model.cutoff if engine.model else None
    station.journal.add_pairs(
        (wiring, pair.time, pair.features.tobytes(), pair.held.tobytes(), pair.running)
        for pair in pairs
        if trained_on is None or pair.time > trained_on
    )
    seat.retired.clear()
