"""The configuration file."""

import difflib
import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, Field, ValidationError, model_validator

from softassay.adapters import payloads
from softassay.adapters.broker import FILES, Broker
from softassay.adapters.destinations import Plain, Topics
from softassay.adapters.metrics import Listener
from softassay.adapters.sources import Source, Zone
from softassay.adapters.sparkplug import Sparkplug
from softassay.adapters.topics import Pattern, fill
from softassay.core.clock import DAY, HOUR, format_duration, round_up
from softassay.core.errors import InputError
from softassay.core.settings import Frozen
from softassay.core.spec import Sensor, Span


class Store(Frozen):
    """Where the service keeps what it receives and publishes."""

    path: Path = Field(default=Path("state"), description="A folder, relative to the configuration file.")
    keep_tags: Span | None = Field(
        default=None, description="How long tags and predictions are kept. By default for good, as labs always are."
    )
    roll_every: Span = Field(default=HOUR, description="How often the journal moves into Parquet files.")


class Config(Frozen):
    """The whole file."""

    sensor: tuple[Sensor, ...] = Field(min_length=1, description="One or more.")
    clock: Literal["wall", "data"] = Field(
        default="wall", description="`data` makes the service take its time from the readings, for `replay --mqtt`."
    )
    timezone: Zone = Field(default="UTC", description="For times in files that state no zone, such as `Europe/Madrid`.")
    model: Path | None = Field(default=None, description="A file from `softassay train`, relative to this one.")
    mqtt: Broker = Broker()
    source: tuple[Source, ...] = Field(default=(), description="Any number.")
    sparkplug: Sparkplug | None = None
    topics: Topics = Topics()
    plain: Plain | None = None
    metrics: Listener = Listener()
    store: Store = Store()
    _elsewhere: tuple[Sensor, ...] = ()

    @model_validator(mode="after")
    def _sensors_agree(self) -> Self:
        for name, count in Counter(sensor.name for sensor in self.sensor).items():
            if count > 1:
                raise InputError(f"two sensors are named {name}")
        if both := set(self.tag_names) & set(self.output_names):
            raise InputError(f"{min(both)} is one sensor's output and another's tag; a name can only be one of them")
        for sensor in self.sensor if self.store.keep_tags else ():
            dead_times = sum(max((each.dead_time for each in tags), default=0) for tags in (sensor.inputs, sensor.tags))
            needed = round_up(sensor.horizon + dead_times + 20 * sensor.period, DAY) + DAY
            if (self.store.keep_tags or 0) < needed:
                raise InputError(f"store, keep_tags: must be {format_duration(needed)} at least, to pair late labs")
        return self

    @model_validator(mode="after")
    def _topics_agree(self) -> Self:
        if self.sparkplug and self.clock == "data":
            raise InputError('Sparkplug cannot run under clock = "data", which has no time for a silence')
        if not (self.topics.own_inputs or self.source or self.sparkplug):
            raise InputError("topics: with `own_inputs = false` there must be a [[source]] or [sparkplug]")
        pairs = [{"sensor": sensor.name, "output": name} for sensor in self.sensor for name in sensor.output_names]
        plain = (
            [fill(self.plain.topic, field=key, **pair) for key in self.plain.fields for pair in pairs]
            if self.plain
            else []
        )
        others = [
            *(fill(self.topics.predictions, **pair) for pair in pairs),
            *(fill(self.topics.receipts, output=name) for name in self.output_names),
            fill(self.topics.status, client_id=self.mqtt.client_id or "softassay"),
        ]
        uses = Counter(plain + others)
        if shared := [topic for topic in plain if uses[topic] > 1]:
            raise InputError(f"plain, topic: {shared[0]} would carry more than one thing")
        for source in (*self.source, *self.own_sources):
            if echoed := next(filter(Pattern(source.topic).match, uses), None):
                raise InputError(f"the service would read its own {echoed}, which matches the input {source.topic}")
        return self

    @property
    def own_sources(self) -> list[Source]:
        """The topics that the service reads in its own layout."""
        topics = {payloads.TAGS + "{tag}": "tags", payloads.LABS + "{tag}": "labs"} if self.topics.own_inputs else {}
        tables = [{"topic": topic, "carries": carries} for topic, carries in topics.items()]
        tables += [{"topic": payloads.CLOCK}] if self.clock == "data" else []
        return [Source.model_validate({"preset": "softassay", "keep_unused": True} | table) for table in tables]

    def choosing(self, names: Sequence[str]) -> Self:
        """With only these sensors; with all, if none is named."""
        if unknown := set(names) - {sensor.name for sensor in self.sensor}:
            raise InputError(f"there is no sensor named {min(unknown)}")
        chosen = self.model_copy(update={"sensor": tuple(s for s in self.sensor if s.name in names or not names)})
        chosen._elsewhere = tuple(sensor for sensor in self.sensor if sensor not in chosen.sensor)
        return chosen

    def sharded(self, shard: str) -> Self:
        """One process's share, with a store, a client id and a metrics port of its own."""
        shards = list(dict.fromkeys(sensor.shard for sensor in self.sensor if sensor.shard))
        if shard not in shards:
            raise InputError(f'no sensor has shard = "{shard}"')
        if homeless := [sensor.name for sensor in self.sensor if not sensor.shard]:
            raise InputError(f"sensor {homeless[0]} has no shard, so no process would run it")
        own = {
            "store": self.store.model_copy(update={"path": self.store.path / shard}),
            "mqtt": self.mqtt.model_copy(
                update={"client_id": self.mqtt.client_id and f"{self.mqtt.client_id}-{shard}"}
            ),
            "metrics": self.metrics.model_copy(update={"port": self.metrics.port + shards.index(shard)}),
        }
        return self.model_copy(update=own).choosing([sensor.name for sensor in self.sensor if sensor.shard == shard])

    @property
    def every_sensor(self) -> tuple[Sensor, ...]:
        """Those of other shards too."""
        return self.sensor + self._elsewhere

    @property
    def outputs_elsewhere(self) -> set[str]:
        """Those whose labs another shard answers."""
        others = {name for sensor in self._elsewhere for name in sensor.output_names}
        return others and others - set(self.output_names)

    @property
    def tag_names(self) -> list[str]:
        return list(dict.fromkeys(name for sensor in self.sensor for name in sensor.tag_names))

    @property
    def output_names(self) -> list[str]:
        return list(dict.fromkeys(name for sensor in self.sensor for name in sensor.output_names))


