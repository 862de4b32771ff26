"""The folder of a review, and its database."""

import json
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from kneeml.core.joint_space import JointSpace
from kneeml.core.reading import Kind
from kneeml.errors import KneemlError
from kneeml.migrations.review import from_version_1
from kneeml.server.database import Database
from kneeml.server.private import close_tree
from kneeml.server.review.records import ADDED, Decision, Edges, Item, Scored, Slot, Study, overlap

FORMAT = 2
DATABASE = "review.db"
IDLE_SECONDS = 7 * 86_400
_AS_JSON = ("calls", "labels", "box", "joint_space")
_SCHEMA = """
CREATE TABLE items (id INTEGER PRIMARY KEY AUTOINCREMENT, key UNIQUE, origin, item);
CREATE TABLE answers (
    item, model_id, content, knees, state, sureness, called, scored, PRIMARY KEY (item, model_id));
CREATE INDEX by_content ON answers (content);
CREATE TABLE decisions (
    content, task, knee, reader, kind, time, model_id, calls, labels, side, box, dropped, blind,
    joint_space);
CREATE INDEX by_reader ON decisions (reader, kind, content);
CREATE TABLE study (id INTEGER PRIMARY KEY, study);
CREATE TABLE slots (reader, place, item, kind, closed, PRIMARY KEY (reader, place));
CREATE TABLE shown (content, knee, reader, box, PRIMARY KEY (content, reader, knee, box));
CREATE TABLE arrivals (key, model_id, time, traits, UNIQUE (key, model_id))
"""


