"""The labels that count, for the export and for the figures on the page alike."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

from kneeml.errors import KneemlError
from kneeml.server.review.corrections import Corrections
from kneeml.server.review.records import Decision, Item
from kneeml.server.review.store import Store, latest
from kneeml.workspace import Workspace


@dataclass(frozen=True)
class Reading:
    item: Item
    decision: Decision
    """The latest, but with the label and the time of the blind reading, if there was one."""
    revised: int | None = None
    """The label that followed a blind one, with the model's answer in view."""


def blind_readings(history: list[Decision]) -> dict[tuple[str, str], Decision]:
    """By content and knee, the label that the reader held when they first saw an answer."""
    last_blind = latest(decision for decision in history if decision.blind)
    return {knee: decision for knee, decision in last_blind.items() if decision.label is not None}


def readings_of(
    workspace: Workspace, store: Store, question: str, reader: str
) -> tuple[list[Reading], Counter[str]]:
    """With a count of the knees that are left out, by reason."""
    history = store.history(reader, question)
    kept, left_out, blind = [], Counter[str](), blind_readings(history)
    for knee, decision in latest(history).items():
        if item := _holder(store, decision):
            decision = _with_corrections(workspace, item, decision)
        if decision.dropped or decision.label is None:
            left_out["dropped" if decision.dropped else "with no label"] += 1
        elif not item:
            left_out["whose file has changed or is not where it was opened"] += 1
        elif knee in blind and not decision.blind:
            first = replace(decision, label=blind[knee].label, time=blind[knee].time, blind=True)
            kept.append(Reading(item, first, revised=decision.label))
        else:
            kept.append(Reading(item, decision))
    sides = Counter((one.decision.content, one.decision.side) for one in kept)
    readings = [one for one in kept if sides[one.decision.content, one.decision.side] == 1]
    left_out["that have the same side as the other knee of their image"] = len(kept) - len(readings)
    return readings, +left_out


def _holder(store: Store, decision: Decision) -> Item | None:
    """The latest item with this content, and the person whom any of them names."""
    holders = []
    for item, scored in store.holders(decision.content):
        is_other_knee = item.options.get("side", decision.knee) != decision.knee
        stamp = "" if is_other_knee else item.stamp()
        if stamp and (stamp == scored.stamp or item.content() == decision.content):
            holders.append(item)
    people = (item.person for item in holders if item.person)
    return replace(holders[0], person=next(people, "")) if holders else None


def _with_corrections(workspace: Workspace, item: Item, decision: Decision) -> Decision:
    """Another reader, or a hand, may have corrected a data set's case since."""
    with suppress(KneemlError, FileNotFoundError):  # The data set is gone, and its files are not.
        if item.dataset:
            correction = Corrections(workspace, item).read()
            side, box = correction.side or decision.side, correction.box or decision.box
            return replace(decision, side=side, box=box, dropped=correction.dropped)
    return decision
