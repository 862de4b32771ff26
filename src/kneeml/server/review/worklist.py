"""The order in which to read, and the knees that are worth labelling next."""

import hashlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

from kneeml.server.review.session import Session
from kneeml.server.review.store import Glance, latest

STATES = ("refused", "scored", "confident", "waiting")


def worklist(session: Session, reader: str, blind: bool = True) -> list[dict[str, Any]]:
    """The refused and the least sure come first. A blind list has nothing of the model's grades."""
    items, glances, settled = session.items(), dict[int, Glance](), set()
    for grader in session.graders.values():
        glances |= session.store.glances(grader.model_id)
        decisions = latest(session.store.history(reader, grader.question))
        settled |= {knee for knee, one in decisions.items() if one.dropped or one.label is not None}
    turns = {} if blind else _turns({n: glances[n] for n in items if n in glances})
    counts, entries = Counter(content for content, _ in settled), []
    for number, item in items.items():
        glance = glances.get(number, Glance())
        knees = glance.knees.split(",")
        done = all((glance.content, knee) in settled for knee in knees)
        # An earlier model may have found the same knees on other sides.
        done |= not item.options and counts[glance.content] >= len(knees)
        name = f"{item.title()} {item.options.get('side', '')}".strip()
        state = "scored" if blind and glance.state == "confident" else glance.state
        entry = {"id": number, "name": name, "state": state, "done": done}
        # Shuffled, the first part of the list is a fair sample. A film's knees stay together.
        shuffled = hashlib.sha256(ascii(item.name).encode()).digest()
        rank = shuffled if blind else (STATES.index(state), glance.sureness)
        entries.append((rank, number, entry | {"turn": turns.get(number)}))
    return [entry for *_, entry in sorted(entries)]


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
