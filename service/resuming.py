"""Makes the live engines from the store: from a checkpoint where there is one, otherwise from the whole record."""

import logging
from collections.abc import Sequence
from pathlib import Path

from softassay.adapters.commands import UNTRAINED, Command
from softassay.adapters.journal import Journal, Kind
from softassay.adapters.record import Record
from softassay.core import snapshot
from softassay.core.clock import NEVER
from softassay.core.engine import Engine
from softassay.core.errors import InputError
from softassay.core.events import Events
from softassay.core.spec import Sensor
from softassay.core.timeline import Archive
from softassay.service.catching_up import apply, catch_up
from softassay.service.config import Config
from softassay.service.post import Post, Seat
from softassay.service.shelf import Shelf, wiring_of

log = logging.getLogger(__name__)


def seats_for(wanted: Sequence[tuple[Sensor, str]], record: Record, shelf: Shelf, until: int) -> list[Seat]:
    """One for each sensor and model identity, holding all of the record, with the instants up to `until` behind it."""
    seats, sequences, arrived_after = [], [], {}
    for sensor, model in wanted:
        archive = _archive(record.folder, sensor.tag_names)
        engine = Engine(sensor, start=0, model=shelf.model(model, sensor.name), archive=archive)
        seat = Seat(engine, model, shelf.checkpoint_path(sensor, model))
        saved = shelf.load_checkpoint(seat.checkpoint)
        if saved:
            snapshot.restore(engine, *saved)
        else:
            engine.settled = record.pairs(wiring_of(engine.sensor)) | engine.settled
        engine.ledger.checks, engine.ledger.retire = {}, seat.retired.extend
        sequences.append(saved[0]["sequence"] if saved else 0)
        arrived_after[engine] = engine.next_instant - sensor.period if saved else NEVER
        seats.append(seat)
    for sequence, event in record.entries(after=min(sequences)):
        for seat, known in zip(seats, sequences, strict=True):
            if sequence > known:
                apply(seat.engine, event)
    catch_up(arrived_after, record.readings(min(arrived_after.values())), until)
    for seat in seats:
        seat.engine.ledger.learner()
    return seats


def resume(config: Config, journal: Journal, shelf: Shelf, now: int, *, untrained: bool = False) -> list[Post]:
    """With `untrained`, sensors whose model no longer fits them go on without it."""
    with Record(journal.folder) as record:
        commands = [Command.of(event) for _, event in record.entries(kinds=[Kind.COMMAND])]
    identity, models = shelf.keep_models(config.model.read_bytes()) if config.model else (UNTRAINED, {})
    if strangers := set(models) - {sensor.name for sensor in config.every_sensor}:
        raise InputError(f"{config.model} has a model for {min(strangers)}, and no sensor has that name")
    choices, loads = [], []
    for sensor in config.sensor:
        own = [command for command in commands if command.sensor == sensor.name and command.live is not None]
        load = _models_to_load(sensor, own, identity if sensor.name in models else UNTRAINED, shelf, untrained)
        if (load.live, load.shadow, load.configured) != _standing(own):
            loads.append(load.event(now))
        choices.append([(sensor, model) for model in (load.live, load.shadow) if model is not None])
    journal.add(others=loads)
    with Record(journal.folder) as record:
        seats = iter(seats_for([each for choice in choices for each in choice], record, shelf, now - 1))
    tags = config.tag_names
    return [Post(each[0][0], tags, next(seats), next(seats) if len(each) > 1 else None) for each in choices]


def _standing(changes: list[Command]) -> tuple[str, str | None, str]:
    """After a sensor's changes of model: the live one, the shadow, and the one that the configuration last named."""
    configured = next((each.configured for each in reversed(changes) if each.action == "load"), None)
    live, shadow = (changes[-1].live, changes[-1].shadow) if changes else (None, None)
    return live or UNTRAINED, shadow, configured or UNTRAINED


def _models_to_load(sensor: Sensor, changes: list[Command], configured: str, shelf: Shelf, untrained: bool) -> Command:
    """The latest choice stands: an operator's, or the configuration's if it now names another model."""
    live, shadow, was_configured = _standing(changes)
    live = live if configured == was_configured else configured
    if problem := _misfit(shelf, sensor, live):
        if not untrained:
            raise InputError(
                f"{problem}. Undo the edit; or run `softassay train` on the store and name the new file as `model`; "
                "or start once with --untrained, which relearns from the record without a model"
            )
        live = UNTRAINED
    if problem := _misfit(shelf, sensor, shadow or UNTRAINED):
        log.warning("the shadow is dropped, because %s", problem)
    shadow = None if problem or shadow == live else shadow
    return Command(
        action="load", user="configuration", sensor=sensor.name, live=live, shadow=shadow, configured=configured
    )


def _misfit(shelf: Shelf, sensor: Sensor, identity: str) -> str:
    try:
        if model := shelf.model(identity, sensor.name):
            model.fitted_to(sensor)
    except InputError as error:
        return str(error)
    return ""


def _archive(folder: Path, tags: list[str]) -> Archive:
    def between(after: int, until: int, arrived_by: int) -> Events:
        with Record(folder) as record:
            return record.between(tags, after, until, arrived_by)

    return between
