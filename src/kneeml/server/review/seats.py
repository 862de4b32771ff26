"""What a link opens: a reader alone, a study's reader, or its consensus."""

import hashlib
from dataclasses import replace
from typing import Any

from kneeml.errors import KneemlError
from kneeml.runtime.answer import Answer
from kneeml.runtime.settings import TaskName
from kneeml.server.review.consensus import (
    ReadKnee,
    is_decided,
    is_open,
    read_knees,
    study_readings,
)
from kneeml.server.review.grading import Change, Knee, Names, OpenCase
from kneeml.server.review.readings import Readings, holds, readings_of
from kneeml.server.review.records import Slot, Study
from kneeml.server.review.session import NotListed, Session
from kneeml.server.review.store import latest
from kneeml.server.review.study import CONSENSUS
from kneeml.server.review.worklist import study_list, worklist

STILL_READING = "This opens once the reading has been closed, so that no reader is swayed by it."


class Seat:
    """A reader alone, who may choose to see the model's answers."""

    mode = "alone"

    def __init__(self, session: Session, reader: str) -> None:
        self.session, self.reader = session, reader
        self._acts: list[tuple[int, list[Knee]]] = []

    def worklist(self, blind: bool) -> list[dict[str, Any]]:
        return worklist(self.session, self.reader, blind)

    def number(self, case_id: int) -> int:
        """The item that the page knows by this id."""
        return case_id

    def open(self, case_id: int, blind: bool) -> OpenCase:
        return OpenCase(self.session, case_id, self.reader, blind)

    def readings(self, task: TaskName) -> Readings:
        """They hold the model's calls."""
        return readings_of(self.session, task, self.reader)

    def decide(self, case_id: int, change: Change, blind: bool) -> OpenCase:
        case = self.open(case_id, blind)
        with self.session.deciding:
            self._refuse_if_closed(case_id)
            self._acts.append((case_id, case.decide(change)))
        return case

    def undo(self, blind: bool) -> tuple[OpenCase, str]:
        """The case and the knee of the last act. What it restores is one more decision."""
        with self.session.deciding:
            if not self._acts:
                raise KneemlError("There is nothing to undo. Delete takes a label back.")
            case_id, knees = self._acts[-1]
            try:
                self._refuse_if_closed(case_id)
                (case := self.open(case_id, blind)).restore(knees)
            except KneemlError:  # Unlike a write that failed, it would fail again.
                self._acts.pop()
                raise
            self._acts.pop()
        return case, knees[0].decision.knee

    def _refuse_if_closed(self, case_id: int) -> None:
        """Only a study is ever closed."""


class SealedCase(OpenCase):
    """A study's case. Of the model, only the side and the box that it found get out."""

    def answer(self, knee: Knee, with_array: bool = False) -> Answer:
        return Answer("", "", "", False, None, "refused")


class SlotCase(SealedCase):
    """Its names tell neither which file it is, nor that it has come before."""

    def __init__(self, session: Session, study: Study, slot: Slot) -> None:
        super().__init__(session, slot.item, slot.reader)
        secret = ascii([study.seed, slot.reader, slot.place, self.scored.content]).encode()
        self.kind = slot.kind
        self.names = Names(slot.place, f"Case {slot.place}", hashlib.sha256(secret).hexdigest())


class ReaderSeat(Seat):
    mode = "study"

    def __init__(self, session: Session, study: Study, reader: str) -> None:
        super().__init__(session, reader)
        self.study = study

    def worklist(self, blind: bool) -> list[dict[str, Any]]:
        return study_list(self.session, self.reader)

    def number(self, case_id: int) -> int:
        return self._slot(case_id).item

    def open(self, case_id: int, blind: bool) -> OpenCase:
        return SlotCase(self.session, self.study, self._slot(case_id))

    def readings(self, task: TaskName) -> Readings:
        raise NotListed("A study's readers are shown no results.")

    def _slot(self, place: int) -> Slot:
        if not (slot := self.session.store.slot(self.reader, place)):
            raise NotListed("This case is not in your list. Load the page again.")
        return slot

    def _refuse_if_closed(self, case_id: int) -> None:
        if self._slot(case_id).closed:
            raise KneemlError("The reading has been closed for the consensus. Nothing was saved.")


