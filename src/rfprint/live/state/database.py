"""The state file: an SQLite database that one watch writes, and anything may read meanwhile.

docs/state.md describes each table. Times named ``clock_s`` count the seconds spent listening.
"""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rfprint.support.errors import RfprintError
from rfprint.support.files import FileKind, PathLike, require_replaceable

_APPLICATION_ID = b"rfpr"
STATE = FileKind.starting("a state file", rb"SQLite format 3\0.{52}" + _APPLICATION_ID)

# Each step takes a file from the schema version of its index to the next. Add steps; change none.
MIGRATIONS = [
    """
    CREATE TABLE events (
        id INTEGER PRIMARY KEY AUTOINCREMENT, clock_s REAL NOT NULL, line TEXT NOT NULL
    );
    CREATE TABLE records (
        role TEXT NOT NULL, name TEXT NOT NULL, facts TEXT NOT NULL, PRIMARY KEY (role, name)
    );
    CREATE TABLE measurements (
        device TEXT NOT NULL, kind TEXT NOT NULL, basis TEXT NOT NULL, clock_s REAL NOT NULL,
        time_s REAL NOT NULL, verdict TEXT NOT NULL, disputed INTEGER NOT NULL, snr_db REAL,
        features TEXT NOT NULL
    );
    CREATE INDEX measurements_by_device ON measurements (device, clock_s);
    CREATE TABLE deliveries (target TEXT PRIMARY KEY, event INTEGER NOT NULL);
    CREATE TABLE requests (id INTEGER PRIMARY KEY, action TEXT NOT NULL, name TEXT NOT NULL);
    """,
]
_BUSY_S = 2.0


def connect(path: PathLike, *, create: bool = False) -> sqlite3.Connection:
    """Open a state file, and bring it up to date. Use each connection in one thread at a time."""
    if create:
        require_replaceable(path, STATE)
    elif not STATE.holds(path):
        problem = "is not a state file" if Path(path).exists() else "does not exist"
        raise RfprintError(f"{path}: {problem}; give the --state of 'rfprint watch'")
    database = sqlite3.connect(Path(path).absolute(), timeout=_BUSY_S, check_same_thread=False)
    try:
        _migrate(database, path)
    except BaseException:
        database.close()
        raise
    return database


@contextmanager
def opened(path: PathLike) -> Iterator[sqlite3.Connection]:
    """A connection for one job."""
    with refusing(path):
        database = connect(path)
        try:
            yield database
        finally:
            database.close()


@contextmanager
def refusing(path: PathLike) -> Iterator[None]:
    """Put SQLite's complaints in one line."""
    try:
        yield
    except (sqlite3.Error, json.JSONDecodeError) as error:
        raise RfprintError(
            f"{path}: cannot be used ({error}); check it and its folder, or move it aside"
        ) from error


def records(database: sqlite3.Connection, role: str) -> dict[str, Any]:
    rows = database.execute("SELECT name, facts FROM records WHERE role = ?", [role])
    return {name: json.loads(facts) for name, facts in rows}


def event_lines(database: sqlite3.Connection, *, last: int = -1) -> Iterator[str]:
    """The stored events as ``watch --json`` printed them, oldest first."""
    query = "SELECT line FROM (SELECT * FROM events ORDER BY id DESC LIMIT ?) ORDER BY id"
    return (line for (line,) in database.execute(query, [last]))


def request(database: sqlite3.Connection, action: str, name: str) -> None:
    """Ask the watch to ``acknowledge`` an alarm, or to ``ignore`` or ``heed`` a sender."""
    if action == "acknowledge":
        known, what = set(records(database, "alarm")), "an alarm that stands"
    elif action == "ignore":
        known = {*records(database, "neighbour"), *records(database, "stranger")}
        what = "a neighbour or stranger that was heard"
    else:
        known, what = set(records(database, "ignored")), "an ignored sender"
    if name not in known:
        raise RfprintError(f"{name!r} is not {what}; 'rfprint history' lists them")
    with database:
        database.execute("INSERT INTO requests (action, name) VALUES (?, ?)", [action, name])


def _migrate(database: sqlite3.Connection, path: PathLike) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        raise RfprintError(f"{path}: was written by a newer rfprint; upgrade to open it")
    for reached, step in enumerate(MIGRATIONS[version:], version + 1):
        database.executescript(
            f"""BEGIN IMMEDIATE; {step};
            PRAGMA application_id = {int.from_bytes(_APPLICATION_ID)};
            PRAGMA user_version = {reached}; COMMIT;"""
        )
