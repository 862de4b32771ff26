"""A case as one reader has it open: what they may see of it, and what they decide."""

import math
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from kneeml.core.geometry import Point
from kneeml.core.joint_space import JointSpace, Line
from kneeml.core.reading import Kind
from kneeml.errors import KneemlError
from kneeml.runtime.answer import Answer
from kneeml.runtime.xray.geometry import MIN_BOX, parse_box
from kneeml.server.review.corrections import Correction, Corrections
from kneeml.server.review.records import ADDED, OTHER_SIDE, Decision
from kneeml.server.review.session import NotListed, Session
from kneeml.server.review.store import latest


class Change(BaseModel, extra="forbid"):
    """What is left out stays as it was. An empty box, side or `lines` restores the model's."""

    content: str
    knee: str
    labels: dict[str, Annotated[int, Field(ge=0)] | None] = {}
    """By question. None takes a label back."""
    side: Literal["L", "R", ""] = ""
    box: list[float] = []
    """In the upright film's pixels."""
    dropped: bool = False
    lines: dict[Literal["medial", "lateral", "tibia"], tuple[Point, Point]] = {}
    """Of the joint space, likewise."""


@dataclass(frozen=True)
class Knee:
    original: Answer
    """The model's answer before any correction."""
    decision: Decision
    """The reader's latest, or else a blank one with the model's side and box."""

    def changed(self, **changes: Any) -> "Knee":
        side = changes.pop("side", self.decision.side) or self.original.side or ""
        new = replace(self.decision.on_side(side), **changes)
        return Knee(self.original, replace(new, box=new.box or self.original.box))

    @property
    def is_corrected(self) -> bool:
        side, box = self.original.side or "", self.original.box
        return (self.decision.side, self.decision.box) != (side, box)

    def correction(self) -> Correction:
        """An exam's corrections can only drop it."""
        box = self.decision.box if self.decision.box != self.original.box else ()
        side = self.decision.side if self.is_corrected and self.decision.task == "xray" else ""
        return Correction(side, box, self.decision.dropped)


class Names(NamedTuple):
    """What the page knows a case by."""

    id: int
    name: str
    content: str


