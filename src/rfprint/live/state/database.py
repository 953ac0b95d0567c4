"""The state file: an SQLite database that one watch writes, and anything may read meanwhile.

docs/files.md describes each table. Times named ``clock_s`` count the seconds spent listening.
"""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from rfprint.support.errors import RfprintError
from rfprint.support.files import FileKind, PathLike, require_replaceable

_APPLICATION_ID = int.from_bytes(b"rfpr")
_BUSY_S = 2.0
_MOST_ROWS = 2**63 - 1

Records = dict[tuple[str, str], str]  # JSON, by role and name


class Request(NamedTuple):
    """What the owner asks of a watch."""

    action: str  # acknowledge, ignore or heed; or named, replaced or undone, of the model
    name: str  # for those three, EMITTER=DEVICE


def _is_state(path: Path) -> bool:
    """Asked of SQLite. Closing the file in any other way drops all this process's locks on it."""
    with refusing(path):
        try:
            with closing(_reader(path)) as database:
                return bool(
                    database.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID
                )
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_NOTADB:
                raise
    return False


STATE = FileKind("a state file", _is_state)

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
    """
    ALTER TABLE deliveries ADD refused TEXT NOT NULL DEFAULT '[]';
    ALTER TABLE measurements ADD run_s REAL NOT NULL DEFAULT 0;
    UPDATE measurements SET run_s = (
        SELECT coalesce(max(clock_s), 0) FROM events WHERE clock_s < measurements.clock_s
            AND id IN (SELECT id FROM events WHERE json_extract(line, '$.kind') = 'ended')
    );
    UPDATE records SET facts = json_set(facts, '$.last_time_s', json_extract(facts, '$.time_s'))
        WHERE role = 'alarm';
    ALTER TABLE requests RENAME TO earlier_requests;
    CREATE TABLE requests (
        id INTEGER PRIMARY KEY AUTOINCREMENT, action TEXT NOT NULL, name TEXT NOT NULL
    );
    INSERT INTO requests SELECT * FROM earlier_requests;
    DROP TABLE earlier_requests;
    CREATE TABLE samples (
        emitter TEXT NOT NULL, transmission INTEGER NOT NULL, clock_s REAL NOT NULL,
        bursts BLOB NOT NULL, PRIMARY KEY (emitter, transmission)
    );
    """,
]


def connect(path: PathLike, *, create: bool = False) -> sqlite3.Connection:
    """Open a state file, and bring it up to date. Use each connection in one thread at a time."""
    if create:
        require_replaceable(path, STATE)
    elif not STATE.holds(path):
        problem = "is not a state file" if Path(path).exists() else "does not exist"
        raise RfprintError(f"{path}: {problem}; give the --state of 'rfprint watch'")
    database = _connection(Path(path), "mode=rwc") if create else _reader(Path(path))
    try:
        _migrate(database, path)
    except BaseException:
        database.close()
        raise
    return database


def _connection(path: Path, options: str) -> sqlite3.Connection:
    address = f"{path.absolute().as_uri()}?{options}"
    return sqlite3.connect(address, _BUSY_S, check_same_thread=False, uri=True)


def _reader(path: Path) -> sqlite3.Connection:
    """SQLite keeps a log beside the file. Where there is none and can be none, nobody writes."""
    real = path.resolve()
    if os.access(real.parent, os.W_OK) or real.with_name(f"{real.name}-wal").exists():
        return _connection(path, "mode=rw")
    copy = sqlite3.connect(":memory:")  # so that an older one can be brought up to date
    with closing(_connection(path, "immutable=1")) as database:
        database.backup(copy)
    return copy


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
    except BrokenPipeError:
        raise
    except (sqlite3.Error, OSError, json.JSONDecodeError) as error:
        cause, folder = getattr(error, "strerror", None) or error, Path(path).resolve().parent
        remedy = "check it and its disk, or move it aside"
        if not os.access(folder, os.W_OK):
            remedy = f"the folder {folder} is read-only"
        raise RfprintError(f"{path}: cannot be used ({cause}); {remedy}") from error


def read_records(database: sqlite3.Connection) -> Records:
    rows = database.execute("SELECT role, name, facts FROM records")
    return {(role, name): facts for role, name, facts in rows}


def event_lines(database: sqlite3.Connection, *, last: int = -1) -> Iterator[str]:
    """The stored events as ``watch --json`` printed them, oldest first."""
    query = "SELECT line FROM (SELECT * FROM events ORDER BY id DESC LIMIT ?) ORDER BY id"
    return (line for (line,) in database.execute(query, [min(last, _MOST_ROWS)]))


def check_request(records: Records, request: Request) -> None:
    """Refuse what a watch with these records could not do."""
    action, name = request
    roles, what = {
        "acknowledge": (["alarm"], "an alarm that stands"),
        "ignore": (["emitter", "neighbour", "stranger"], "an emitter that was heard"),
        "heed": (["ignored"], "an ignored sender"),
    }[action]
    if request == ("acknowledge", "raised_floor"):
        if name in json.loads(records.get(("watch", ""), "{}")).get("faults", ()):
            return
        what = "a fault that stands"
    if not any((role, name) in records for role in roles):
        raise RfprintError(f"{name!r} is not {what}; 'rfprint history' lists them")


def leave_request(path: PathLike, request: Request) -> None:
    """For the watch that runs on this file, or the next."""
    with refusing(path), closing(connect(path, create=True)) as database, database:
        database.execute("INSERT INTO requests (action, name) VALUES (?, ?)", request)


def _migrate(database: sqlite3.Connection, path: PathLike) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        raise RfprintError(f"{path}: was written by a newer rfprint; upgrade to open it")
    for reached, step in enumerate(MIGRATIONS[version:], version + 1):
        database.executescript(
            f"""BEGIN IMMEDIATE; {step};
            PRAGMA application_id = {_APPLICATION_ID};
            PRAGMA user_version = {reached}; COMMIT;"""
        )
