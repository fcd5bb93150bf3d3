"""Reads a store: its Parquet files and its journal, as they stood at one moment. The service may go on writing."""

import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from softassay.adapters.journal import FILE_NAME, Event, Kind, Part, check_format, unpack
from softassay.core.clock import FOREVER, NEVER
from softassay.core.errors import InputError
from softassay.core.events import Events
from softassay.core.ledger import Pair
from softassay.core.status import STATUSES

FAMILY_OF_KIND = {Kind.LAB: "labs", Kind.COMMAND: "commands"}
"""Other events are `notices`. Readings are `tags`."""


class Record:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (folder / FILE_NAME).is_file():
            raise InputError(f"{folder} is a folder, but not a softassay store: name the files in it")
        uri = f"{(folder / FILE_NAME).resolve().as_uri()}?mode=ro"
        try:
            self._db = sqlite3.connect(uri, uri=True, check_same_thread=False)
        except sqlite3.OperationalError as error:
            raise InputError(f"cannot read the store {folder}: {error}") from None
        self._db.execute("BEGIN")
        check_format(self._db, folder)  # The first read also fixes the moment.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    @property
    def latest_time(self) -> int:
        """No event has arrived later, and no later instant has been predicted."""
        columns = {"readings": "arrived", "events": "arrived", "predictions": "time + 1", "parts": "last_arrived"}
        found = (self.rows(f"SELECT max({column}) FROM {table}")[0][0] for table, column in columns.items())
        return max(filter(None, found), default=NEVER)

    def rows(self, query: str, *parameters: object) -> list[Any]:
        return self._db.execute(query, parameters).fetchall()

    def parts(self, condition: str, *parameters: object) -> list[Part]:
        return list(map(Part._make, self.rows(f"SELECT * FROM parts WHERE {condition} ORDER BY 6", *parameters)))

    def entries(self, after: int = 0, kinds: Sequence[Kind] = (Kind.LAB, Kind.COMMAND)) -> list[tuple[int, Event]]:
        """Events other than readings, with their sequence numbers, in order."""
        found = self.rows("SELECT * FROM events WHERE sequence > ?", after)
        for family in {FAMILY_OF_KIND.get(kind, "notices") for kind in kinds}:
            for part in self.parts("family = ? AND last_sequence > ?", family, after):
                found += _event_rows(self.table(part))
        return [(row[0], Event(*row[1:])) for row in sorted(found) if row[0] > after and row[1] in kinds]

    def readings(self, arrived_after: int = NEVER) -> Iterator[Events]:
        """In arrival order."""
        for part in self.parts("family = 'tags' AND last_arrived > ?", arrived_after):
            yield _readings_of(self.table(part)).by_arrival().arriving(arrived_after, FOREVER)
        packs = self.rows("SELECT names, numbers FROM readings WHERE arrived > ? ORDER BY sequence", arrived_after)
        yield unpack(packs).arriving(arrived_after, FOREVER)

    def between(self, tags: Sequence[str], after: int, until: int, arrived_by: int) -> Events:
        """The engine's archive."""
        overlaps = "last_time > ? AND first_time <= ?"
        parts = self.parts(f"family = 'tags' AND {overlaps}", after, until)
        batches = [_readings_of(self.table(part, tags)) for part in parts]
        packs = self.rows(f"SELECT names, numbers FROM readings WHERE {overlaps} ORDER BY sequence", after, until)
        return Events.join([batch.taken(after, until, arrived_by) for batch in (*batches, unpack(packs))])

    def pairs(self, wiring: str) -> dict[int, Pair]:
        """By sample time, what labs were paired with. The labs themselves are among the entries."""
        return {
            time: Pair(time, np.empty(0), np.frombuffer(features).copy(), np.frombuffer(held, bool).copy(), bool(ran))
            for time, features, held, ran in self.rows(
                "SELECT time, features, held, running FROM pairs WHERE wiring = ?", wiring
            )
        }

    def table(self, part: Part, tags: Sequence[str] | None = None) -> pa.Table:
        try:
            if part.family != "tags":
                return pq.ParquetFile(self.folder / part.path).read()
            file = pq.ParquetFile(self.folder / part.path, read_dictionary=["tag", "quality"])
            # A file is sorted by tag, so one sensor's readings are in a few of its row groups.
            ranges = [file.metadata.row_group(index).column(1).statistics for index in range(file.num_row_groups)]
            wanted = [
                i for i, each in enumerate(ranges) if not tags or any(each.min <= tag <= each.max for tag in tags)
            ]
            return file.read_row_groups(wanted)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"cannot read {self.folder / part.path}; restore it from a backup: {error}") from None


def _readings_of(table: pa.Table) -> Events:
    if not len(table):
        return Events.from_rows([])
    tag, quality = (table[name].unify_dictionaries().combine_chunks() for name in ("tag", "quality"))
    time, arrived = (table[name].cast(pa.int64()).to_numpy() for name in ("time", "arrived"))
    codes = np.array([STATUSES.index(word) for word in quality.dictionary.to_pylist()], np.int8)
    name = tag.indices.to_numpy().astype(np.int64)
    return Events(tag.dictionary.to_pylist(), name, time, arrived, table["value"].to_numpy(), codes[quality.indices])


def _event_rows(table: pa.Table) -> list[tuple[Any, ...]]:
    columns = [each.cast(pa.int64()) if pa.types.is_timestamp(each.type) else each for each in table.columns]
    rows = zip(*(column.to_pylist() for column in columns), strict=True)
    return [
        (sequence, Kind[kind.upper()], name, time, arrived, value, STATUSES.index(quality), note)
        for sequence, kind, name, time, arrived, value, quality, note in rows
    ]
