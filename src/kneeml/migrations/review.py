"""Earlier formats of review.db."""

import json
from sqlite3 import Connection


def from_version_1(database: Connection) -> None:
    """Release 2's. Every case and every decision stays."""
    _add_boxes_to_shown(database)
    database.execute("DROP TABLE salt")
    _join_questions(database)
    database.execute("CREATE TABLE study (id INTEGER PRIMARY KEY, study)")
    database.execute(
        "CREATE TABLE slots (reader, place, item, kind, closed, PRIMARY KEY (reader, place))"
    )
    database.execute("UPDATE answers SET state = 'scored' WHERE state != 'refused'")
    for row, text in database.execute("SELECT rowid, scored FROM answers").fetchall():
        scored = json.loads(text)
        del scored["person"]  # A salted code. The export reads the header instead.
        scored["stamp"] = ""  # So the case is scored again, by today's rules.
        for answer in scored["answers"]:
            if answer["confident"]:
                answer["confident"] = False  # No measured accuracy stood behind it.
        database.execute("UPDATE answers SET scored = ? WHERE rowid = ?", [json.dumps(scored), row])


def _add_boxes_to_shown(database: Connection) -> None:
    """An answer was shown for the model's box, or for one that the reader had moved."""
    shown = database.execute("SELECT content, knee, reader FROM shown").fetchall()
    boxes: dict[tuple[str, str], set[str]] = {}
    for content, scored in database.execute("SELECT content, scored FROM answers"):
        for answer in json.loads(scored)["answers"]:
            boxes.setdefault((content, answer["side"] or ""), set()).add(json.dumps(answer["box"]))
    for content, knee, box in database.execute("SELECT content, knee, box FROM decisions"):
        boxes.setdefault((content, knee), set()).add(box)
    database.execute("DROP TABLE shown")
    database.execute(
        "CREATE TABLE shown (content, knee, reader, box, PRIMARY KEY (content, reader, knee, box))"
    )
    for content, knee, reader in shown:
        for box in boxes.get((content, knee), set()) - {"[]"} or {"[]"}:
            database.execute("INSERT INTO shown VALUES (?, ?, ?, ?)", [content, knee, reader, box])


def _join_questions(database: Connection) -> None:
    """A decision answered one model's question. Now it holds all of a knee's labels so far."""
    rows = database.execute("SELECT * FROM decisions ORDER BY rowid").fetchall()
    database.execute("DROP TABLE decisions")
    database.execute(
        """CREATE TABLE decisions (
            content, task, knee, reader, kind, time, model_id, calls, labels, side, box, dropped,
            blind, joint_space)"""
    )
    database.execute("CREATE INDEX by_reader ON decisions (reader, kind, content)")
    held: dict[tuple[str, str, str], dict[str, int]] = {}
    seen: set[tuple[str, str, str, str]] = set()
    for content, question, knee, reader, time, model_id, call, label, *place, blind in rows:
        labels = held.setdefault((content, knee, reader), {})
        labels.pop(question, None)
        labels |= {} if label is None else {question: label}
        (seen.discard if blind else seen.add)((content, knee, reader, question))
        is_blind = blind and not any((content, knee, reader, name) in seen for name in labels)
        task, calls = "xray" if question == "grade" else "mri", {question: call} if call else {}
        cells = [content, task, knee, reader, "first", time, model_id, json.dumps(calls)]
        cells += [json.dumps(labels), *place, is_blind, "null"]
        database.execute(f"INSERT INTO decisions VALUES ({', '.join('?' * len(cells))})", cells)