def load_config(path: Path, shard: str | None = None) -> Config:
    try:
        text = path.read_text(encoding="utf-8-sig")
        document = tomllib.loads(text)
        config = Config.model_validate(document)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}{_culprit(str(error), text)}") from None
    except ValidationError as error:
        raise InputError(f"{path}: {_explain(error, document)}") from None
    files = {key: path.parent / file for key in FILES if (file := getattr(config.mqtt, key))}
    store = config.store.model_copy(update={"path": path.parent / config.store.path})
    model = path.parent / config.model if config.model else None
    config = config.model_copy(update={"store": store, "model": model, "mqtt": config.mqtt.model_copy(update=files)})
    return config.sharded(shard) if shard else config


def _culprit(error: str, text: str) -> str:
    """What an editor does not show. The line itself is never quoted, in case it holds a password."""
    if not (place := re.search(r"line (\d+), column (\d+)", error)):
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    character = line[int(place[2]) - 1 :][:1]
    if not character.isascii():
        return f"; there is a {unicodedata.name(character, 'special character').lower()} there"
    return "; put a path with backslashes in 'single quotes'" if "\\" in line else ""


def _explain(error: ValidationError, document: dict[str, Any]) -> str:
    """The first problem. A misspelt key goes first, because it also shows as a missing one."""
    problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    *parents, key = problem["loc"] or [""]
    if problem["type"] == "extra_forbidden":
        known = list(_table_at(parents).model_fields)
        close = difflib.get_close_matches(str(key).lower(), known, n=1)
        hint = f"did you mean `{close[0]}`?" if close else f"the keys here are {', '.join(known)}"
        return f"{_place(parents, document)}unknown key `{key}`; {hint}"
    if problem["type"] == "missing" and isinstance(key, str):
        return f"{_place(parents, document)}`{key}` is missing"
    if qualities := [index for index, step in enumerate(problem["loc"]) if step in ("good", "uncertain")]:
        place = _place(problem["loc"][: qualities[0] + 1], document)
        return f"{place}should be a list of words, `true`, `false`, whole numbers or [low, high]"
    wording = {
        "tuple_type": f"write [[{key}]], with two brackets"
        if key in ("sensor", "source")
        else "should be a list in [ ]",
        "model_type": "should be a table of settings",
        "too_short": "should not be empty",
        "missing": "is missing",
        "string_too_short": "should not be empty",
        "int_type": "should be a whole number, with no quotes",
        "float_type": "should be a number, with no quotes",
    }
    message = wording.get(problem["type"], problem["msg"].removeprefix("Value error, ").removeprefix("Input "))
    return f"{_place(problem['loc'], document)}{message}"


def _place(location: Sequence[int | str], document: Any) -> str:
    """Such as `sensor "isom", inputs "TI301", range: `."""
    steps: list[str] = []
    for step in location:
        try:
            document = document[step]
        except (LookupError, TypeError):
            document = None
        if isinstance(step, str):
            steps.append(step)
        else:
            name = document.get("name") if isinstance(document, dict) else None
            steps[-1] += f' "{name}"' if name else f" #{step + 1}"
    return ", ".join(steps) + ": " if steps else ""


def _table_at(location: Sequence[int | str]) -> type[BaseModel]:
    table: type[BaseModel] = Config
    for step in location:
        if isinstance(step, str):
            table = tables_in(table.model_fields[step].annotation)[0]
    return table


def tables_in(annotation: Any) -> list[type[BaseModel]]:
    """The kinds of table that a field with this type can hold."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [table for argument in get_args(annotation) for table in tables_in(argument)]
