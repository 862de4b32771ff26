"""The order in which to read, and the knees that are worth labelling next."""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from kneeml.server.review.records import Item
from kneeml.server.review.store import Glance

STATES = ("refused", "scored", "confident", "waiting")
_WAITING = Glance("", "", "waiting", 0, "")


@dataclass(frozen=True)
class Entry:
    id: int
    name: str
    state: str
    done: bool
    turn: int | None
    """Its place among the suggestions."""


def arrange(
    items: Mapping[int, Item],
    glances: Mapping[int, Glance],
    settled: Collection[tuple[str, str]],
    blind: bool,
) -> list[Entry]:
    """The refused and the least sure come first. A blind list holds nothing of the model's grades.

    `settled` are the knees that the reader has labelled or dropped, by content and side.
    """
    turns = {} if blind else _turns({n: glances[n] for n in items if n in glances})
    counts, entries = Counter(content for content, _ in settled), []
    for number, item in items.items():
        glance = glances.get(number, _WAITING)
        knees = glance.knees.split(",")
        done = all((glance.content, knee) in settled for knee in knees)
        # An earlier model may have found the same knees on other sides.
        done |= not item.options and counts[glance.content] >= len(knees)
        name = f"{item.title()} {item.options.get('side', '')}".strip()
        state = "scored" if blind and glance.state == "confident" else glance.state
        entries.append(Entry(number, name, state, done, turns.get(number)))

    def shuffled(entry: Entry) -> tuple[bytes, int]:
        """So that the first part of the list is a fair sample. A film's knees stay together."""
        return hashlib.sha256(ascii(items[entry.id].name).encode()).digest(), entry.id

    def by_sureness(entry: Entry) -> tuple[int, float, int]:
        return STATES.index(entry.state), glances.get(entry.id, _WAITING).sureness, entry.id

    return sorted(entries, key=shuffled) if blind else sorted(entries, key=by_sureness)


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
