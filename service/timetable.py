"""History as one sensor would have met it."""

import difflib
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from softassay.adapters.history import UNRECORDED
from softassay.core.clock import format_duration, format_time, round_down, round_up
from softassay.core.errors import InputError
from softassay.core.events import Events
from softassay.core.spec import Sensor

MOST_INSTANTS = 100_000_000


class Timetable(NamedTuple):
    """Readings and labs, each in arrival order, and the first and last instants to predict."""

    readings: Events
    labs: Events
    first: int
    last: int


def timetable(sensor: Sensor, history: Events) -> Timetable:
    present = [history.names[code] for code in np.flatnonzero(np.bincount(history.name)).tolist()]
    for name in (*sensor.tag_names, *sensor.output_names):
        if name not in history.names:
            close = difflib.get_close_matches(name, present, n=1)
            raise InputError(
                f"sensor {sensor.name} needs {name}, which is not in the history"
                + (f"; did you mean {close[0]}?" if close else "")
            )
    if not present:
        raise InputError("the history has no values")
    earliest, latest = int(history.time.min()), int(history.time.max())
    first, last = round_up(earliest, sensor.period), round_down(latest, sensor.period)
    if not 0 <= (last - first) // sensor.period < MOST_INSTANTS:
        raise InputError(
            f"the history runs from {format_time(earliest)} to {format_time(latest)}, but a run needs from 1 to "
            f"{MOST_INSTANTS:,} periods of {format_duration(sensor.period)}"
        )
    readings, labs = history.named(sensor.tag_names), history.named(sensor.output_names)
    return Timetable(_arriving(readings, 0), _arriving(labs, sensor.lab_delay), first, last)


def _arriving(events: Events, delay: int) -> Events:
    arrived = np.where(events.arrived == UNRECORDED, events.time + delay, events.arrived)
    return replace(events, arrived=arrived).by_arrival()
