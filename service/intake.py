"""MQTT messages become journal events."""

from softassay.adapters import payloads
from softassay.adapters.journal import Event, Kind
from softassay.adapters.mqtt import Delivery
from softassay.core.errors import InputError

EXCERPT_BYTES = 200


def event_of(delivery: Delivery, now: int) -> Event:
    """Every message gives one; if it cannot be used, the event says why."""
    topic = delivery.topic
    try:
        time, value, quality = payloads.decode(delivery.payload)
        if topic.startswith(payloads.TAGS):
            if time is None and delivery.retained:
                raise InputError("a retained reading with no time could be of any age")
            name = payloads.unescape(topic.removeprefix(payloads.TAGS))
            return Event(Kind.READING, name, now if time is None else time, now, value, quality)
        if time is None:
            raise InputError('"time" is missing')
        if topic == payloads.CLOCK:
            return Event(Kind.CLOCK, "", time, now)
        return Event(Kind.LAB, payloads.unescape(topic.removeprefix(payloads.LABS)), time, now, value, quality)
    except InputError as error:
        return Event(Kind.UNREADABLE, topic, now, now, note=f"{error}: {delivery.payload[:EXCERPT_BYTES]!r}")
