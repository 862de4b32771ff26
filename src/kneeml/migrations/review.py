"""Earlier formats of review.db."""

import json
from sqlite3 import Connection


def from_version_1(database: Connection) -> None:
    """Release 2's. Its cases and its readers' decisions stay as they are."""
    _add_boxes_to_shown(database)
    database.execute("DROP TABLE salt")
    database.execute("ALTER TABLE decisions ADD joint_space")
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
