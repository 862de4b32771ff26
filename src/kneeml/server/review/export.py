"""A reader's labels as a table that `adapt`, `evaluate` and `data add` read."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from kneeml.core.identity import Visit
from kneeml.data.manifest import to_csv
from kneeml.data.people import name_people, real_ids
from kneeml.data.visits import visit_of
from kneeml.errors import KneemlError, Refusal
from kneeml.runtime.answer import EDGES
from kneeml.server.review.graders import Grader
from kneeml.server.review.readings import Reading, readings_of
from kneeml.server.review.records import Item
from kneeml.server.review.store import Store
from kneeml.workspace import Workspace


def export_labels(
    workspace: Workspace, store: Store, grader: Grader, reader: str
) -> tuple[str, str]:
    """The table as CSV, and a note that accounts for every decision."""
    readings, left_out = readings_of(workspace, store, grader.question, reader)
    others = "".join(f" Left out {count} {why}." for why, count in left_out.items())
    if not readings:
        known = f" The readers here are {', '.join(store.readers())}." if store.readers() else ""
        raise KneemlError(f"{reader} has no {grader.label} labels to export.{others}{known}")
    table = pd.DataFrame([_row(reading, grader.label) for reading in readings], dtype=object)
    table["person"], notes = _people(readings)
    return to_csv(table), " ".join([_on_people(table), *notes, _on_blinding(table)]) + others


def _row(reading: Reading, label: str) -> dict[str, Any]:
    item, decision = reading.item, reading.decision
    row: dict[str, Any] = {"exam": f"exam-{decision.content[:8]}", label: decision.label}
    row |= item.files | {"side": decision.side}
    if item.task == "xray":
        row = {"path": item.files["image"], "label": decision.label, "side": decision.side}
        row |= dict(zip(EDGES, decision.box or [""] * 4, strict=True))
    return row | {
        "person": item.person,
        "reader": decision.reader,
        "time": decision.time,
        "blind": "yes" if decision.blind else "no",
        "model_id": decision.model_id,
        "model_said": decision.model_said,
        "revised": "" if reading.revised is None else reading.revised,
    }


def _people(readings: list[Reading]) -> tuple["pd.Series[str]", list[str]]:
    """By the rules of every other reader, with their notes. Blank where nothing names one."""
    cases = [
        {"case": f"row {row}:", "person": one.item.person, "digest": one.decision.content}
        for row, one in enumerate(readings, 2)
    ]
    visits = [asdict(_visit(reading.item)) for reading in readings]
    people, notes = name_people(pd.DataFrame(cases), pd.DataFrame(visits))
    return real_ids(people["person"]), notes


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
