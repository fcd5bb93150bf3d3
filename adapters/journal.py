"""The journal: every event in arrival order, and every prediction, in SQLite."""

import secrets
import sqlite3
from collections.abc import Iterable, Iterator
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from softassay.core.errors import InputError
from softassay.core.events import Events
from softassay.core.predictions import Prediction

FORMAT_VERSION = 1


class Kind(IntEnum):
    READING = 0
    LAB = 1
    COMMAND = 2
    UNREADABLE = 3
    GAP = 4
    CLOCK = 5


class Event(NamedTuple):
    """One row of the journal. The docs' page on the store says what each kind puts in it."""

    kind: int
    name: str
    time: int
    arrived: int
    value: float | None = None
    quality: int = 0
    note: str | None = None


_SCHEMA = f"""
BEGIN;
CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE events (
    sequence INTEGER PRIMARY KEY, kind INTEGER NOT NULL, name TEXT NOT NULL, time INTEGER NOT NULL,
    arrived INTEGER NOT NULL, value REAL, quality INTEGER NOT NULL, note TEXT
);
CREATE INDEX events_by_time ON events (time);
CREATE TABLE predictions (
    time INTEGER NOT NULL, sensor TEXT NOT NULL, output TEXT NOT NULL, value REAL, low REAL, high REAL,
    status TEXT NOT NULL, reason TEXT NOT NULL, valid_until INTEGER NOT NULL
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_MEASUREMENT = "name, time, arrived, value, quality"


class Journal:
    """What is added is on disk once `commit` returns."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(folder / "journal.sqlite")
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = FULL")
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version == 0:
            self._db.executescript(_SCHEMA)
        elif version != FORMAT_VERSION:
            raise InputError(f"{folder} has format {version}, from a newer softassay; this one reads {FORMAT_VERSION}")
        self.identity = self.fact("identity", secrets.token_hex(4))

    def close(self) -> None:
        self._db.close()

    def fact(self, key: str, first_value: str) -> str:
        """A value that is set once for the life of the store."""
        with self._db:
            self._db.execute("INSERT OR IGNORE INTO facts VALUES (?, ?)", (key, first_value))
        return str(self._db.execute("SELECT value FROM facts WHERE key = ?", (key,)).fetchone()[0])

    def add(self, events: Iterable[Event]) -> None:
        self._db.executemany("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", events)

    def add_predictions(self, rows: Iterable[Prediction]) -> None:
        self._db.executemany("INSERT INTO predictions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def commit(self) -> None:
        self._db.commit()

    def events(self) -> Iterator[list[Event]]:
        cursor = self._db.execute(f"SELECT kind, {_MEASUREMENT}, note FROM events ORDER BY sequence")
        while rows := cursor.fetchmany(100_000):
            yield list(map(Event._make, rows))

    def last_predicted(self) -> dict[str, int]:
        return dict(self._db.execute("SELECT sensor, max(time) FROM predictions GROUP BY sensor"))

    def readings(self, after: int, until: int, arrived_by: int) -> Events:
        """The engine's archive."""
        query = f"""SELECT {_MEASUREMENT} FROM events INDEXED BY events_by_time
            WHERE time > ? AND time <= ? AND arrived <= ? AND kind = ? ORDER BY sequence"""
        return Events.from_rows(self._db.execute(query, (after, until, arrived_by, Kind.READING)))
