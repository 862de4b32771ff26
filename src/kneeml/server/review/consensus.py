"""A study's readings by knee: where they differ, and the rows that they give."""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import permutations

from kneeml.core.reading import Kind
from kneeml.data.tasks import task_named
from kneeml.runtime.settings import TaskName
from kneeml.server.review.readings import (
    MISSING,
    Held,
    Readings,
    Row,
    held_in,
    holder,
    on_distinct_sides,
    why_not,
)
from kneeml.server.review.records import ADDED, OTHER_SIDE, Decision, Study, overlap
from kneeml.server.review.session import Session
from kneeml.server.review.study import CONSENSUS

SIDE, USE = "side", "use"
"""What readers can differ on, beside their labels. `USE` is whether to use the knee at all."""


@dataclass
class ReadKnee:
    """One knee at a visit, with all that was said of it."""

    name: str
    readings: list[Held]
    """First readings in the readers' order, and then repeats."""
    consensus: Held | None = None
    is_seen_by_all: bool = True
    implied_side: str = ""
    """What is left to it, where the consensus has given its side to the image's other knee."""

    @property
    def firsts(self) -> list[Held]:
        return [held for held in self.readings if held.last.kind == "first"]

    @property
    def place(self) -> Decision:
        """With the consensus's side and box, or else the first that a reader gave."""
        given = [held.last for held in filter(None, [self.consensus, *self.readings])]
        given.sort(key=lambda decision: decision.dropped)
        side = self.implied_side or next((decision.side for decision in given if decision.side), "")
        box = next((decision.box for decision in given if decision.box), ())
        return replace(given[0], knee=self.name, side=side, box=box)

    def labels(self) -> dict[str, set[int]]:
        """By question, those of the first readings."""
        labels = defaultdict(set)
        for held in self.firsts:
            for question, label in () if held.last.dropped else held.first.labels.items():
                labels[question].add(label)
        return labels

    def differences(self) -> list[str]:
        """Questions, `SIDE` and `USE`. A reader who differs from themselves is no such case."""
        kept = [held.last for held in self.firsts if not held.last.dropped]
        differs = {question: len(labels) > 1 for question, labels in self.labels().items()}
        differs[SIDE] = len({decision.side for decision in kept} - {""}) > 1
        differs[USE] = bool(kept) and (len(kept) < len(self.firsts) or not self.is_seen_by_all)
        return [name for name, holds in differs.items() if holds]

    def side_beside(self, consensus: Decision) -> str:
        """Its new side, if the consensus on the image's other knee takes this one's. Else blank."""
        place = replace(self, implied_side="").place
        # A disputed knee is shown, and moved there. With no box, a new side picks the wrong knee.
        can_move = not self.differences() and (place.box or place.task == "mri")
        is_taken = consensus.side == place.side and not consensus.dropped
        return OTHER_SIDE.get(place.side, "") if can_move and is_taken else ""


def read_knees(session: Session, study: Study, content: str = "") -> list[ReadKnee]:
    """Of the whole study, or of one image."""
    by_image: dict[str, list[ReadKnee]] = defaultdict(list)
    for kind in ("first", "repeat"):
        for reader in study.readers:
            for held in _held(session, reader, kind, content):
                if held.last.dropped or held.last.labels:
                    _join(by_image[held.last.content], held)
    agreed = _held(session, CONSENSUS, "consensus", content)
    by_knee = {(held.last.content, held.last.knee): held for held in agreed}
    for image, knees in by_image.items():
        readers = {held.last.reader for knee in knees for held in knee.firsts}
        names = {knee.name for knee in knees}
        for knee in knees:
            knee.consensus = by_knee.get((image, knee.name))
            # A reader who passed over a knee that was put before them has not disputed it.
            was_offered = knee.name in OTHER_SIDE and f"{knee.name}+" not in names
            knee.is_seen_by_all = was_offered or len(knee.firsts) == len(readers)
        for knee, other in permutations(knees, 2):
            if knee.consensus and (side := other.side_beside(knee.consensus.last)):
                other.implied_side = side
    return [knee for knees in by_image.values() for knee in knees]


