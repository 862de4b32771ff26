"""The labels that count, for the export and for the figures on the page alike."""

from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from kneeml.errors import KneemlError
from kneeml.runtime.settings import TaskName
from kneeml.server.review.corrections import Corrections
from kneeml.server.review.records import Decision, Item
from kneeml.server.review.session import Session
from kneeml.server.review.store import Store, latest

MISSING = "whose file has changed or is not where it was opened"


@dataclass(frozen=True)
class Held:
    """What one reader holds of one knee."""

    first: Decision
    """Its labels count. It is the reader's blind one, or else their latest."""
    last: Decision
    """It has the side, the box, the model's calls, and any revised label."""


@dataclass(frozen=True)
class Row:
    """A reading as it is exported."""

    item: Item
    first: Decision
    last: Decision


Readings = tuple[list[Row], Counter[str]]
"""With a count of those that are left out, by reason."""


def held_in(history: list[Decision], main_question: str) -> dict[tuple[str, str], Held]:
    """By content and knee. What counts is what the reader held when they first saw an answer."""
    blind, held = latest(decision for decision in history if decision.blind), {}
    for knee, last in latest(history).items():
        first = blind.get(knee, last)
        lacks_main = main_question in last.labels and main_question not in first.labels
        held[knee] = Held(last if lacks_main or not first.labels else first, last)
    return held


def readings_of(session: Session, task: TaskName, reader: str) -> Readings:
    """Of a reader who reads alone."""
    history = [decision for decision in session.store.history(reader) if decision.task == task]
    rows, left_out, main = [], Counter[str](), session.graders[task].main_question
    # An exam's findings may each have been read beside a model of their own.
    called = latest(decision for decision in history if task == "mri" and main in decision.calls)
    for knee, held in held_in(history, main).items():
        last, (_, item) = held.last, holder(session.store, held.last)
        if knee in called:
            last = replace(last, model_id=called[knee].model_id, calls=called[knee].calls)
        # Another reader, or a hand, may have corrected a data set's case since.
        with suppress(KneemlError, FileNotFoundError):  # The data set is gone, but not its files.
            if item and item.dataset:
                side, box, dropped = Corrections(session.workspace, item).read()
                last = replace(
                    last.on_side(side or last.side), box=box or last.box, dropped=dropped
                )
        if (reason := why_not(last)) or not item:
            left_out[reason or MISSING] += 1
        else:
            # The table must not tell a reader an answer that the page still hides.
            calls = last.calls if session.store.was_shown(last) else {}
            rows.append(Row(item, held.first, replace(last, calls=calls)))
    return on_distinct_sides(rows, left_out)


def why_not(decision: Decision) -> str:
    """The reason for which it is no reading, or blank. A table of films needs each one's grade."""
    if decision.dropped:
        return "dropped"
    if not decision.labels or (decision.task == "xray" and "grade" not in decision.labels):
        return "with no label"
    return "with no box, whose side alone names the other knee" * decision.needs_box


def on_distinct_sides(rows: Iterable[Row], left_out: Counter[str]) -> Readings:
    """A table knows a knee by its image and its side."""
    rows = list(rows)
    knees = Counter(side for side, _ in {(_side_of(row), row.last.knee) for row in rows})
    kept = [row for row in rows if knees[_side_of(row)] == 1]
    left_out["with the same side as the other knee of their image"] = len(rows) - len(kept)
    return kept, +left_out


def _side_of(row: Row) -> tuple[str, str]:
    return row.last.content, row.last.side_in_files


def holder(
    store: Store, decision: Decision, among: Collection[int] | None = None
) -> tuple[int, Item | None]:
    """The latest item with this content, and the person whom any of them names."""
    holders = []
    for number, item, stamp in store.holders(decision.content):
        now = item.stamp() if holds(item, decision) and (among is None or number in among) else ""
        if now and (now == stamp or item.content() == decision.content):
            holders.append((number, item))
    if not holders:
        return 0, None
    people = (item.person for _, item in holders if item.person)
    return holders[0][0], replace(holders[0][1], person=next(people, ""))


def holds(item: Item, decision: Decision) -> bool:
    """Of an item with its content. A data set has an item for each of a film's knees."""
    return item.options.get("side", decision.knee) == decision.knee
