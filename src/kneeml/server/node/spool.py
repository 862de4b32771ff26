"""What the node has received and has still to do. Every step can be repeated after a kill.

A job is a radiograph, or one patient's slices of a study. It waits, is answered, and in time is
deleted. Several jobs can have the same UIDs: a correction keeps them, and some anonymisers repeat
them.
"""

import hashlib
import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

from kneeml.errors import LOG
from kneeml.migrations.spool import MIGRATIONS
from kneeml.server.database import Database
from kneeml.server.private import close_tree

FORMAT, SPOOL = 2, "spool"
_SCHEMA = """
CREATE TABLE images (key PRIMARY KEY, digest);
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY, key UNIQUE, kind, received, state, due,
    images DEFAULT 1, tries DEFAULT 0, outcome DEFAULT '', refused DEFAULT 0, uids, patient);
CREATE INDEX by_uids ON jobs (uids);
CREATE INDEX by_state ON jobs (state, due);
CREATE TABLE results (id INTEGER PRIMARY KEY AUTOINCREMENT, job, due, tries DEFAULT 0, data)
"""
LONGEST_PAUSE = 60
PATIENCE = 10
"""A study that lacks a view must be quiet for so many times as long."""


@dataclass(frozen=True)
class Job:
    id: int
    key: str
    kind: str
    """`xray`, `mri` or `other`."""
    received: float
    state: str
    due: float
    """When to score it, while it waits. Afterwards, when it was last worked on."""
    images: int
    tries: int
    outcome: str
    """A hash of the answers that were last sent for it."""
    refused: bool
    """Whether those were all refusals, or the archive refused them."""
    uids: str
    """A hash of the radiograph's UIDs, or of the study's."""
    patient: str | None
    """A hash that tells the patients under those UIDs apart, where it is known."""


@dataclass(frozen=True)
class Result:
    id: int
    job: int
    tries: int
    data: bytes


