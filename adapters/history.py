"""History files, Parquet or CSV, wide or long."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from softassay.adapters.exports.options import DEFAULTS, ReadOptions
from softassay.core.arrays import Codes, Floats, Ints
from softassay.core.clock import NEVER
from softassay.core.errors import InputError
from softassay.core.events import Events
from softassay.core.status import BAD, STATUSES

TIME = pa.timestamp("us", "UTC")
UNRECORDED = NEVER
"""The arrival time of an event whose file has none."""


def read_history(paths: Sequence[Path], options: ReadOptions = DEFAULTS) -> Events:
    """All the files' events, in file order."""
    return Events.join([batch for path in paths for batch in stream_history(path, options)])


def stream_history(path: Path, options: ReadOptions = DEFAULTS) -> Iterator[Events]:
    """One file's events, in batches of bounded size. They come in the file's order, which need not be that of time."""
    yield _read(path, options.zone)


def read_table(path: Path, options: ReadOptions = DEFAULTS) -> pa.Table:
    """A plain table. Numbers are float64, with NaN for blanks and historian words; text is string; times are `TIME`."""
    table = pq.read_table(path) if path.suffix.lower() == ".parquet" else pyarrow.csv.read_csv(path)

    def plain(column: pa.ChunkedArray) -> pa.Array:
        if pa.types.is_temporal(column.type):
            return pa.array(_times(column, options.zone), TIME)
        return column if pa.types.is_string(column.type) else pa.array(_values(column))

    return pa.table([plain(column) for column in table.columns], table.column_names)


def long_table(events: Events) -> pa.Table:
    return pa.table(
        {
            "time": pa.array(events.time, TIME),
            "tag": pa.array(events.names, pa.string()).take(events.name),
            "value": pa.array(events.value, from_pandas=True),
            "quality": pa.array(STATUSES).take(events.quality),
            "arrived": pa.array(events.arrived, TIME, mask=events.arrived == UNRECORDED),
        }
    )


def _read(path: Path, timezone: str) -> Events:
    try:
        table = pq.read_table(path) if path.suffix.lower() == ".parquet" else pyarrow.csv.read_csv(path)
        if "time" not in table.column_names:
            raise InputError(f"no `time` column among {table.column_names}")
        time = _times(table["time"], timezone)
        if "tag" in table.column_names and "value" in table.column_names:
            tags = table["tag"].cast(pa.string()).combine_chunks().dictionary_encode()
            arrived = np.full(len(time), UNRECORDED)
            if "arrived" in table.column_names:
                arrived = _times(table["arrived"], timezone)
            value, quality = _values(table["value"]), _qualities(table)
            codes = tags.indices.to_numpy().astype(np.int64)
            events = Events(tags.dictionary.to_pylist(), codes, time, arrived, value, quality)
            return events[~np.isnan(value) | (quality == BAD)]
        names = [name for name in table.column_names if name != "time"]
        values = np.column_stack([_values(table[name]) for name in names])
        row, column = np.nonzero(~np.isnan(values))
        unknown, good = np.full(len(row), UNRECORDED), np.zeros(len(row), np.int8)
        return Events(names, column, time[row], unknown, values[row, column], good)
    except (pa.ArrowException, InputError, OSError) as error:
        raise InputError(f"{path}: {error}") from None


def _times(column: pa.ChunkedArray, timezone: str) -> Ints:
    if not pa.types.is_temporal(column.type):
        raise InputError("times must be ISO 8601")
    if not getattr(column.type, "tz", None):
        column = pc.assume_timezone(column.cast(pa.timestamp("us"), safe=False), timezone)
    return np.asarray(column.cast(TIME, safe=False).cast(pa.int64()).fill_null(UNRECORDED), np.int64)


def _values(column: pa.ChunkedArray) -> Floats:
    return np.asarray(column.cast(pa.float64()), np.float64)


def _qualities(table: pa.Table) -> Codes:
    if "quality" not in table.column_names:
        return np.zeros(len(table), np.int8)
    words = pc.utf8_lower(table["quality"].cast(pa.string()).fill_null("good"))
    return np.asarray(pc.index_in(words, pa.array(STATUSES)).fill_null(BAD), np.int8)
