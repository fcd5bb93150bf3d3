"""How a gateway's JSON is laid out: the `[[source]]` table of the configuration, and its presets."""

from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictInt, StrictStr, model_validator

from softassay.adapters.topics import Pattern
from softassay.core.errors import InputError
from softassay.core.settings import Frozen
from softassay.core.spec import Name

PRESETS: dict[str, dict[str, Any]] = {
    "softassay": {
        "value": "value",
        "time": "time",
        "quality": "quality",
        "good": ["good"],
        "uncertain": ["uncertain"],
        "optional": ["time", "quality"],
        "numbers_only": True,
    },
    "plain": {"value": ""},
    "kepware": {
        "records": "values",
        "tag": "{id}",
        "value": "v",
        "time": ["t", "timestamp"],
        "time_unit": "ms",
        "quality": "q",
        "good": [True],
    },
    "telegraf": {
        "records": ["metrics.fields.*", "fields.*"],
        "tag": "{key}",
        "value": "",
        "time": "timestamp",
        "time_unit": "s",
    },
    "umh": {
        "records": ["value", "*"],
        "tag": ["{key}", "{tag}"],
        "value": "",
        "time": "timestamp_ms",
        "time_unit": "ms",
    },
    "opcua": {
        "only": {"MessageType": ["ua-data", "ua-keyframe", "ua-deltaframe"]},
        "records": ["Messages.Payload.*", "Payload.*"],
        "tag": "{key}",
        "value": ["Value.Body", "Value", "Body", ""],
        "time": ["SourceTimestamp", "ServerTimestamp", "Timestamp"],
        "quality": ["Status.Code", "Status.Symbol", "Status", "StatusCode.Code", "StatusCode.Symbol", "StatusCode"],
        # The top two bits of a status code are its severity.
        "good": [[0, 0x3FFF_FFFF], "Good"],
        "uncertain": [[0x4000_0000, 0x7FFF_FFFF], "Uncertain"],
        "optional": ["time", "quality"],
    },
}


def one_or_more(entry: Any) -> Any:
    return [entry] if isinstance(entry, str) else entry


def _pattern(text: str) -> str:
    Pattern(text)
    return text


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise InputError(f"{name!r} is not a time zone, such as Europe/Madrid or UTC") from None
    return name


Zone = Annotated[str, AfterValidator(_known_zone)]
Choices = Annotated[tuple[str, ...], BeforeValidator(one_or_more)]
Quality = StrictBool | StrictInt | StrictStr | tuple[StrictInt, StrictInt]
Carries = Literal["tags", "labs", "both"]


class Source(Frozen):
    """JSON from a gateway or a lab system. A preset fills in the keys that you leave out."""

    topic: Annotated[Name, AfterValidator(_pattern)] = Field(
        description="A topic filter. `{name}` captures one level, and a final `{tag}` all that remain."
    )
    preset: Literal["softassay", "plain", "kepware", "telegraf", "umh", "opcua"] | None = Field(
        default=None, description="A known layout."
    )
    carries: Carries = Field(default="tags", description="A lab's time must be its sample time.")
    only: dict[str, Choices] = Field(
        default={}, description="Top-level keys and their allowed values. A message with another value is skipped."
    )
    records: Choices = Field(
        default=("",), min_length=1, description="The path to the records. A final `*` makes one of each key."
    )
    tag: Choices = Field(
        default=("{tag}",),
        min_length=1,
        description="A record's name, built from the topic's captures, `{key}` and `{path}` in the payload.",
    )
    value: Choices = Field(
        default=("value",), min_length=1, description="The path to a record's value. Empty for the record itself."
    )
    time: Choices = Field(default=(), description="The path to its time. With none, a tag's time is its arrival.")
    time_unit: Literal["s", "ms", "us", "ns"] | None = Field(
        default=None, description="For times that are numbers since the Unix epoch. ISO 8601 text needs none."
    )
    timezone: Zone | None = Field(
        default=None, description="For times that state no zone, which are otherwise refused."
    )
    quality: Choices = Field(default=(), description="The path to its quality. With none, every number is good.")
    good: tuple[Quality, ...] = Field(
        default=(), description="The qualities that are good: words, switches, numbers or `[low, high]`."
    )
    uncertain: tuple[Quality, ...] = Field(default=(), description="Those that are uncertain. All others are bad.")
    optional: tuple[Literal["time", "quality"], ...] = Field(
        default=(),
        description="What a record may lack. Otherwise it is refused without its time, and bad without its quality.",
    )
    numbers_only: bool = Field(default=False, description='Take `true`, `false` and text such as `"81.2"` as bad.')
    names: dict[str, Name] = Field(default={}, description="The gateway's names, and what the sensors call them.")
    keep_unused: bool = Field(default=False, description="Also record the names that no sensor uses.")

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, table: Any) -> Any:
        return PRESETS.get(str(table.get("preset")), {}) | table if isinstance(table, dict) else table

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.quality and not self.good:
            raise InputError("`quality` needs `good`: 0 is good in OPC UA, and bad in OPC DA")
        if not self.quality and (self.good or self.uncertain):
            raise InputError("`good` and `uncertain` need `quality`, the path to a record's quality")
        if self.carries != "tags" and not self.time:
            raise InputError("labs need `time`, the path to the sample time")
        if any("*" in path.split(".")[:-1] for path in self.records):
            raise InputError("in `records`, * can only be the last step")
        return self
