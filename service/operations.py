"""Carries out operators' commands on the live sensors."""

import asyncio
from typing import Any

from softassay.adapters.commands import UNTRAINED, Command
from softassay.adapters.journal import Event, Kind
from softassay.adapters.record import Record
from softassay.core.clock import NEVER, format_time
from softassay.core.errors import InputError
from softassay.service.post import Post
from softassay.service.readout import readout
from softassay.service.resuming import seats_for
from softassay.service.station import Station


async def carry_out(station: Station, command: Command, attachment: bytes) -> Any:
    """Every instant before now must have been predicted. Nothing is done unless all of it can be."""
    posts = _posts_for(station, command)
    match command.action:
        case "status":
            return [readout(post) for post in posts]
        case "enter":
            return _enter(station, command)
        case "reject" | "restore":
            for post in posts:
                book = post.live.engine.book
                book.check_rejection(
                    command.output or "", command.sample_time or 0, station.now, command.action == "reject"
                )
            _record(station, command, posts)
        case "freeze" | "resume":
            _record(station, command, posts)
        case "shadow":
            posts = await _shadow(station, command, posts, attachment)
        case "drop" | "promote" | "rollback":
            posts = _change_models(station, command, posts)
        case _:
            raise InputError(f"{command.action} is not for operators")
    return f"Done, for {', '.join(post.sensor.name for post in posts)}."


def _posts_for(station: Station, command: Command) -> list[Post]:
    if station.now == NEVER:
        raise InputError("the service takes its time from the data, and has had none yet")
    posts = [post for post in station.posts if command.sensor in (None, post.sensor.name)]
    if not posts:
        raise InputError(f"the service has no sensor named {command.sensor}")
    posts = [post for post in posts if command.output in (None, *post.sensor.output_names)]
    if not posts:
        raise InputError(f"no sensor has the output {command.output}")
    return posts


def _record(station: Station, command: Command, posts: list[Post], models: Any = lambda _: {}) -> None:
    own = [command.model_copy(update={"sensor": post.sensor.name} | models(post)) for post in posts]
    station.record([each.event(station.now) for each in own])


def _enter(station: Station, command: Command) -> str:
    assert command.output
    lab = Event(Kind.LAB, command.output, command.sample_time or 0, station.now, command.value)
    ((_, _, receipt),) = station.record([command.event(station.now), lab])
    outcome = f"{lab.name} of {format_time(lab.time)}: " + ", ".join(filter(None, receipt))
    if receipt.result == "refused":
        raise InputError(outcome)
    return outcome


async def _shadow(station: Station, command: Command, posts: list[Post], contents: bytes) -> list[Post]:
    """The new model catches up on another thread, while the live one goes on."""
    identity, models = await asyncio.to_thread(station.shelf.keep_models, contents)
    posts = [post for post in posts if post.sensor.name in models]
    if not posts:
        raise InputError(f"the file has models only for {', '.join(models)}")
    for post in posts:
        models[post.sensor.name].fitted_to(post.sensor)
        if post.backlog is not None or post.live.model == identity:
            raise InputError(
                f"{post.sensor.name} has " + ("that model live" if post.backlog is None else "a shadow catching up")
            )
    station.hand_over()
    wanted, until = [(post.sensor, identity) for post in posts], min(post.next_instant for post in posts) - 1
    try:
        with Record(station.journal.folder) as record:
            for post in posts:
                post.backlog = []
            seats = await asyncio.to_thread(seats_for, wanted, record, station.shelf, min(until, station.now - 1))
        if any(post not in station.posts for post in posts):
            raise InputError("the clock was put back meanwhile: try again")
        _record(station, command, posts, lambda post: {"live": post.live.model, "shadow": identity})
        for post, seat in zip(posts, seats, strict=True):
            post.seat_shadow(seat)
    finally:
        for post in posts:
            post.backlog = None
    return posts


def _change_models(station: Station, command: Command, posts: list[Post]) -> list[Post]:
    """A promotion leaves the old model in the shadow, still learning, so a rollback is the same swap."""
    with Record(station.journal.folder) as record:
        past = [Command.of(event) for _, event in record.entries(kinds=[Kind.COMMAND])]
    last_action = {each.sensor: each.action for each in past if each.live is not None}
    if command.action == "drop":
        posts, lack = [post for post in posts if post.shadow], "there is no shadow model"
    else:
        rolling_back = command.action == "rollback"
        ready = [post for post in posts if post.shadow and not post.shadow.broken]
        posts = [post for post in ready if (last_action.get(post.sensor.name) == "promote") == rolling_back]
        lack = "there is no promotion to roll back" if rolling_back else "there is no new model in the shadow"
    if not posts:
        raise InputError(lack)

    def models(post: Post) -> dict[str, str]:
        if command.action == "drop":
            return {"live": post.live.model}
        return {"live": post.shadow.model if post.shadow else UNTRAINED, "shadow": post.live.model}

    _record(station, command, posts, models)
    for post in posts:
        if command.action == "drop":
            post.shadow = None
        else:
            post.swap()
    return posts
