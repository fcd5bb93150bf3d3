"""Why a message, or one value in it, could not be used."""

from enum import StrEnum, auto

from softassay.core.errors import InputError


class Reason(StrEnum):
    """A fixed set, so that it can label a metric."""

    TOO_LARGE = auto()
    TOO_DEEP = auto()
    NOT_JSON = auto()
    NOT_SPARKPLUG = auto()
    WRONG_SHAPE = auto()
    UNKNOWN_TOPIC = auto()
    BAD_NAME = auto()
    NO_TIME = auto()
    BAD_TIME = auto()
    WRONG_TIME_UNIT = auto()
    FUTURE = auto()
    UNKNOWN_ALIAS = auto()
    SEQUENCE_GAP = auto()


class UnreadableError(InputError):
    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
