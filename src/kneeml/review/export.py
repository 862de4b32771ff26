"""A reader's labels as a table that `adapt`, `evaluate` and `data add` read."""

from contextlib import suppress
from typing import Any

import pandas as pd

from kneeml.data.manifest import to_csv
from kneeml.data.visits import visit_of
from kneeml.errors import KneemlError, Refusal
from kneeml.review.graders import Grader
from kneeml.review.readings import Reading, readings_of
from kneeml.review.records import Item
from kneeml.review.store import Store
from kneeml.runtime.answer import EDGES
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
    return to_csv(table), f"{_on_people(table)} {_on_blinding(table)}{others}"


def _row(reading: Reading, label: str) -> dict[str, Any]:
    item, decision = reading.item, reading.decision
    row: dict[str, Any] = {"exam": f"exam-{decision.content[:8]}", label: decision.label}
    row |= item.files | {"side": decision.side}
    if item.task == "xray":
        row = {"path": item.files["image"], "label": decision.label, "side": decision.side}
        row |= dict(zip(EDGES, decision.box or [""] * 4, strict=True))
    return row | {
        "person": item.person or _person_in_header(item),
        "reader": decision.reader,
        "time": decision.time,
        "blind": "yes" if decision.blind else "no",
        "model_id": decision.model_id,
        "model_said": decision.model_said,
        "revised": "" if reading.revised is None else reading.revised,
    }


def _person_in_header(item: Item) -> str:
    with suppress(Refusal):  # Every command refuses such a file, and says why.
        if person := visit_of(item.read()).person:
            return person.id
    return ""


def _on_people(table: pd.DataFrame) -> str:
    named = table["person"][table["person"] != ""]
    exported, people = f"Exported {len(table)} knees", named.nunique()
    whose = f"of {people} {'person' if people == 1 else 'people'}"
    if len(named) == len(table):
        return f"{exported} {whose}."
    remedy = "Fill in the column `person`, so that one patient's knees stay together."
    if named.empty:
        return f"{exported}, whose files name no person. {remedy}"
    return (
        f"{exported}: {len(named)} {whose}, and {len(table) - len(named)} of nobody named. {remedy}"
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