class ConsensusCase(SealedCase):
    """It has only the knees on which the readers differ."""

    kind = "consensus"

    def __init__(self, session: Session, study: Study, number: int) -> None:
        super().__init__(session, number, CONSENSUS)
        if not self.item.stamp():
            raise KneemlError(f"{self.names.name} is missing. Put it back, or give its new PATH.")
        self.on_image = knees = read_knees(session, study, self.scored.content)
        self.read = {k.name: k for k in knees if k.differences() and holds(self.item, k.place)}
        if not self.read:
            raise NotListed("The readers do not differ on this case. Load the page again.")

    def knees(self) -> dict[str, Knee]:
        decided = {decision.knee: decision for decision in latest(self.history()).values()}
        knees = {}
        for name, read in self.read.items():
            place, main = replace(read, consensus=None).place, self.grader.main_question
            agreed = {q: min(given) for q, given in read.labels().items() if len(given) == 1}
            agreed.pop(main, None)  # So each knee takes a key, whatever the difference is.
            decision = decided.get(name) or replace(self.blank(name), labels=agreed)
            as_read = replace(self.grader.refuse(""), side=place.side, box=place.box)
            knees[name] = Knee(as_read, decision).changed()
        return knees

    def can_add(self, knees: dict[str, Knee]) -> bool:
        return False

    def is_settled(self, knee: Knee) -> bool:
        return is_decided(self.session, self.read[knee.decision.knee], knee.decision)


class ConsensusSeat(Seat):
    """The readers may sit here themselves, so it shows nothing while any of them can still read.

    And the consensus is a reference too, so the model's calls wait until it is complete.
    """

    mode = "consensus"

    def __init__(self, session: Session, study: Study) -> None:
        super().__init__(session, CONSENSUS)
        self.study = study

    def progress(self) -> dict[str, Any]:
        lists = {reader: study_list(self.session, reader) for reader in self.study.readers}
        readers = [
            {"name": reader, "done": sum(entry["done"] for entry in listed), "of": len(listed)}
            for reader, listed in lists.items()
        ]
        return {"readers": readers, "open": self.session.store.is_reading_open()}

    def close_reading(self) -> None:
        with self.session.deciding:
            self.session.store.close_slots()

    def worklist(self, blind: bool) -> list[dict[str, Any]]:
        if self.session.store.is_reading_open():
            return []
        disputed: dict[str, list[ReadKnee]] = {}
        for knee in filter(ReadKnee.differences, read_knees(self.session, self.study)):
            disputed.setdefault(knee.place.content, []).append(knee)
        entries, glances = [], self.session.store.glances()
        for number, item in self.session.store.study_items().items():
            of_image = disputed.get(glances[number].content, []) if number in glances else []
            if knees := [knee for knee in of_image if holds(item, knee.place)]:
                done = not any(is_open(self.session, knee) for knee in knees)
                entries.append({"id": number, "name": item.listed_title(), "done": done})
        return entries

    def number(self, case_id: int) -> int:
        if self.session.store.is_reading_open():
            raise KneemlError(STILL_READING)
        return case_id

    def open(self, case_id: int, blind: bool) -> OpenCase:
        return ConsensusCase(self.session, self.study, self.number(case_id))

    def readings(self, task: TaskName) -> Readings:
        if self.session.store.is_reading_open():
            raise KneemlError(STILL_READING)
        if waiting := sum(not entry["done"] for entry in self.worklist(True)):
            raise KneemlError(
                "The agreement and the export hold the model's answers, so they open once the "
                f"consensus is complete. Cases that are left: {waiting}."
            )
        history = self.session.store.history(CONSENSUS, "consensus")
        self.session.store.note_shown(*latest(history).values())
        return study_readings(self.session, self.study, task)


def seats_of(session: Session, study: Study) -> list[Seat]:
    readers = [ReaderSeat(session, study, reader) for reader in study.readers]
    return [*readers, ConsensusSeat(session, study)]
