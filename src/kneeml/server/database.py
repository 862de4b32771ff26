"""A SQLite file in a private folder, whose every change is on the disk before the call returns."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import RLock
from typing import Any

from kneeml.errors import KneemlError
from kneeml.server.private import close_to_others, make_private_folder, write_gitignore

_OURS, SYNCHRONOUS = int.from_bytes(b"knee"), "EXTRA"
Migrations = Mapping[int, Callable[[sqlite3.Connection], None]]
"""By version, the step from it to the next one."""


class Database:
    """Threads take turns on one connection. Other processes may open the same file."""

    def __init__(self, path: Path, version: int, schema: str, migrations: Migrations) -> None:
        make_private_folder(path.parent)
        if not path.exists():
            path.touch(0o600)  # SQLite gives its journal the same mode.
        self._lock = RLock()
        try:
            self._db = sqlite3.connect(path, 60, isolation_level=None, check_same_thread=False)
            self._db.row_factory = sqlite3.Row
            self._open(path, version, schema, migrations)
        except sqlite3.DatabaseError as error:
            raise KneemlError(f"{path} cannot be opened: {error}. Give another --folder.") from None
        close_to_others(path, path.parent)
        write_gitignore(path.parent)

    def _open(self, path: Path, version: int, schema: str, migrations: Migrations) -> None:
        self.run(f"PRAGMA synchronous = {SYNCHRONOUS}")
        self.run("PRAGMA fullfsync = ON")  # Else macOS leaves it in the drive's cache.
        self.run("PRAGMA secure_delete = ON")
        with self.transaction():  # A migration that fails or is killed changes nothing.
            if not self.run("SELECT 1 FROM sqlite_master"):
                for statement in schema.split(";"):
                    self.run(statement)
                self.run(f"PRAGMA application_id = {_OURS}")
                self.run(f"PRAGMA user_version = {version}")
            if self.run("PRAGMA application_id")[0][0] != _OURS:
                raise KneemlError(f"{path} was not written by kneeml. Give another --folder.")
            if (stored := self.run("PRAGMA user_version")[0][0]) > version:
                raise KneemlError(f"{path} was written by a newer kneeml. Upgrade kneeml.")
            for older in range(stored, version):
                migrations[older](self._db)
                self.run(f"PRAGMA user_version = {older + 1}")

    def run(self, statement: str, values: Sequence[Any] | Mapping[str, Any] = ()) -> list[Any]:
        with self._lock:
            return self._db.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield
