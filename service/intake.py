"""MQTT messages become journal events."""

from typing import NamedTuple

from softassay.adapters import payloads
from softassay.adapters.journal import Event, Kind
from softassay.adapters.mqtt import Delivery
from softassay.adapters.payloads import Message
from softassay.adapters.refusals import Reason, Refusal
from softassay.core.errors import InputError
from softassay.service.config import Config

EXCERPT_BYTES = 200


class Feed(NamedTuple):
    """One MQTT session's share of the input."""

    suffix: str
    """Of its client id."""
    topics: tuple[str, ...]
    durable: bool = True
    """Whether the broker keeps its messages while we are away."""


class Intake:
    """All that it learns comes out as ordinary events, so the journal alone reproduces what was published."""

    def __init__(self, config: Config) -> None:
        tags, labs = payloads.TAGS + "#", payloads.LABS + "#"
        # A broker drops messages from a long queue, so labs do not queue behind tags. A data clock needs their order.
        if config.clock == "wall":
            self.feeds = [Feed("", (tags,)), Feed("-labs", (labs,))]
        else:
            self.feeds = [Feed("", (tags, labs, payloads.CLOCK))]

    def events(self, feed: Feed, delivery: Delivery, now: int) -> list[Event]:
        """Never raises: what cannot be used becomes an event that says why."""
        topic = delivery.topic
        lab = topic.startswith(payloads.LABS)
        name = payloads.unescape(topic.removeprefix(payloads.LABS if lab else payloads.TAGS))
        try:
            time, value, quality = payloads.decode(delivery.payload)
            if topic.startswith(payloads.TAGS):
                if time is None and delivery.retained:
                    raise InputError("a retained reading with no time could be of any age")
                return [Event(Kind.READING, name, now if time is None else time, now, value, quality)]
            if time is None:
                raise InputError('"time" is missing')
            if topic == payloads.CLOCK:
                return [Event(Kind.CLOCK, "", time, now)]
            return [Event(Kind.LAB, name, time, now, value, quality)]
        except InputError as error:
            detail = f"{error}: {delivery.payload[:EXCERPT_BYTES]!r}"
            return [Refusal(Reason.WRONG_SHAPE, detail, lab).event(name, now)]

    def due(self, now: int) -> list[Event]:
        """Readings that no message brings, such as a live node's silent tags. Ask every instant, and every second."""
        return []

    def lose(self, feed: Feed) -> None:
        """The feed's connection has ended. What follows from that is `due`."""

    def requests(self, feed: Feed) -> list[Message]:
        """What to publish on the feed's session, given the messages so far."""
        return []
