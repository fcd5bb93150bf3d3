"""Moves the journal's rows into Parquet files, a folder for each family and day, and removes expired ones.

A file is written whole, and then listed in the same transaction that drops its rows. A crash between the two leaves a
file that does not count, and the next roll writes over it, because its name comes from its first row.
"""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from softassay.adapters.files import replacing
from softassay.adapters.history import TIME, long_table
from softassay.adapters.journal import Journal, Kind, Part, unpack
from softassay.adapters.record import FAMILY_OF_KIND, Record
from softassay.core.clock import format_time
from softassay.core.status import STATUSES

ROW_GROUP = 32_768
TEXT, NUMBER = pa.string(), pa.float64()
EVENTS = pa.schema(
    {"sequence": pa.int64(), "kind": TEXT, "tag": TEXT, "time": TIME, "arrived": TIME}
    | {"value": NUMBER, "quality": TEXT, "note": TEXT}
)
PREDICTIONS = pa.schema(
    {"time": TIME, "sensor": TEXT, "output": TEXT, "value": NUMBER, "low": NUMBER, "high": NUMBER}
    | {"status": TEXT, "reason": TEXT, "valid_until": TIME}
)


class Rolled(NamedTuple):
    parts: list[Part]
    sequences: dict[str, int]


def write_parts(folder: Path) -> Rolled:
    """The slow half of a roll, safe on any thread. `Journal.list_parts` is the other."""
    with Record(folder) as record:
        packs = record.rows("SELECT sequence, names, numbers FROM readings ORDER BY 1")
        events = record.rows("SELECT * FROM events ORDER BY 1")
        predictions = record.rows("SELECT * FROM predictions ORDER BY 1")
    parts = []
    if packs:
        readings = unpack([row[1:] for row in packs])
        rank = np.argsort(np.argsort(np.array(readings.names, object)))
        table = long_table(readings[np.argsort(rank[readings.name], kind="stable")])
        parts.append(_write(folder, "tags", table, packs))
    families = defaultdict(list)
    for sequence, kind, name, time, arrived, value, quality, note in events:
        refused_lab = kind == Kind.UNREADABLE and quality
        row = sequence, Kind(kind).name.lower(), name, time, arrived, value, STATUSES[quality], note
        families["labs" if refused_lab else FAMILY_OF_KIND.get(kind, "notices")].append(row)
    parts += [_write(folder, family, _table(rows, EVENTS), rows) for family, rows in families.items()]
    if predictions:
        parts.append(_write(folder, "predictions", _table([row[1:] for row in predictions], PREDICTIONS), predictions))
    tables = {"readings": packs, "events": events, "predictions": predictions}
    return Rolled(parts, {table: rows[-1][0] for table, rows in tables.items() if rows})


def expire(journal: Journal, now: int, keep: int) -> None:
    """Labs and commands stay for good. Age counts from the newest reading too, in case the clock has leapt."""
    with Record(journal.folder) as record:
        (newest,) = record.rows(
            "SELECT last_time FROM parts WHERE family = 'tags' ORDER BY last_sequence DESC LIMIT 1"
        ) or [(0,)]
        expired = record.parts("family NOT IN ('labs', 'commands') AND last_arrived < ?", min(now, newest[0]) - keep)
    journal.unlist_parts(expired)
    for part in expired:
        (journal.folder / part.path).unlink(missing_ok=True)
        with suppress(OSError):
            (journal.folder / part.path).parent.rmdir()


def clamp_arrivals(journal: Journal, now: int) -> None:
    """After the clock has been put back: whatever seemed to arrive later than `now` had in truth arrived by then."""
    journal.list_parts(*write_parts(journal.folder))
    with Record(journal.folder) as record:
        parts = record.parts("last_arrived > ?", now)
    for path in (journal.folder / part.path for part in parts if part.family != "predictions"):
        table = pq.ParquetFile(path).read()
        arrived = pc.min_element_wise(table["arrived"], pa.scalar(now, TIME))
        _save(path, table.set_column(table.column_names.index("arrived"), "arrived", arrived))
    journal.list_parts([part._replace(last_arrived=now) for part in parts], {})


def _table(rows: list[Any], schema: pa.Schema) -> pa.Table:
    return pa.table(list(map(list, zip(*rows, strict=True))), schema=schema)


def _write(folder: Path, family: str, table: pa.Table, rows: list[Any]) -> Part:
    time = table["time"].cast(pa.int64()).to_numpy()
    arrived = time + 1 if family == "predictions" else table["arrived"].cast(pa.int64()).to_numpy()
    path = f"{family}/{format_time(arrived.min())[:10]}/{rows[0][0]:015}.parquet"
    _save(folder / path, table)
    return Part(path, family, int(time.min()), int(time.max()), int(arrived.max()), rows[-1][0])


def _save(path: Path, table: pa.Table) -> None:
    for leftover in path.parent.glob(".*.draft"):
        leftover.unlink()
    with replacing(path) as draft:
        pq.write_table(table, draft, row_group_size=ROW_GROUP, compression="zstd")
