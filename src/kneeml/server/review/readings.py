"""The labels that count, for the export and for the figures on the page alike."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from kneeml.core.reading import Reading
from kneeml.errors import KneemlError
from kneeml.evaluation.metrics import quadratic_kappa
from kneeml.evaluation.predictions import Predictions
from kneeml.server.review.corrections import Corrections
from kneeml.server.review.graders import Grader
from kneeml.server.review.records import Decision, Item
from kneeml.server.review.session import Session
from kneeml.server.review.store import Store, latest

MIN_FOR_KAPPA = 10


@dataclass(frozen=True, kw_only=True)
class PageReading(Reading):
    """Its grade is the reader's blind one, or else their latest."""

    time: str
    item: Item
    last: Decision
    """It has the box, the model that stood beside the reader, and any revised grade."""


def blind_decisions(history: list[Decision]) -> dict[tuple[str, str], Decision]:
    """By content and knee, the label that the reader held when they first saw an answer."""
    last_blind = latest(decision for decision in history if decision.blind)
    return {knee: decision for knee, decision in last_blind.items() if decision.label is not None}


def readings_of(
    session: Session, grader: Grader, reader: str
) -> tuple[list[PageReading], Counter[str]]:
    """With a count of the knees that are left out, by reason."""
    history = session.store.history(reader, grader.question)
    kept, left_out, blind = [], Counter[str](), blind_decisions(history)
    for knee, last in latest(history).items():
        item, first = _holder(session.store, last), blind.get(knee, last)
        # Another reader, or a hand, may have corrected a data set's case since.
        with suppress(KneemlError, FileNotFoundError):  # The data set is gone, but not its files.
            if item and item.dataset:
                side, box, dropped = Corrections(session.workspace, item).read()
                last = replace(
                    last.on_side(side or last.side), box=box or last.box, dropped=dropped
                )
        if last.dropped or last.label is None:
            left_out["dropped" if last.dropped else "with no label"] += 1
        elif not item:
            left_out["whose file has changed or is not where it was opened"] += 1
        else:
            reading = last.content, last.side, last.question, first.label, reader, bool(first.blind)
            kept.append(PageReading(*reading, time=first.time, item=item, last=last))
    sides = Counter((reading.image, reading.side) for reading in kept)
    readings = [reading for reading in kept if sides[reading.image, reading.side] == 1]
    left_out["that have the same side as the other knee of their image"] = len(kept) - len(readings)
    return readings, +left_out


def _holder(store: Store, decision: Decision) -> Item | None:
    """The latest item with this content, and the person whom any of them names."""
    holders = []
    for item, stamp in store.holders(decision.content):
        is_other_knee = item.options.get("side", decision.knee) != decision.knee
        now = "" if is_other_knee else item.stamp()
        if now and (now == stamp or item.content() == decision.content):
            holders.append(item)
    people = (item.person for item in holders if item.person)
    return replace(holders[0], person=next(people, "")) if holders else None


def agreements(readings: list[PageReading], grader: Grader) -> list[dict[str, Any]]:
    """With this model, on the knees that it answered, and with the blind readings apart."""
    classes, groups = grader.target.class_names, grader.target.classes.values()
    class_of = {label: n for n, group in enumerate(groups) for label in group}
    rows = [
        (reading.blind, class_of[reading.grade], classes.index(reading.last.model_said))
        for reading in readings
        if reading.grade in class_of
        if reading.last.model_id == grader.model_id and reading.last.model_said
    ]
    cases = pd.DataFrame(rows, columns=["blind", "truth", "called"])
    y_pred = cases["called"].to_numpy(int)  # A decision keeps the model's call alone.
    table = Predictions(cases, classes, np.eye(len(classes))[y_pred], y_pred)
    parts = {blind: table.subset(cases["blind"] == blind) for blind in (True, False)}
    return [{"blind": blind} | _agreement(part) for blind, part in parts.items() if len(part)]


def _agreement(table: Predictions) -> dict[str, Any]:
    """There is no kappa on few knees, or if either has used one class alone."""
    counts, varies = table.confusion, table.has_two_classes and len(set(table.y_pred)) > 1
    kappa = float(quadratic_kappa(counts)) if varies and len(table) >= MIN_FOR_KAPPA else None
    same = int(counts.trace())
    return {"knees": len(table), "same": same, "kappa": kappa, "counts": counts.tolist()}
