"""A reader's labels as a table that `adapt`, `evaluate` and `data add` read."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from kneeml.core.identity import Visit
from kneeml.data.manifest import to_csv
from kneeml.data.people import name_people, real_ids
from kneeml.errors import KneemlError, Refusal
from kneeml.runtime.answer import EDGES
from kneeml.runtime.visits import visit_of
from kneeml.server.review.graders import Grader
from kneeml.server.review.readings import PageReading, readings_of
from kneeml.server.review.records import Item
from kneeml.server.review.session import Session


def export_labels(session: Session, grader: Grader, reader: str) -> tuple[str, str]:
    """The table as CSV, and a note that accounts for every decision."""
    readings, left_out = readings_of(session, grader, reader)
    others = "".join(f" Left out {count} {why}." for why, count in left_out.items())
    if not readings:
        known = f" The readers here are {', '.join(session.store.readers()) or 'none'}."
        raise KneemlError(f"{reader} has no {grader.target.name} labels to export.{others}{known}")
    table = pd.DataFrame([_row(reading, grader.target.name) for reading in readings], dtype=object)
    # People are named by the rules of every other table, with their notes.
    rows, digests = [f"row {n + 2}:" for n in table.index], [one.image for one in readings]
    visits = pd.DataFrame(asdict(_visit(reading.item)) for reading in readings)
    people, notes = name_people(table.assign(case=rows, digest=digests), visits)
    table["person"] = real_ids(people["person"])
    return to_csv(table), " ".join([_on_people(table), *notes, _on_blinding(table)]) + others


def _row(reading: PageReading, column: str) -> dict[str, Any]:
    item, last, side = reading.item, reading.last, reading.side
    row = {"exam": f"exam-{reading.image[:8]}", column: reading.grade, **item.files, "side": side}
    if item.task == "xray":
        row = {"path": item.files["image"], "label": reading.grade, "side": side}
        row |= dict(zip(EDGES, last.box or [""] * 4, strict=True))
    widths = last.joint_space.cells() if last.joint_space else {}
    return row | {
        "person": item.person,
        "reader": reading.reader,
        "time": reading.time,
        "blind": "yes" if reading.blind else "no",
        "model_id": last.model_id,
        "model_said": last.model_said,
        "revised": last.label if reading.blind and not last.blind else "",
        **{
            f"reader_{name}": _rounded(name, cell)
            for name, cell in widths.items()
            if name != "jsw_reason"
        },
    }


def _rounded(column: str, cell: float | str | None) -> float | str | None:
    return round(cell, 2 if column.endswith("mm") else 4) if isinstance(cell, float) else cell


def _visit(item: Item) -> Visit:
    try:
        return visit_of(item.read())
    except Refusal:  # Every command refuses such a file, and says why.
        return Visit()


def _on_people(table: pd.DataFrame) -> str:
    named = table["person"][table["person"] != ""]
    people = "1 person" if named.nunique() == 1 else f"{named.nunique()} people"
    if len(named) == len(table):
        return f"Exported {len(table)} knees of {people}."
    return f"Exported {len(table)} knees" + (
        f", {len(named)} of them of {people}." if len(named) else "."
    )


def _on_blinding(table: pd.DataFrame) -> str:
    blind, revised = (table["blind"] == "yes").sum(), (table["revised"] != "").sum()
    note = f"Blind labels: {blind} of {len(table)}."
    if blind < len(table):
        note += (
            " The others were given after a model's answer was shown, so they can be learnt from, "
            "but never count as the reference."
        )
    if revised:
        note += f" The column `revised` holds what you gave later for {revised} of the blind ones."
    return note
