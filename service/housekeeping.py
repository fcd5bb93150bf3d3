"""Slow work on the store, kept off the loop: rolling the journal, saving checkpoints, expiring old tags."""

import asyncio
import logging
import time

from softassay.adapters import rolling
from softassay.core import snapshot
from softassay.core.clock import SECOND
from softassay.service.post import Seat
from softassay.service.shelf import wiring_of
from softassay.service.station import Station

log = logging.getLogger(__name__)


async def keep_house(station: Station) -> None:
    """Runs until cancelled."""
    every, tidied = station.config.store.roll_every / SECOND, time.monotonic()
    while True:
        await asyncio.sleep(min(every, 1.0))
        try:
            if time.monotonic() - tidied >= every:
                tidied = time.monotonic()
                await tidy(station)
            elif station.journal.full:
                await roll(station)
        except OSError as error:
            log.error("housekeeping failed, and will be tried again: %s", error)
            await asyncio.sleep(min(every, 30.0))


async def tidy(station: Station) -> None:
    await roll(station)
    await save_checkpoints(station)
    if keep := station.config.store.keep_tags:
        rolling.expire(station.journal, station.now, keep)


async def roll(station: Station) -> None:
    station.busy = True
    try:
        station.journal.list_parts(*await asyncio.to_thread(rolling.write_parts, station.journal.folder))
    finally:
        station.busy = False


async def save_checkpoints(station: Station) -> None:
    station.busy = True
    try:
        for post in station.posts:
            for seat in post.seats:
                _keep_pairs(station, seat)
                header, arrays = snapshot.capture(seat.engine)
                header["sequence"] = station.journal.sequence
                await asyncio.to_thread(station.shelf.save_checkpoint, seat.checkpoint, header, arrays)
        if station.posts:
            station.shelf.keep_only_checkpoints({seat.checkpoint for post in station.posts for seat in post.seats})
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
