"""A case as one reader has it open: what they may see of it, and what they decide."""

import math
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from kneeml.core.geometry import Point
from kneeml.core.joint_space import JointSpace, Line
from kneeml.errors import KneemlError
from kneeml.runtime.answer import Answer
from kneeml.runtime.xray.geometry import MIN_BOX, parse_box
from kneeml.server.review.corrections import Correction, Corrections
from kneeml.server.review.records import Decision
from kneeml.server.review.session import NotListed, Session

ADDED = "added"
"""In place of a side, for a second knee that the reader has found."""


class Change(BaseModel, extra="forbid"):
    """What is left out stays as it was. An empty box, side or `lines` restores the model's."""

    content: str
    knee: str
    label: Annotated[int, Field(ge=0)] | None = None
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
        box = self.decision.box if self.decision.box != self.original.box else ()
        side = self.decision.side if self.is_corrected else ""
        return Correction(side, box, self.decision.dropped)


class OpenCase:
    def __init__(self, session: Session, number: int, reader: str, blind: bool = True) -> None:
        self.session, self.number, self.reader, self.blind = session, number, reader, blind
        self.item, self.grader = session.item(number), session.grader(number)
        self.scored, self.store = session.scored(number), session.store

    def history(self) -> list[Decision]:
        return self.store.history(self.reader, self.grader.question, self.scored.content)

    def knees(self) -> dict[str, Knee]:
        """By the side on which they were found."""
        answers = {answer.side or "": answer for answer in self.scored.answers}
        decided = {decision.knee: decision for decision in self.history()}
        if not self.item.options:
            answers = _matched(answers, decided, self.grader.refuse("the model found no knee here"))
        knees = {}
        for name, answer in answers.items():
            knees[name] = Knee(answer, decided.get(name) or self._blank(name)).changed()
            if self.item.dataset:  # Its file decides, since it can be edited by hand too.
                line = Corrections(self.session.workspace, self.item).read()
                applies = len(answers) == 1 or line.side in (name, "")
                side, box, drop = line if applies else Correction()
                knees[name] = knees[name].changed(side=side or name, box=box, dropped=drop)
        return knees

    def _blank(self, knee: str) -> Decision:
        return Decision(self.scored.content, self.grader.question, knee, self.reader)

    def answer(self, knee: Knee, with_array: bool = False) -> Answer:
        """The model's, for the knee as the reader has corrected it."""
        if not (knee.is_corrected or with_array):
            return knee.original
        decision = knee.decision
        return self.session.answer(self.number, decision.content, decision.side, decision.box)

    def reveal(self, knee: Knee, answer: Answer) -> bool:
        """Whether the reader may be sent this answer. If so, no later label of theirs is blind."""
        if not answer.prediction or (self.blind and knee.decision.label is None):
            return False
        self.store.note_shown(knee.decision)
        return True

    def decide(self, change: Change) -> None:
        changes = self._checked(change)
        with self.session.deciding:
            knee = self._to_change(change).changed(**changes)
            if "lines" in change.model_fields_set:
                knee = knee.changed(joint_space=self._joint_space(knee, change))
            if "label" in changes:
                knee = knee.changed(blind=not self.store.was_shown(knee.decision))
            if self.session.item(self.number).origin == "received":
                self.session.keep_received(self.number)
            if self.item.dataset and changes.keys() - {"label"}:
                Corrections(self.session.workspace, self.item).write(knee.correction())
            answer, now = self.answer(knee), datetime.now(UTC).isoformat(timespec="seconds")
            model_id, call = answer.model_id, answer.prediction or ""
            self.store.decide(replace(knee.decision, time=now, model_id=model_id, model_said=call))

    def _checked(self, change: Change) -> dict[str, Any]:
        changes = change.model_dump(exclude_unset=True, exclude={"content", "knee", "lines"})
        if change.content != self.scored.content:
            raise KneemlError("This case's file has changed since it was shown. Open it again.")
        if (change.label or 0) >= len(self.grader.choices):
            raise KneemlError(f"The labels go from 0 to {len(self.grader.choices) - 1}.")
        if changes.keys() & {"side", "box"} and not self.scored.shape:
            raise KneemlError("Only a film that can be shown has a side or a box to correct.")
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

    def _to_change(self, change: Change) -> Knee:
        knees = self.knees()
        if change.knee == ADDED and change.box and len(knees) == 1 and not self.item.options:
            return Knee(self.grader.refuse(""), self._blank(ADDED))
        if not (knee := knees.get(change.knee)):
            raise NotListed("This case has no such knee. Load the page again.")
        has_box = change.box or knee.decision.box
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
