"""Beginning a study or going on with it: its readers, its cases, and each reader's order."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from random import Random

from kneeml.core.reading import Kind
from kneeml.errors import LOG, KneemlError
from kneeml.server.review.records import Item, Slot, Study
from kneeml.server.review.store import Store

CONSENSUS = "consensus"
"""The reader of a study's joint decisions."""


def enrol(
    store: Store,
    items: list[Item],
    readers: Sequence[str],
    repeat: float | None,
    models: Sequence[str],
) -> Study:
    """What is not given stays as it was. New cases go to the end of each reader's list."""
    earlier = store.study() or Study([], 0, [], secrets.token_hex(16))
    study = replace(earlier, readers=_readers(store, earlier, readers))
    study = replace(study, models=[*models] or earlier.models)
    enrolled = store.study_items()
    items = _without_corrected(items, enrolled.values())
    lost = {number: item for number, item in enrolled.items() if not item.stamp()}
    if not readers and (count := _count_new(items, enrolled.values(), lost)):
        raise KneemlError(
            f"The study in {store.folder} lacks {count} of these cases. To add them for good, give "
            f"--readers {','.join(study.readers)} too. To go on without them, leave PATH out. To "
            "read them alone, give another --folder."
        )
    given = store.add(items)
    moved = _moved(lost, {n: given[n] for n in given.keys() - enrolled})
    if count := len(lost) - len(moved):
        LOG.warning("Cases of the study whose files are missing: %d. Give their new PATH.", count)
    new = sorted(given.keys() - enrolled.keys() - {*moved.values()})
    if not (enrolled or new):
        raise KneemlError("A study needs cases. Give their PATH.")
    if repeat not in (None, earlier.repeat) and not new:
        raise KneemlError(
            f"The study in {store.folder} repeats {earlier.repeat:g} of its cases, and their order "
            "is fixed. Leave --repeat out, or begin another study in a new --folder."
        )
    study = replace(study, repeat=earlier.repeat if repeat is None else repeat)
    slots = [slot._replace(item=moved.get(slot.item, slot.item)) for slot in store.slots()]
    numbers = {slot.item for slot in slots} | {*new}
    repeated = {slot.item for slot in slots if slot.kind == "repeat"}
    random = Random(f"{study.seed} {len(numbers)}")
    repeated |= {*random.sample(new, round(study.repeat * len(new)))}
    lists = {reader: [slot for slot in slots if slot.reader == reader] for reader in study.readers}
    for reader, listed in lists.items():
        unlisted = sorted(numbers - {slot.item for slot in listed})
        order = arrange(unlisted, repeated, Random(f"{study.seed} {len(numbers)} {reader}"))
        listed += [Slot(reader, place, *case) for place, case in enumerate(order, len(listed) + 1)]
    store.save_study(study, [slot for listed in lists.values() for slot in listed], moved)
    return study


def arrange(
    numbers: list[int], repeated: Collection[int], random: Random
) -> list[tuple[int, Kind]]:
    """In random order, with at least a third of the list between a case and its repeat."""
    shuffled = random.sample(numbers, len(numbers))
    twice = [number for number in shuffled if number in repeated]
    once = (number for number in shuffled if number not in repeated)
    total = len(numbers) + len(twice)
    firsts = random.sample(range(total // 2), len(twice))
    seconds = [place + (total + 1) // 2 for place in firsts]
    # At one fixed distance, a reader who knew one repeat would know where the others could be.
    for one in range(len(twice)):
        other = random.randrange(len(twice))
        if min(seconds[other] - firsts[one], seconds[one] - firsts[other]) >= total / 3:
            seconds[one], seconds[other] = seconds[other], seconds[one]
    places: dict[int, tuple[int, Kind]] = {}
    for number, first, second in zip(twice, firsts, seconds, strict=True):
        places[first], places[second] = (number, "first"), (number, "repeat")
    return [places.get(place) or (next(once), "first") for place in range(total)]


def _readers(store: Store, earlier: Study, names: Sequence[str]) -> list[str]:
    """Earlier readers keep their spelling and their order, which breaks ties."""
    if not names:
        return earlier.readers
    folded = [name.casefold() for name in names]
    if "" in folded or len({*folded, CONSENSUS}) <= len(names):
        raise KneemlError(
            "Give --readers different names with commas between, such as first,second. None may "
            f"be called {CONSENSUS}."
        )
    staying = [reader for reader in earlier.readers if reader.casefold() in folded]
    for reader in earlier.readers:
        if reader not in staying and (store.history(reader) or store.history(reader, "repeat")):
            raise KneemlError(
                f"{reader} has read in the study in {store.folder}, and cannot be left out. Name "
                "them too, or begin another study in a new --folder."
            )
    known = {reader.casefold() for reader in staying}
    return staying + [store.reader_named(name) for name in names if name.casefold() not in known]


def _without_corrected(items: list[Item], enrolled: Collection[Item]) -> list[Item]:
    """With another side or box, a data set's knee would be read and counted a second time."""
    keys, files = {item.key() for item in enrolled}, {str(item.files) for item in enrolled}
    kept = [item for item in items if item.key() in keys or str(item.files) not in files]
    if count := len(items) - len(kept):
        LOG.warning("Cases that the study has with another side or box, which it keeps: %d.", count)
    return kept


def _count_new(items: list[Item], enrolled: Collection[Item], lost: Mapping[int, Item]) -> int:
    """Of those that the study neither has, nor had in another folder."""
    keys = {item.key() for item in enrolled}
    unknown = {item.key(): item for item in items if item.key() not in keys}
    return len(unknown) - len(_moved(lost, dict(enumerate(unknown.values(), 1))))


def _moved(lost: Mapping[int, Item], new: Mapping[int, Item]) -> dict[int, int]:
    """By its old id, the new one of each case that is found under its name in another folder."""
    places = {(item.name, str(item.options)): number for number, item in new.items()}
    pairs = ((old, places.pop((item.name, str(item.options)), 0)) for old, item in lost.items())
    return {old: number for old, number in pairs if number}
