"""One sitting at the review page: its cases, their answers, and what a reader makes of them."""

import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from threading import Event, Lock
from typing import Any

from kneeml.errors import KneemlError, log_internal
from kneeml.files import replacing
from kneeml.runtime.answer import Answer
from kneeml.runtime.case import Case
from kneeml.runtime.settings import TaskName
from kneeml.server.review.corrections import Correction, Corrections
from kneeml.server.review.graders import Grader
from kneeml.server.review.private import close_tree
from kneeml.server.review.records import Decision, Edges, Item, Scored
from kneeml.server.review.store import Glance, Store, latest
from kneeml.server.review.worklist import Entry, arrange
from kneeml.workspace import Workspace

ADDED = "added"
"""In place of a side, for a second knee that the reader has found."""


class NotListed(KneemlError):
    """No such case or knee was given to this page."""


@dataclass(frozen=True)
class Knee:
    original: Answer
    """The model's answer before any correction."""
    decision: Decision
    """The reader's latest, or else a blank one with the model's side and box."""

    @property
    def is_corrected(self) -> bool:
        return (self.decision.side, self.decision.box) != (
            self.original.side or "",
            self.original.box,
        )


class Session:
    def __init__(
        self, workspace: Workspace, store: Store, graders: Mapping[TaskName, Grader]
    ) -> None:
        self.workspace, self.store, self.graders = workspace, store, graders
        self._opened: dict[int, Item] = {}
        self._items = store.stored_items()
        self._deciding = Lock()
        # Decoded films are large, and the page asks for the same few again.
        self._read = lru_cache(4)(lambda number, _stamp: self.item(number).read())
        self._answer = lru_cache(64)(self._answer_anew)

    def open(self, items: Iterable[Item]) -> list[int]:
        added = self.store.add(items)
        self._opened |= {number: item for number, item in added.items() if item.origin == "opened"}
        self.items()
        return list(added)

    def items(self) -> dict[int, Item]:
        """A DICOM node may have added or deleted some."""
        self._items = self._opened | self.store.stored_items()
        return self._items

    def item(self, number: int) -> Item:
        if number not in self._items:
            raise NotListed("This case is not in the worklist. Load the page again.")
        return self._items[number]

    def grader(self, number: int) -> Grader:
        return self.graders[self.item(number).task]

    def case(self, number: int) -> Case:
        case: Case = self._read(number, self.item(number).stamp())
        return case

    def scored(self, number: int) -> Scored:
        item, grader = self.item(number), self.grader(number)
        kept = self.store.scored(number, grader.model_id)
        if kept and kept.stamp == item.stamp() and kept.answers[0].status != "error":
            return kept
        scored, _ = grader.score(item)
        self.store.save_scored(number, scored)
        return scored

    def score_all(self, stop: Event) -> None:
        """Until it is stopped, for each item as it comes."""
        seen: set[int] = set()
        while not stop.wait(0.3):
            for number in sorted(self._items.keys() - seen):
                if stop.is_set():
                    return
                seen.add(number)
                try:
                    self.scored(number)
                except Exception as error:  # The reader is told when they open it.
                    if not isinstance(error, KneemlError):
                        log_internal(error)

    def worklist(self, reader: str, blind: bool = True) -> list[Entry]:
        glances: dict[int, Glance] = {}
        settled, items = set(), self.items()
        for task, grader in self.graders.items():
            by_item = self.store.glances(grader.model_id)
            glances |= {
                n: by_item[n] for n, item in items.items() if item.task == task and n in by_item
            }
            decisions = latest(self.store.history(reader, grader.question))
            settled |= {knee for knee, decision in decisions.items() if decision.is_settled}
        return arrange(items, glances, settled, blind)

    def knees(self, number: int, scored: Scored, reader: str) -> dict[str, Knee]:
        """By the side on which they were found."""
        item, grader = self.item(number), self.grader(number)
        answers = {answer.side or "": answer for answer in scored.answers}
        history = self.store.history(reader, grader.question, scored.content)
        decided = {decision.knee: decision for decision in history}
        if not item.options:
            answers = _matched(answers, decided, grader.refuse("the model found no knee here"))
        standing = Corrections(self.workspace, item).read() if item.dataset else None
        knees = {}
        for knee, answer in answers.items():
            last = decided.get(knee) or Decision(scored.content, grader.question, knee, reader)
            decision = replace(
                last, side=last.side or answer.side or "", box=last.box or answer.box
            )
            if standing:
                # The file decides, since it can be edited by hand too.
                correction = (
                    standing if len(answers) == 1 or standing.side in (knee, "") else Correction()
                )
                side, box = correction.side or knee, correction.box or answer.box
                decision = replace(decision, side=side, box=box, dropped=correction.dropped)
            knees[knee] = Knee(answer, decision)
        return knees

    def answer(self, number: int, knee: Knee, with_array: bool = False) -> Answer:
        """The model's, for the knee as the reader has corrected it."""
        decision = knee.decision
        if knee.is_corrected or with_array:
            return self._answer(number, decision.content, decision.side, decision.box)
        return knee.original

    def reveal(self, knee: Knee, answer: Answer, blind: bool) -> bool:
        """Whether the reader may be sent this answer. If so, no later label of theirs is blind."""
        if not answer.prediction or (blind and knee.decision.label is None):
            return False
        self.store.note_shown(knee.decision)
        return True

    def _answer_anew(self, number: int, _content: str, side: str, box: Edges) -> Answer:
        options = {"side": side, "box": " ".join(map(str, box))}
        case = replace(self.case(number), options={k: v for k, v in options.items() if v})
        return self.grader(number).answer(case)[0]

    def decide(self, number: int, scored: Scored, knee: str, reader: str, **changes: Any) -> None:
        """`changes` are to the label, side, box or dropped. Blank restores the model's."""
        with self._deciding:
            before = self._to_change(number, scored, knee, reader, changes)
            decision = replace(before.decision, **changes)
            side, box = (
                decision.side or before.original.side or "",
                decision.box or before.original.box,
            )
            after = Knee(before.original, replace(decision, side=side, box=box))
            if "label" in changes:
                is_blind = not self.store.was_shown(after.decision)
                after = replace(after, decision=replace(after.decision, blind=is_blind))
            if (item := self.item(number)).origin == "received":
                self._keep(number, item)
            if item.dataset and changes.keys() - {"label"}:
                Corrections(self.workspace, item).write(_as_correction(after))
            answer = self.answer(number, after)
            self.store.decide(
                replace(
                    after.decision,
                    time=datetime.now(UTC).isoformat(timespec="seconds"),
                    model_id=answer.model_id,
                    model_said=answer.prediction or "",
                )
            )

    def _to_change(
        self, number: int, scored: Scored, knee: str, reader: str, changes: Mapping[str, Any]
    ) -> Knee:
        knees, grader = self.knees(number, scored, reader), self.grader(number)
        has_room = len(knees) == 1 and not self.item(number).options
        if knee == ADDED and has_room and changes.get("box"):
            return Knee(grader.refuse(""), Decision(scored.content, grader.question, knee, reader))
        if knee not in knees:
            raise NotListed("This case has no such knee. Load the page again.")
        has_box = changes.get("box") or knees[knee].decision.box
        if "side" in changes and len(knees) > 1 and not has_box:
            raise KneemlError("Give this knee a box first, since its side alone names another.")
        return knees[knee]

    def _keep(self, number: int, item: Item) -> None:
        """The DICOM node deletes its files in time, and a label is no use without its image."""
        ((name, spooled),) = item.files.items()
        place = self.store.uploads / f"received-{number}"
        with replacing(place) as draft:
            (shutil.copytree if Path(spooled).is_dir() else shutil.copy2)(spooled, draft)
            close_tree(draft)
        self.store.change(number, replace(item, origin="uploaded", files={name: str(place)}))
        self.items()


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


def _as_correction(knee: Knee) -> Correction:
    decision = knee.decision
    box = decision.box if decision.box != knee.original.box else ()
    return Correction(decision.side if knee.is_corrected else "", box, decision.dropped)
