"""What operators ask of a running service. The journal keeps each command as the note of an event."""

from typing import Literal, Self

from softassay.adapters.journal import Event, Kind
from softassay.core.settings import Frozen

Action = Literal[
    "status", "enter", "reject", "restore", "freeze", "resume", "shadow", "drop", "promote", "rollback", "load"
]
UNTRAINED = ""
"""In place of a model's identity."""


class Command(Frozen):
    action: Action
    user: str = ""
    sensor: str | None = None
    """Asked without one, it goes to every sensor that it can apply to."""
    output: str | None = None
    sample_time: int | None = None
    value: float | None = None
    live: str | None = None
    """From now on the sensor's models are these. Both are None if the command leaves them alone."""
    shadow: str | None = None
    configured: str | None = None
    """For `load`: the model that the configuration named."""

    def event(self, now: int) -> Event:
        return Event(Kind.COMMAND, self.sensor or "", now, now, note=self.model_dump_json(exclude_none=True))

    @classmethod
    def of(cls, event: Event) -> Self:
        return cls.model_validate_json(event.note or "")
