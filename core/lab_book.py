"""Which lab results stand. A lab is known by its output and sample time."""

import math
from typing import Literal, NamedTuple

from softassay.core.clock import format_duration
from softassay.core.events import CLOCK_SKEW, Row
from softassay.core.learner import LARGEST_VALUE
from softassay.core.spec import Sensor
from softassay.core.status import GOOD, STATUSES

Result = Literal["accepted", "duplicate", "corrected", "refused"]


class Receipt(NamedTuple):
    result: Result
    reason: str = ""


class Entry(NamedTuple):
    """The result that stands for one sample, and when it arrived."""

    value: float
    arrived: int


class LabBook:
    def __init__(self, sensor: Sensor) -> None:
        self.entries: dict[str, dict[int, Entry]] = {name: {} for name in sensor.output_names}
        """By output, then by sample time."""
        self._ranges = {output.name: output.range for output in sensor.outputs}
        self._horizon = sensor.horizon

    def enter(self, lab: Row) -> Receipt:
        """Judge a lab as it arrives, and let it stand unless it is refused."""
        output, time, arrived, value, quality = lab
        entries = self.entries[output]
        earlier = entries.get(time)
        low, high = self._ranges[output]
        if earlier and quality == GOOD and value == earlier.value:
            return Receipt("duplicate")
        if time > arrived + CLOCK_SKEW:
            return Receipt("refused", "its sample time is in the future")
        if arrived - time > self._horizon:
            return Receipt("refused", f"too old to pair: the horizon is {format_duration(self._horizon)}")
        if quality != GOOD and earlier:
            del entries[time]
            return Receipt("corrected", f"its quality is now {STATUSES[quality]}, so {earlier.value:g} is withdrawn")
        if math.isnan(value) or abs(value) > LARGEST_VALUE:
            return Receipt("refused", "its value is not a usable number")
        if quality != GOOD:
            return Receipt("refused", f"its quality is {STATUSES[quality]}")
        if not low <= value <= high:
            return Receipt("refused", f"{value:g} is outside the valid range of {low:g} to {high:g}")
        entries[time] = Entry(value, arrived)
        return Receipt("corrected", f"it replaces {earlier.value:g}") if earlier else Receipt("accepted")
