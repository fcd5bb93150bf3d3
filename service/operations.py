"""Carries out operators' commands on the live sensors."""

from typing import Any

from softassay.adapters.commands import Command
from softassay.adapters.journal import Event, Kind
from softassay.core.clock import format_time
from softassay.core.errors import InputError
from softassay.service import model_changes
from softassay.service.post import Post
from softassay.service.readout import readout
from softassay.service.station import Station

OPERATORS_SAY = {"action", "user", "sensor", "output", "sample_time", "value"}
"""The other fields of a command are the service's to fill in."""


async def carry_out(station: Station, command: Command, attachment: bytes = b"") -> Any:
    """Every instant before now must have been predicted. A command that is refused changes nothing."""
    command = Command(**command.model_dump(include=OPERATORS_SAY))
    posts = _posts_for(station, command)
    match command.action:
        case "status":
            return [readout(post) for post in posts]
        case "enter":
            return _enter(station, command)
        case "reject" | "restore":
            posts = _holding_the_lab(station, command, posts)
            station.record([command.event(station.now)])
        case "freeze" | "resume":
            station.record([command.event(station.now)])
        case "shadow":
            posts = await model_changes.shadow(station, command, posts, attachment)
        case "promote" | "rollback":
            posts = model_changes.swap(station, command, posts)
        case "drop":
            posts = model_changes.drop(station, command, posts)
        case _:
            raise InputError(f"{command.action} is not for operators")
    return f"Done, for {', '.join(post.sensor.name for post in posts)}."


def _posts_for(station: Station, command: Command) -> list[Post]:
    if not station.posts:
        raise InputError("the service takes its time from the data, and has had none yet")
    posts = [post for post in station.posts if command.sensor in (None, post.sensor.name)]
    if not posts:
        raise InputError(f"the service has no sensor named {command.sensor}")
    posts = [post for post in posts if command.output in (None, *post.sensor.output_names)]
    if not posts:
        raise InputError(f"no sensor has the output {command.output}")
    return posts


def _sample_of(command: Command) -> tuple[str, int]:
    if command.output is None or command.sample_time is None:
        raise InputError(f"{command.action} needs an output and a sample time")
    return command.output, command.sample_time


def _enter(station: Station, command: Command) -> str:
    lab = Event(Kind.LAB, *_sample_of(command), station.now, command.value)
    ((_, _, receipt),) = station.record([command.event(station.now), lab])
    outcome = f"{lab.name} of {format_time(lab.time)}: " + ", ".join(filter(None, receipt))
    if receipt.result == "refused":
        raise InputError(outcome)
    return outcome


def _holding_the_lab(station: Station, command: Command, posts: list[Post]) -> list[Post]:
    """Those that a rejection or its undoing would change. Raises if there is none."""
    sample, objections = _sample_of(command), {}
    for post in posts:
        try:
            post.live.engine.book.check_rejection(*sample, station.now, command.action == "reject")
        except InputError as error:
            objections[post] = error
    if len(objections) == len(posts):
        raise objections[posts[0]]
    return [post for post in posts if post not in objections]