class OpenCase:
    kind: Kind = "first"

    def __init__(self, session: Session, number: int, reader: str, blind: bool = True) -> None:
        self.session, self.number, self.reader, self.blind = session, number, reader, blind
        self.item, self.grader = session.item(number), session.grader(number)
        self.scored, self.store = session.scored(number), session.store
        self.names = Names(number, self.item.title(), self.scored.content)

    def history(self) -> list[Decision]:
        return self.store.history(self.reader, self.kind, self.scored.content)

    def knees(self) -> dict[str, Knee]:
        """By the side on which they were found."""
        answers = {answer.side or "": answer for answer in self.scored.answers}
        decided = {decision.knee: decision for decision in latest(self.history()).values()}
        if not self.item.options:
            answers = _matched(answers, decided, self.grader.refuse("the model found no knee here"))
        knees = {
            name: Knee(answer, decided.get(name) or self.blank(name)).changed()
            for name, answer in answers.items()
        }
        if self.item.dataset:  # Its file decides, since it can be edited by hand too.
            line = Corrections(self.session.workspace, self.item).read()
            for name, knee in knees.items():
                applies = len(answers) == 1 or line.side in (name, "")
                side, box, drop = line if applies else Correction()
                place = {"side": side or name, "box": box} if self.item.task == "xray" else {}
                knees[name] = knee.changed(dropped=drop, **place)
        return knees

    def blank(self, knee: str) -> Decision:
        return Decision(self.scored.content, self.item.task, knee, self.reader, self.kind)

    def can_add(self, knees: dict[str, Knee]) -> bool:
        has_room = len(knees) == 1 and not (self.item.options or self.item.dataset)
        return has_room and bool(self.scored.shape)

    def is_settled(self, knee: Knee) -> bool:
        return knee.decision.is_settled(self.grader.main_question)

    def answer(self, knee: Knee, with_array: bool = False) -> Answer:
        """The model's, for the knee as the reader has corrected it."""
        is_as_found = not knee.is_corrected or self.item.task == "mri"
        if knee.decision.needs_box or (is_as_found and not with_array):
            return knee.original
        return self.session.answer(self.number, knee.decision)

    def reveal(self, knee: Knee, answer: Answer) -> bool:
        """Whether the reader may be sent this answer. If so, no later label of theirs is blind."""
        has_all = all(question.name in knee.decision.labels for question in self.grader.questions)
        if not answer.prediction or (self.blind and not has_all):
            return False
        self.store.note_shown(knee.decision)
        return True

    def decide(self, change: Change) -> list[Knee]:
        """The knees that it changes, as they were."""
        changes, knees = self._checked(change), self.knees()
        before = [self._to_change(change, knees)]
        labels = before[0].decision.labels | change.labels
        given = {name: label for name, label in labels.items() if label is not None}
        knee = before[0].changed(labels=given, **changes)
        if "lines" in change.model_fields_set:
            knee = knee.changed(joint_space=self._joint_space(knee, change))
        after, side = [knee], knee.decision.side
        # No image has two left knees.
        for name, other in knees.items() if "side" in changes and not self.item.dataset else ():
            if name != change.knee and side and other.decision.side == side:
                before.append(other)
                after.append(other.changed(side=OTHER_SIDE[side]))
        self._save(after, knees)
        return before

    def restore(self, knees: list[Knee]) -> None:
        if knees[0].decision.content != self.scored.content:
            raise KneemlError("This case's file has changed since. Open it again.")
        self._save(knees, self.knees())

    def _save(self, knees: list[Knee], held: dict[str, Knee]) -> None:
        if self.session.item(self.number).origin == "received":
            self.session.keep_received(self.number)
        decisions, now = [], datetime.now(UTC).isoformat(timespec="seconds")
        for knee in knees:
            new, old = knee.decision, held.get(knee.decision.knee)
            if self.item.dataset and old and knee.correction() != old.correction():
                Corrections(self.session.workspace, self.item).write(knee.correction())
            blind = not self.store.was_shown(new)
            if old and old.decision.labels == new.labels:
                blind = old.decision.blind
            answer = self.answer(knee)
            model_id, calls = answer.model_id, self.grader.calls(answer)
            decisions.append(replace(new, time=now, model_id=model_id, calls=calls, blind=blind))
        self.store.decide(*decisions)

    def _checked(self, change: Change) -> dict[str, Any]:
        changes = change.model_dump(exclude_unset=True, include={"side", "box", "dropped"})
        if change.content != self.names.content:
            raise KneemlError("This case's file has changed since it was shown. Open it again.")
        questions = {question.name: question for question in self.grader.questions}
        for name, label in change.labels.items():
            if not (asked := questions.get(name)):
                raise KneemlError("This case has no such target. Load the page again.")
            if (label or 0) >= len(asked.choices):
                raise KneemlError(f"{asked.title}: labels go from 0 to {len(asked.choices) - 1}.")
        if "box" in changes and not self.scored.shape:
            raise KneemlError("Only a film that can be shown has a box to correct.")
        if change.box:
            changes["box"] = self.scored.as_stored(parse_box(list(map(str, change.box))))
        return changes

    def _joint_space(self, knee: Knee, change: Change) -> JointSpace | None:
        if not change.lines:
            return None
        if not (traced := self.answer(knee).joint_space):
            raise KneemlError("The model gives no joint space for this knee, so it has no lines.")
        rows, columns = self.scored.upright_shape
        if not all(
            0 <= x <= columns and 0 <= y <= rows for e in change.lines.values() for x, y in e
        ):
            raise KneemlError("A line must end within the film.")
        if "tibia" in change.lines and math.dist(*change.lines["tibia"]) < MIN_BOX:
            raise KneemlError("The tibia's line must run from one of its edges to the other.")
        lines: dict[str, Line] = dict(change.lines.items())
        return JointSpace(lines, (), traced.pixel, traced.spacing).moved(self.scored.stored_point)

    def _to_change(self, change: Change, knees: dict[str, Knee]) -> Knee:
        if change.knee == ADDED and change.box and self.can_add(knees):
            return Knee(self.grader.refuse(""), self.blank(ADDED))
        if not (knee := knees.get(change.knee)):
            raise NotListed("This case has no such knee. Load the page again.")
        has_box = change.box or knee.decision.box or self.item.task == "mri"
        if "side" in change.model_fields_set and len(knees) > 1 and not has_box:
            raise KneemlError("Give this knee a box first, since its side alone names another.")
        return knee


def _matched(
    answers: dict[str, Answer], decided: dict[str, Decision], missing: Answer
) -> dict[str, Answer]:
    """Under the names of the decisions, which may have been made beside another model."""
    names = {knee: knee for knee in answers}
    # A knee that the reader added is a second one, so it is never the model's only one.
    for knee in sorted(decided.keys() - answers - ({ADDED} if len(answers) == 1 else set())):
        free = [side for side, name in names.items() if name not in decided]
        is_the_only = len(answers) == len(decided) == 1
        if fitting := [side for side in free if side == decided[knee].side or is_the_only]:
            names[fitting[0]] = knee
    matched = {names[side]: answer for side, answer in answers.items()}
    return matched | {knee: missing for knee in decided if knee not in matched}
