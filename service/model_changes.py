"""A running sensor's models: trying one in the shadow, promoting it, and rolling that back."""

import asyncio
from collections.abc import Sequence
from typing import Any

from softassay.adapters.commands import Command
from softassay.adapters.record import Record
from softassay.core.errors import InputError
from softassay.core.model import Model
from softassay.service.post import Post
from softassay.service.seating import seats_for
from softassay.service.station import Station


async def shadow(station: Station, command: Command, posts: list[Post], contents: bytes) -> list[Post]:
    """The new model catches up on another thread, while the live one goes on."""

    def vet(models: dict[str, Model]) -> None:
        if not any(post.sensor.name in models for post in posts):
            raise InputError(f"the file has models only for {', '.join(models)}")
        for post in posts:
            if post.sensor.name in models:
                models[post.sensor.name].fitted_to(post.sensor)

    identity, models = await asyncio.to_thread(station.shelf.keep_models, contents, vet)
    posts = [post for post in posts if post.sensor.name in models and post.live.model != identity]
    if not posts:
        raise InputError("that model is live already")
    _refuse_if_catching_up(posts)
    station.hand_over()
    try:
        with Record(station.journal.folder) as record:
            for post in posts:
                post.backlog = []
            wanted = [(post.sensor, identity) for post in posts]
            seats = await asyncio.to_thread(seats_for, wanted, record, station.shelf, station.now)
        if any(seat.broken for seat in seats):
            raise InputError("the model failed while catching up; see the service's log")
        if any(post not in station.posts for post in posts):
            raise InputError("the clock was put back meanwhile: try again")
        _record(station, command, posts, [{"shadow": identity}] * len(posts))
        for post, seat in zip(posts, seats, strict=True):
            post.seat_shadow(seat)
    finally:
        for post in posts:
            post.backlog = None
    return posts


def drop(station: Station, command: Command, posts: list[Post]) -> list[Post]:
    posts = [post for post in posts if post.shadow]
    if not posts:
        raise InputError("there is no shadow model")
    _record(station, command, posts, [{}] * len(posts))
    for post in posts:
        post.shadow = None
    return posts


def swap(station: Station, command: Command, posts: list[Post]) -> list[Post]:
    """A promotion leaves the old model in the shadow, still learning, so a rollback is the same swap."""
    promoting = command.action == "promote"
    _refuse_if_catching_up(posts)
    posts = [post for post in posts if post.shadow and bool(post.choice.promoted) != promoting]
    if not posts:
        raise InputError("there is no new model in the shadow" if promoting else "there is no promotion to roll back")
    if failed := [post.sensor.name for post in posts if post.shadow and post.shadow.broken]:
        raise InputError(f"the shadow of {failed[0]} has failed; see the service's log")
    changes = [
        {"live": post.choice.shadow, "shadow": post.live.model, "replaced": post.live.model, "promoted": promoting}
        for post in posts
    ]
    _record(station, command, posts, changes)
    for post in posts:
        post.swap()
    return posts


def _refuse_if_catching_up(posts: list[Post]) -> None:
    if busy := [post.sensor.name for post in posts if post.backlog is not None]:
        raise InputError(f"{busy[0]} has a shadow catching up")


def _record(station: Station, command: Command, posts: list[Post], changes: Sequence[dict[str, Any]]) -> None:
    choices = [
        command.model_copy(
            update={"sensor": post.sensor.name, "live": post.live.model, "configured": post.choice.configured} | change
        )
        for post, change in zip(posts, changes, strict=True)
    ]
    facts = {key: value for choice in choices for key, value in choice.fact.items()}
    station.record([choice.event(station.now) for choice in choices], facts)
    for post, choice in zip(posts, choices, strict=True):
        post.choice = choice