def is_decided(session: Session, knee: ReadKnee, decision: Decision | None) -> bool:
    """Whether a consensus has the main label, and each other that the readers differ on."""
    if not decision:
        return False
    main, *further = (question.name for question in session.graders[decision.task].questions)
    asked = {main, *(name for name in further if name in knee.differences())}
    return decision.dropped or asked <= decision.labels.keys()


def is_open(session: Session, knee: ReadKnee) -> bool:
    """Whether it waits for a consensus."""
    agreed = knee.consensus.last if knee.consensus else None
    return bool(knee.differences()) and not is_decided(session, knee, agreed)


def study_readings(session: Session, study: Study, task: TaskName) -> Readings:
    """Every row of a knee has one side and one box, and today's model's calls for them."""
    rows, left_out, grader = [], Counter[str](), session.graders[task]
    enrolled = session.store.study_items()
    knees = [knee for knee in read_knees(session, study) if knee.place.task == task]
    if not all(session.store.holders(knee.place.content) for knee in knees):
        # A file that had changed when it was last opened may have been restored since.
        for number in enrolled.keys() & session.store.glances().keys():
            session.scored(number)
    for knee in knees:
        place = knee.place
        holders = {number for number, *_ in session.store.holders(place.content)}
        # A reader may have read other cases alone, before the study.
        if holders and holders.isdisjoint(enrolled):
            continue
        number, item = holder(session.store, place, enrolled)
        readings = [*knee.readings]
        if knee.consensus and not is_open(session, knee):
            readings.append(knee.consensus)
        elif knee.consensus and not why_not(knee.consensus.last):
            left_out["of a consensus that still lacks a label"] += 1
        left_out.update(filter(None, (why_not(held.last) for held in readings)))
        readings = [held for held in readings if not why_not(held.last)]
        if (reason := _why_no_rows(session, knee, readings)) or not item:
            left_out[reason or MISSING] += len(readings)
            continue
        side = place.knee if task == "mri" else place.side
        as_found = (
            answer
            for answer in session.scored(number).answers
            if (answer.side or "", answer.box) == (side, place.box)
        )
        calls = grader.calls(next(as_found, None) or session.answer(number, place))
        last = replace(place, model_id=grader.model_id, calls=calls)
        for held in readings:
            revised = replace(last, labels=held.last.labels, blind=held.last.blind)
            rows.append(Row(item, held.first, revised))
    return on_distinct_sides(rows, left_out)


def _why_no_rows(session: Session, knee: ReadKnee, readings: list[Held]) -> str:
    unit = task_named(knee.place.task).conventions.UNIT
    if knee.consensus and knee.consensus.last.dropped:
        return f"of {unit} that the consensus dropped"
    if SIDE in knee.differences() and is_open(session, knee):
        return f"of {unit} whose side the readers differ on, with no consensus"
    if all(held.last.kind == "repeat" for held in readings):
        return f"repeated, of {unit} with no first reading"
    return ""


def _held(session: Session, reader: str, kind: Kind, content: str) -> list[Held]:
    history = session.store.history(reader, kind, content)
    return [
        held
        for task, grader in session.graders.items()
        for held in held_in([d for d in history if d.task == task], grader.main_question).values()
    ]


def _join(knees: list[ReadKnee], held: Held) -> None:
    """Readers may have read beside different models, or have drawn their boxes themselves."""
    new = held.last
    free = [
        knee
        for knee in knees
        if all((one.last.reader, one.last.kind) != (new.reader, new.kind) for one in knee.readings)
    ]
    best = max(free, key=lambda knee: _likeness(knee.readings[0].last, new), default=None)
    if best and _likeness(best.readings[0].last, new):
        return best.readings.append(held)
    name = new.knee
    while any(knee.name == name for knee in knees):
        name += "+"
    return knees.append(ReadKnee(name, [held]))


def _likeness(one: Decision, other: Decision) -> int:
    """Nought for two knees."""
    has_name, has_side = one.knee == other.knee, one.side == other.side
    if one.box and other.box:
        is_drawn = one.knee in ("", ADDED)  # Such a name does not say which knee is meant.
        return 3 if overlap(one.box, other.box) else int(has_name and has_side and not is_drawn)
    return 2 if has_name else int(has_side and one.task == "xray")