class Glance(NamedTuple):
    """What the worklist needs of an item's answers."""

    content: str = ""
    knees: str = ""
    """Each one's side, with commas between."""
    state: str = "waiting"
    sureness: float = 0
    called: str = ""


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.uploads = self.folder / "uploads"
        if folder.is_file() or (any(folder.glob("[!.]*")) and not (folder / DATABASE).exists()):
            raise KneemlError(f"{folder} holds other files than a review's. Give a new --folder.")
        self._db = Database(folder / DATABASE, FORMAT, _SCHEMA, {1: from_version_1})
        self.uploads.mkdir(0o700, exist_ok=True)
        if self.uploads.stat().st_mode & 0o077:
            close_tree(self.uploads)

    def add(self, items: Iterable[Item]) -> dict[int, Item]:
        """By id. One that was here before keeps its id and its answers."""
        query = """INSERT INTO items (key, origin, item) VALUES (?, ?, ?)
            ON CONFLICT (key) DO UPDATE SET item = excluded.item RETURNING id"""
        with self._db.transaction():
            return {self._db.run(query, self._cells(item))[0][0]: item for item in items}

    def change(self, number: int, item: Item) -> None:
        query = "UPDATE items SET key = ?, origin = ?, item = ? WHERE id = ?"
        self._db.run(query, [*self._cells(item), number])

    def remove(self, item: Item) -> None:
        key, *_ = self._cells(item)
        with self._db.transaction():
            for row in self._db.run("DELETE FROM items WHERE key = ? RETURNING id", [key]):
                self._db.run("DELETE FROM answers WHERE item = ?", row)

    def stored_items(self) -> dict[int, Item]:
        """Those whose files lie in this folder."""
        rows = self._db.run("SELECT id, item FROM items WHERE origin != 'opened'")
        return {number: self._item(item) for number, item in rows}

    def _cells(self, item: Item) -> list[str]:
        """Files of its own are named from the folder, which can then be moved."""
        if item.origin != "opened":
            inner = {k: Path(path).relative_to(self.folder) for k, path in item.files.items()}
            item = replace(item, files={k: path.as_posix() for k, path in inner.items()})
        return [item.key(), item.origin, json.dumps(asdict(item))]

    def _item(self, text: str) -> Item:
        item = Item(**json.loads(text))
        return replace(item, files={k: str(self.folder / path) for k, path in item.files.items()})

    def scored(self, number: int, model_id: str) -> Scored | None:
        query = "SELECT scored FROM answers WHERE item = ? AND model_id = ?"
        rows = self._db.run(query, [number, model_id])
        return Scored.from_json(rows[0][0]) if rows else None

    def save_scored(self, number: int, scored: Scored) -> None:
        cells = [number, scored.answers[0].model_id, *_glance(scored), scored.to_json()]
        self._db.run("REPLACE INTO answers VALUES (?, ?, ?, ?, ?, ?, ?, ?)", cells)

    def glances(self, model_id: str | None = None) -> dict[int, Glance]:
        """By default, at the answers of whichever model scored each item last."""
        query = """SELECT item, content, knees, state, sureness, called FROM answers
            WHERE model_id = coalesce(?, model_id) ORDER BY rowid"""
        return {number: Glance(*rest) for number, *rest in self._db.run(query, [model_id])}

    def holders(self, content: str) -> list[tuple[int, Item, str]]:
        """The items that had this content when they were scored, each with its stamp of then."""
        query = """SELECT id, items.item, scored FROM items JOIN answers ON answers.item = id
            WHERE content = ? ORDER BY id DESC"""
        rows = self._db.run(query, [content])
        return [(n, self._item(item), json.loads(scored)["stamp"]) for n, item, scored in rows]

    def decide(self, *decisions: Decision) -> None:
        """All are saved, or none."""
        with self._db.transaction():
            for cells in map(asdict, decisions):
                cells |= {name: json.dumps(cells[name]) for name in _AS_JSON}
                self._db.run(f"INSERT INTO decisions VALUES (:{', :'.join(cells)})", cells)

    def history(self, reader: str, kind: Kind = "first", content: str = "") -> list[Decision]:
        """The earliest first."""
        query = "SELECT * FROM decisions WHERE reader = :reader AND kind = :kind"
        query += " AND content = :content" * bool(content) + " ORDER BY rowid"
        rows = self._db.run(query, {"reader": reader, "kind": kind, "content": content})
        return [_decision(dict(row)) for row in rows]

    def was_labelled(self, content: str) -> bool:
        query = "SELECT 1 FROM decisions WHERE content = ? AND labels != '{}' LIMIT 1"
        return bool(self._db.run(query, [content]))

    def study(self) -> Study | None:
        rows = self._db.run("SELECT study FROM study")
        return Study(**json.loads(rows[0][0])) if rows else None

    def study_items(self) -> dict[int, Item]:
        rows = self._db.run("SELECT id, item FROM items WHERE id IN (SELECT item FROM slots)")
        return {number: self._item(item) for number, item in rows}

    def slots(self, reader: str | None = None) -> list[Slot]:
        query = "SELECT * FROM slots WHERE reader = coalesce(?, reader) ORDER BY reader, place"
        return [Slot(*row) for row in self._db.run(query, [reader])]

    def slot(self, reader: str, place: int) -> Slot | None:
        rows = self._db.run("SELECT * FROM slots WHERE reader = ? AND place = ?", [reader, place])
        return Slot(*rows[0]) if rows else None

    def save_study(self, study: Study, slots: Iterable[Slot], moved: Mapping[int, int]) -> None:
        """`moved` has the new id of each item whose files are now elsewhere."""
        with self._db.transaction():
            self._db.run("REPLACE INTO study VALUES (1, ?)", [json.dumps(asdict(study))])
            self._db.run("DELETE FROM slots")
            for slot in slots:
                self._db.run("INSERT INTO slots VALUES (?, ?, ?, ?, ?)", slot)
            for old, new in moved.items():
                self._db.run("UPDATE OR IGNORE answers SET item = ? WHERE item = ?", [new, old])

    def close_slots(self) -> None:
        self._db.run("UPDATE slots SET closed = 1")

    def is_reading_open(self) -> bool:
        return bool(self._db.run("SELECT 1 FROM slots WHERE NOT closed LIMIT 1"))

    def readers(self) -> list[str]:
        query = "SELECT reader FROM decisions UNION SELECT reader FROM shown ORDER BY 1"
        return [row[0] for row in self._db.run(query)]

    def reader_named(self, name: str) -> str:
        """Zoe has seen what zoe has."""
        alike = [reader for reader in self.readers() if reader.casefold() == name.casefold()]
        return name if name in alike or not alike else alike[0]

    def was_shown(self, decision: Decision) -> bool:
        """Whether its reader has been sent any model's answer for its knee."""
        query = "SELECT knee, box FROM shown WHERE content = ? AND reader = ?"
        rows = self._db.run(query, [decision.content, decision.reader])
        return any(_is_same_knee(decision, knee, json.loads(box)) for knee, box in rows)

    def note_shown(self, *decisions: Decision) -> None:
        with self._db.transaction():
            for decision in decisions:
                cells = [decision.content, decision.knee, decision.reader, json.dumps(decision.box)]
                self._db.run("INSERT OR IGNORE INTO shown VALUES (?, ?, ?, ?)", cells)

    def note_arrival(self, key: str, model_id: str, traits: dict[str, float]) -> None:
        """These outlast the spooled images, so that a small clinic's drift is judged too."""
        cells = [key, model_id, time.time(), json.dumps(traits)]
        self._db.run("REPLACE INTO arrivals VALUES (?, ?, ?, ?)", cells)

    def arrivals(self, model_id: str, count: int) -> list[dict[str, Any]]:
        """The traits of the latest knees that the DICOM node scored, unless it has fallen idle."""
        query = "SELECT time, traits FROM arrivals WHERE model_id = ? ORDER BY rowid DESC LIMIT ?"
        rows = self._db.run(query, [model_id, count])
        is_idle = not rows or rows[0]["time"] < time.time() - IDLE_SECONDS
        return [] if is_idle else [json.loads(row["traits"]) for row in rows]


def latest(history: Iterable[Decision]) -> dict[tuple[str, str], Decision]:
    """By content and knee. A knee that was added, and has lost its box again, is gone."""
    last = {(decision.content, decision.knee): decision for decision in history}
    return {knee: one for knee, one in last.items() if one.knee != ADDED or one.box or one.labels}


def _decision(cells: dict[str, Any]) -> Decision:
    cells |= {name: json.loads(cells[name]) for name in _AS_JSON}
    space = cells["joint_space"] and JointSpace.from_json(cells["joint_space"])
    return replace(Decision(**cells), box=tuple(cells["box"]), joint_space=space)


def _is_same_knee(decision: Decision, side: str, box: Edges) -> bool:
    """Another model or a table can give a knee another side, and a box can be moved onto it."""
    if decision.knee == side:
        return True
    if not (decision.box and box):
        return "" in (decision.knee, side)
    return overlap(decision.box, box)


def _glance(scored: Scored) -> Glance:
    answers = scored.answers
    sureness = min(a.probabilities[a.prediction] if a.prediction else 0 for a in answers)
    is_plain = all(a.confident and a.codes <= {"phantom"} for a in answers)
    state = "refused" if not sureness else "confident" if is_plain else "scored"
    knees = ",".join(answer.side or "" for answer in answers)
    return Glance(scored.content, knees, state, sureness, answers[0].prediction or "")
