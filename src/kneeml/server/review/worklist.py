"""The order in which to read, and the knees that are worth labelling next."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

from kneeml.core.reading import Kind
from kneeml.server.review.records import Item
from kneeml.server.review.session import Session
from kneeml.server.review.store import Glance, latest

STATES = ("refused", "scored", "confident", "waiting")


class Progress:
    """Which cases a reader has done."""

    def __init__(self, session: Session, reader: str, kind: Kind = "first") -> None:
        self._settled = {
            knee
            for knee, decision in latest(session.store.history(reader, kind)).items()
            if decision.is_settled(session.graders[decision.task].main_question)
        }
        self._counts = Counter(content for content, _ in self._settled)

    def has_done(self, item: Item, glance: Glance) -> bool:
        knees = glance.knees.split(",")
        # An earlier model may have found the same knees on other sides.
        has_as_many = not item.options and self._counts[glance.content] >= len(knees)
        return has_as_many or all((glance.content, knee) in self._settled for knee in knees)


def worklist(session: Session, reader: str, blind: bool = True) -> list[dict[str, Any]]:
    """The refused and the least sure come first. A blind list has nothing of the model's grades."""
    items, glances = session.items(), dict[int, Glance]()
    for grader in session.graders.values():
        glances |= session.store.glances(grader.model_id)
    turns = {} if blind else _turns({n: glances[n] for n in items if n in glances})
    progress, entries = Progress(session, reader), []
    for number, item in items.items():
        glance = glances.get(number, Glance())
        state = "scored" if blind and glance.state == "confident" else glance.state
        entry = {"id": number, "name": item.listed_title(), "state": state}
        entry |= {"done": progress.has_done(item, glance), "turn": turns.get(number)}
        # Shuffled, the first part of the list is a fair sample. A film's knees stay together.
        shuffled = hashlib.sha256(ascii(item.name).encode()).digest()
        rank = shuffled if blind else (STATES.index(state), glance.sureness)
        entries.append((rank, number, entry))
    return [entry for *_, entry in sorted(entries)]


def study_list(session: Session, reader: str) -> list[dict[str, Any]]:
    """It has places alone: even that the model has scored a case would give a repeat away."""
    progress = {kind: Progress(session, reader, kind) for kind in ("first", "repeat")}
    glances, entries = session.store.glances(), []
    for grader in session.graders.values():  # An export's model may have found other knees.
        glances |= session.store.glances(grader.model_id)
    for _, place, number, kind, _ in session.store.slots(reader):
        done = progress[kind].has_done(session.item(number), glances.get(number, Glance()))
        entries.append({"id": place, "name": f"Case {place}", "done": done})
    return entries


def _turns(glances: Mapping[int, Glance]) -> dict[int, int]:
    """The model's classes take turns, and within a class the order is that of a hash.

    Labelling only the least sure would leave `adapt` with no clear case to learn from.
    """
    taken, rounds = Counter[str](), []
    for number, glance in sorted(glances.items(), key=lambda pair: pair[1].content):
        if glance.state != "refused":
            taken[glance.called] += 1
            rounds.append((taken[glance.called], glance.content, number))
    return {number: turn for turn, (*_, number) in enumerate(sorted(rounds))}
