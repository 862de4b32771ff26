"""Readings as a table that `adapt`, `evaluate` and `data add` read, and their agreement."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from kneeml.core.counts import count_of
from kneeml.core.identity import Visit
from kneeml.core.target import FURTHER_TARGETS
from kneeml.data.manifest import NAMELESS
from kneeml.data.people import name_people, real_ids
from kneeml.data.tasks import task_named
from kneeml.errors import KneemlError, Refusal
from kneeml.evaluation.agreement import CALLS, READINGS, Agreement, measure_agreement
from kneeml.reporting.agreement import agreement_page
from kneeml.runtime.answer import EDGES
from kneeml.runtime.visits import visit_of
from kneeml.server.review.graders import Grader
from kneeml.server.review.readings import Readings, Row
from kneeml.server.review.records import Item


def label_table(readings: Readings, grader: Grader) -> tuple[pd.DataFrame, str]:
    """A row for each reading, and a note that accounts for every decision."""
    if not (rows := readings[0]):
        raise KneemlError(" ".join(["There are no labels to export.", *_on_left_out(readings)]))
    # Labels that were given beside another model stay, unless only that model knew their meaning.
    targets = {question.name: question.target for question in grader.questions}
    given = {name for row in rows for name in (*row.first.labels, *row.last.labels)}
    targets |= {name: name for name in FURTHER_TARGETS if name in given}
    targets = {name: targets[name] for name in targets if name in {*given, grader.main_question}}
    table = pd.DataFrame([_cells(row, targets) for row in rows], dtype=object)
    # People are named by the rules of every other table, with their notes.
    cases, digests = [f"row {n + 2}:" for n in table.index], [row.last.content for row in rows]
    items = {row.last.content: row.item for row in rows}
    visits = {content: asdict(_visit(item)) for content, item in items.items()}
    named = table.assign(case=cases, digest=digests)
    headers = pd.DataFrame(visits[digest] for digest in digests)
    knees = pd.Series([_knee(row) for row in rows])
    once = ~knees.duplicated()  # The notes count knees, however often each was read.
    people, notes = name_people(named[once], headers[once])
    person_of = dict(zip(knees[once], real_ids(people["person"]), strict=True))
    table["person"] = [person_of[knee] for knee in knees]
    return table, " ".join([_on_people(table, rows), *notes, *describe(readings)])


def _cells(row: Row, targets: dict[str, str]) -> dict[str, Any]:
    """`targets` are by question, with the main one first."""
    item, first, last = row.item, row.first, row.last
    labels = {_column(target): first.labels.get(name) for name, target in targets.items()}
    cells: dict[str, Any]
    cells = {"exam": f"exam-{last.content[:8]}", **labels, **item.files, "side": last.side_in_files}
    if item.task == "xray":
        cells = {"path": item.files["image"], **labels, "side": last.side}
        cells |= dict(zip(EDGES, last.box or [""] * 4, strict=True))
    cells |= {"person": item.person, "reader": first.reader, "kind": first.kind, "time": first.time}
    cells |= {"blind": "yes" if first.blind else "no", "model_id": last.model_id}
    for place, (name, target) in enumerate(targets.items()):
        suffix = f"_{target}" if place else ""
        cells[f"model_said{suffix}"] = last.calls.get(name, "")
        cells[f"revised{suffix}"] = last.labels.get(name, "") if _is_revised(row) else ""
    if last.side != last.side_in_files:
        cells["side_by_reader"] = last.side
    widths = last.joint_space.cells() if last.joint_space else {}
    return cells | {
        f"reader_{name}": _rounded(name, cell)
        for name, cell in widths.items()
        if name != "jsw_reason"
    }


def _column(target: str) -> str:
    return "label" if target == "grade" else target


def _is_revised(row: Row) -> bool:
    return bool(row.first.blind and not row.last.blind)


def _rounded(column: str, cell: float | str | None) -> float | str | None:
    return round(cell, 2 if column.endswith("mm") else 4) if isinstance(cell, float) else cell


def _visit(item: Item) -> Visit:
    try:
        return visit_of(item.read())
    except Refusal:  # Every command refuses such a file, and says why.
        return Visit()


def agreements_in(table: pd.DataFrame, grader: Grader) -> list[Agreement]:
    """From the exported rows and nothing else. Only this model's calls count."""
    source = table["path" if grader.task == "xray" else "exam"]
    knee = (source + " " + table["side"]).factorize()[0]
    # As in `evaluate`, the two knees on a film that names nobody are still one person's.
    person = table["person"].mask(table["person"] == "", NAMELESS + source)
    table = table.assign(knee=knee, person=person, blind=table["blind"] == "yes")
    readings, calls = [], []
    for place, question in enumerate(grader.questions):
        if (column := _column(question.target)) in table:
            call = table[f"model_said_{question.target}" if place else "model_said"]
            rows = table.assign(target=question.target, grade=table[column], call=call)
            readings.append(rows[READINGS])
            calls.append(rows[(call != "") & (rows["model_id"] == grader.model_id)][CALLS])
    by_knee = pd.concat(calls).drop_duplicates()
    unit = task_named(grader.task).conventions.UNIT
    return measure_agreement(pd.concat(readings), by_knee, grader.targets, unit)


def page_of(agreements: list[Agreement], grader: Grader) -> str:
    if not grader.predictor:
        return agreement_page(agreements, "not named")
    model = f"{grader.name}, with the id {grader.model_id}"
    return agreement_page(agreements, model, grader.predictor.settings.phantom)


def describe(readings: Readings) -> list[str]:
    """What the page and the export alike say of them."""
    rows = readings[0]
    blind, revised = sum(bool(row.first.blind) for row in rows), sum(map(_is_revised, rows))
    boxless = {_knee(row) for row in rows if row.last.task == "xray" and not row.last.box}
    resided = {_knee(row) for row in rows if row.last.side != row.last.side_in_files}
    notes = [f"Blind labels: {blind} of {len(rows)}."]
    if blind < len(rows):
        notes.append(
            "The others were given after a model's answer was shown, so they can be learnt from, "
            "but never count as the reference."
        )
    if revised:
        notes.append(f"The column `revised` holds what was given later for {revised} of the blind.")
    if boxless:
        notes.append(
            f"The model refused {count_of(len(boxless), 'knees')} that no reader boxed. Those do "
            "not count towards what `adapt` needs, and `evaluate` lists them as refused."
        )
    if resided:
        notes.append(
            f"In {count_of(len(resided), 'exams')} the side was changed from that of the headers. "
            "`side` keeps the headers', which picks the series, and `side_by_reader` has the other."
        )
    return notes + _on_left_out(readings)


def _on_left_out(readings: Readings) -> list[str]:
    return [f"Left out {number} {why}." for why, number in readings[1].items()]


def _on_people(table: pd.DataFrame, rows: list[Row]) -> str:
    people = dict(zip(map(_knee, rows), table["person"], strict=True))
    named = [person for person in people.values() if person]
    what = count_of(len(people), task_named(rows[0].item.task).conventions.UNIT)
    if len(rows) > len(people):
        what = f"{len(rows)} readings of {what}"
    whose = count_of(len({*named}), "people")
    if len(named) == len(people):
        return f"Exported {what} of {whose}."
    return f"Exported {what}" + (f", {len(named)} of them of {whose}." if named else ".")


def _knee(row: Row) -> tuple[str, str]:
    return row.last.content, row.last.knee
