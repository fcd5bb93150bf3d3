"""The contract's topics and JSON payloads."""

import json
import math
from datetime import datetime
from typing import Any, NamedTuple

from softassay.core.clock import format_time, from_datetime
from softassay.core.errors import InputError
from softassay.core.events import Row
from softassay.core.lab_book import Receipt
from softassay.core.predictions import Prediction
from softassay.core.status import BAD, GOOD, STATUSES

TAGS, LABS = "softassay/tags/", "softassay/labs/"
PREDICTIONS, RECEIPTS, STATUS = "softassay/predictions/", "softassay/receipts/", "softassay/status/"
CLOCK = "softassay/clock"
LARGEST_PAYLOAD = 1_000_000


class Message(NamedTuple):
    topic: str
    payload: str
    retain: bool = False


class Measurement(NamedTuple):
    time: int | None
    value: float
    quality: int


def escape(name: str) -> str:
    """A name as it appears in a topic, where + and # are wildcards."""
    return name.replace("+", "%2B").replace("#", "%23")


def unescape(level: str) -> str:
    return level.replace("%2B", "+").replace("%23", "#")


def decode(payload: bytes) -> Measurement:
    """A value that is not a number, or a quality that is not known, makes a bad measurement."""
    if len(payload) > LARGEST_PAYLOAD:
        raise InputError(f"the payload is over {LARGEST_PAYLOAD} bytes")
    try:
        fields = json.loads(payload, parse_int=float)
    except (ValueError, RecursionError):
        raise InputError("the payload is not JSON") from None
    if not isinstance(fields, dict):
        raise InputError('the payload is not an object with "time" and "value"')
    time = None if fields.get("time") is None else _time(fields["time"])
    value, word = fields.get("value"), str(fields.get("quality", "good")).lower()
    if not (isinstance(value, float) and math.isfinite(value)):
        return Measurement(time, math.nan, BAD)
    return Measurement(time, value, STATUSES.index(word) if word in STATUSES else BAD)


def _time(text: Any) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except (TypeError, ValueError):
        raise InputError('"time" is not ISO 8601, such as 2026-01-01T06:00:00Z') from None
    if moment.tzinfo is None:
        raise InputError('"time" has no zone: end it with Z or an offset')
    if not 1900 < moment.year < 2200:
        raise InputError(f'"time" is in the year {moment.year}')
    return from_datetime(moment)


def measurement_message(prefix: str, event: Row) -> Message:
    name, time, _, value, quality = event
    fields = {"time": format_time(time), "value": value if math.isfinite(value) else None}
    return Message(
        prefix + escape(name), json.dumps(fields | ({} if quality == GOOD else {"quality": STATUSES[quality]}))
    )


def clock_message(time: int) -> Message:
    return Message(CLOCK, json.dumps({"time": format_time(time)}))


def prediction_message(row: Prediction) -> Message:
    fields = row._asdict() | {"time": format_time(row.time), "valid_until": format_time(row.valid_until)}
    return Message(f"{PREDICTIONS}{escape(row.sensor)}/{escape(row.output)}", json.dumps(fields))


def receipt_message(output: str, time: int | None, receipt: Receipt) -> Message:
    fields = {"time": None if time is None else format_time(time), **receipt._asdict()}
    return Message(RECEIPTS + escape(output), json.dumps(fields))


def status_message(client_id: str, state: str, time: int) -> Message:
    return Message(STATUS + escape(client_id), json.dumps({"state": state, "time": format_time(time)}), retain=True)