class Spool:
    def __init__(self, folder: Path, quiet_seconds: float) -> None:
        self.folder, self._quiet = folder.resolve() / SPOOL, quiet_seconds
        self._db = Database(self.folder / "spool.db", FORMAT, _SCHEMA, MIGRATIONS)
        close_tree(self.folder)
        self._files = Lock()

    def resume(self) -> None:
        """A study was not quiet just because nobody listened."""
        query = "UPDATE jobs SET due = ? WHERE state = 'waiting' AND kind != 'xray'"
        self._db.run(query, [time.time() + self._quiet])
        self._db.run("UPDATE results SET due = 0")
        kept = {row[0] for row in self._db.run("SELECT key FROM jobs WHERE state != 'deleted'")}
        for place in self.folder.glob("job-*"):
            if place.name.removeprefix("job-") not in kept:  # It was never acknowledged.
                _delete(place)

    def place(self, job: Job) -> Path:
        return self.folder / f"job-{job.key}"

    def receive(self, kind: str, study: str, instance: str, data: bytes, patient: str = "") -> bool:
        """Whether it will be scored. If so, it is on the disk once this returns."""
        image, digest = _key(study, instance), hashlib.sha256(data).hexdigest()
        is_film, patient = kind == "xray", _key(study, patient)
        uids = image if is_film else _key(study, kind)
        with self._files:
            job = self._latest("uids = ? AND coalesce(patient, ?) = ?", uids, patient, patient)
            if job and self._passes_over(job, image, digest):
                return False
            # A film gets a job of its own, or it could overwrite another that still waits.
            key = job.key if job and not is_film else uuid.uuid4().hex
            _write_durably(self.folder / f"job-{key}" / f"{key if is_film else image}.dcm", data)
            now = time.time()
            with self._db.transaction():
                self._db.run("REPLACE INTO images VALUES (?, ?)", [image, digest])
                self._db.run(
                    """INSERT INTO jobs (key, kind, received, state, due, uids, patient)
                    VALUES (?, ?, ?, 'waiting', ?, ?, ?) ON CONFLICT (key) DO UPDATE
                    SET state = 'waiting', due = excluded.due, images = images + 1, tries = 0""",
                    [key, kind, now, now + (0 if is_film else self._quiet), uids, patient],
                )
        return True

    def _passes_over(self, job: Job, image: str, digest: str) -> bool:
        if job.refused:
            return False  # It gets another chance, since the cause may have been mended.
        known = [row[0] for row in self._db.run("SELECT digest FROM images WHERE key = ?", [image])]
        if job.kind == "xray":
            return digest in known
        if job.state == "deleted":
            # A late slice would be scored without the rest. An altered one starts the study anew.
            return digest in known or not known
        return digest in known and (self.place(job) / f"{image}.dcm").exists()

    def _latest(self, condition: str, *values: object) -> Job | None:
        query = f"SELECT * FROM jobs WHERE {condition} ORDER BY id DESC LIMIT 1"
        return next((Job(**row) for row in self._db.run(query, values)), None)

    def earlier(self, job: Job) -> Job | None:
        """The job whose results this one's would follow: itself, or the last with its UIDs."""
        return self._latest("uids = ? AND id <= ? AND outcome != ''", job.uids, job.id)

    def has_other_patient(self, job: Job) -> bool:
        return bool(self._latest("uids = ? AND patient != ?", job.uids, job.patient))

    def take(self) -> Job | None:
        """The try is counted first, so a file that kills the process cannot do so for ever."""
        query = "SELECT * FROM jobs WHERE state = 'waiting' AND due <= ? ORDER BY due LIMIT 1"
        for row in self._db.run(query, [time.time()]):
            self._db.run("UPDATE jobs SET tries = tries + 1 WHERE id = ?", [row["id"]])
            return Job(**row)
        return None

    def postpone(self, job: Job, counts: bool = True) -> None:
        """A try does not count if the fault was the machine's."""
        due = time.time() + pause(job.tries + 1)
        query = "UPDATE jobs SET due = ?, tries = ? WHERE id = ? AND images = ?"
        self._db.run(query, [due, job.tries + counts, job.id, job.images])

    def wait_for_more(self, job: Job) -> None:
        """A scanner can send each series minutes after the last."""
        query = "UPDATE jobs SET due = ? WHERE id = ? AND images = ?"
        self._db.run(query, [job.due + (PATIENCE - 1) * self._quiet, job.id, job.images])

    def finish(self, job: Job, outcome: str, results: Sequence[bytes], refused: bool) -> bool:
        """Whether it is done. If an image came meanwhile, the job is scored again with it."""
        query = """UPDATE jobs SET state = 'answered', due = ?, outcome = ?, refused = ?
            WHERE id = ? AND images = ? RETURNING id"""
        with self._db.transaction():
            is_done = bool(self._db.run(query, [time.time(), outcome, refused, job.id, job.images]))
            for data in results if is_done else []:
                self._db.run("INSERT INTO results VALUES (NULL, ?, 0, 0, ?)", [job.id, data])
        return is_done

    def unsent(self, count: int) -> list[Result]:
        query = "SELECT id, job, tries, data FROM results WHERE due <= ? ORDER BY id LIMIT ?"
        return [Result(*row) for row in self._db.run(query, [time.time(), count])]

    def sent(self, result: Result) -> None:
        with self._db.transaction():
            self._db.run("DELETE FROM results WHERE id = ?", [result.id])
            query = "UPDATE jobs SET due = ? WHERE id = ? AND state = 'answered'"
            self._db.run(query, [time.time(), result.job])

    def send_later(self, result: Result) -> None:
        query = "UPDATE results SET tries = tries + 1, due = ? WHERE id = ?"
        self._db.run(query, [time.time() + pause(result.tries + 1), result.id])

    def give_up(self, result: Result) -> None:
        """Its job can then expire, and is answered anew if its images come again."""
        self._db.run("UPDATE jobs SET refused = 1, outcome = '' WHERE id = ?", [result.job])
        self.sent(result)

    def expire(self, seconds: float) -> Iterator[Job]:
        """Each job whose results went out so long ago. Its files go when the caller is done."""
        query = """SELECT * FROM jobs WHERE state = 'answered' AND due <= ?
            AND id NOT IN (SELECT job FROM results)"""
        with self._files:
            for job in [Job(**row) for row in self._db.run(query, [time.time() - seconds])]:
                yield job
                self._db.run("UPDATE jobs SET state = 'deleted' WHERE id = ?", [job.id])
                _delete(self.place(job))


def pause(tries: int) -> float:
    return float(min(2 ** min(tries, 10), LONGEST_PAUSE))


def _key(*parts: str) -> str:
    """UIDs can hold a date or a patient's number, and are no safe file names."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def _delete(place: Path) -> None:
    """Windows deletes no file that a program has open."""
    shutil.rmtree(place, ignore_errors=True)
    if place.exists():
        LOG.warning("%s could not be deleted. The node tries again when it next starts.", place)


def _write_durably(path: Path, data: bytes) -> None:
    path.parent.mkdir(0o700, exist_ok=True)
    (draft := path.with_name(".arriving")).touch(0o600)
    with draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    if sys.platform == "win32":
        return  # A folder cannot be opened there. NTFS keeps a journal of names.
    for folder in path.parents[:2]:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
