"""The service's time. It follows the system clock forward, and never goes back unless the readings say it must."""

import time
from collections.abc import Callable

from softassay.core.clock import HOUR, NEVER, SECOND
from softassay.core.events import CLOCK_SKEW

SLEW = 0.9
"""Its rate while it lets a system clock that is less than an hour behind catch up."""


def wall_clock() -> int:
    return time.time_ns() // 1000


class SteadyClock:
    def __init__(self, wall: Callable[[], int] = wall_clock, ticks: Callable[[], float] = time.monotonic) -> None:
        self.wall, self._ticks = wall, ticks
        self.ahead = 0
        """Of the system clock, which must have been put back."""
        self.reset(NEVER)

    def reset(self, time: int) -> None:
        self._time, self._read_at = time, self._ticks()

    def read(self) -> int:
        wall, ticks = self.wall(), self._ticks()
        if self.ahead or wall < self._time:
            self._time += round((ticks - self._read_at) * SECOND * (SLEW if self.ahead < HOUR else 1))
        self._time, self._read_at = max(self._time, wall), ticks
        self.ahead = self._time - wall
        return self._time

    def contradicted_by(self, reading_time: int) -> bool:
        """Whether a reading that has just come shows the system clock to be right, and this one wrong."""
        return self.ahead > 2 * SECOND and abs(self._time - self.ahead - reading_time) < min(
            self.ahead // 4, CLOCK_SKEW
        )
