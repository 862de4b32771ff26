"""Whose grade a label is, and whether it may be the reference for a figure.

Where a table has several readers, a knee's one case keeps all its readings in `readings`.
"""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import pandas as pd

from kneeml.core.counts import count_of
from kneeml.core.reading import Reading, counted, reference_grade
from kneeml.core.target import FURTHER_TARGETS, KL_GRADES
from kneeml.data.exclusions import ANOTHER_READING, leave_out
from kneeml.data.manifest import column_of, main_labels, prefixed, used
from kneeml.runtime.errors import Notice

COLUMN = "readings"
GRADED_TWICE = Notice(
    "graded_twice", "one reader gave it two grades: write `repeat` for one in a column `kind`"
)
ONLY_REPEAT = Notice("no_label", "a repeat with no first reading")
_CLASSES = {"grade": KL_GRADES, "label": 2} | {
    n: len(t.classes) for n, t in FURTHER_TARGETS.items()
}


def is_blind(cases: pd.DataFrame) -> "pd.Series[bool]":
    """A label counts as blind unless its table says otherwise. Others are only learnt from."""
    return column_of(cases, "extra_blind") != "no"


def grade_in(cell: str, target: str) -> int | None:
    return int(cell) if cell in map(str, range(_CLASSES[target])) else None


def as_cell(readings: Iterable[Reading]) -> str:
    stored = [[r.target, r.grade, r.reader, r.blind, r.kind] for r in readings]
    return json.dumps(stored, separators=(",", ":")) if stored else ""


def readings_in(cases: pd.DataFrame) -> list[list[Reading]]:
    """Each case's, in the table's order."""
    cells = column_of(cases, COLUMN).fillna("")
    return [[Reading("", "", *stored) for stored in json.loads(cell or "[]")] for cell in cells]


def of_main_target(readings: Sequence[Reading], target: str) -> list[Reading]:
    """A plain `label` stands for it only where it has no readings under its own name."""
    name = target if any(reading.target == target for reading in readings) else "label"
    return [reading for reading in readings if reading.target == name]


def reference_label(cells: Iterable[str], readings: Sequence[Reading], target: str) -> str:
    """`cells` are all that were written for the target, with those that are no grade."""
    if wrong := [cell for cell in cells if cell and grade_in(cell, target) is None]:
        return wrong[0]  # The checks name it.
    grade = reference_grade([reading for reading in readings if reading.target == target])
    return "" if grade is None else str(grade)


def combine_readings(cases: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Once images are read: one case for each knee, even if each reader had a copy of its file."""
    if COLUMN not in cases:
        return cases, []
    combined = one_case_per_knee(cases, ["digest"])
    count = len(used(cases)) - len(kept := used(combined))
    only_repeats = [{r.kind for r in given} == {"repeat"} for given in readings_in(kept)]
    leave_out(combined, kept.index[only_repeats], ONLY_REPEAT)
    note = f"{count} more rows hold readings of the same images. {reference_rule(combined)}"
    return combined, [note] if count else []


def one_case_per_knee(
    cases: pd.DataFrame, image: Sequence[str], apart_by: Sequence[str] = ()
) -> pd.DataFrame:
    """One of a knee's rows gets the readings of all, and their labels. `image` tells its film."""
    labels, records = prefixed(cases, "label_"), cases.to_dict("index")
    readings, knees = dict(zip(records, readings_in(cases), strict=True)), defaultdict(list)
    for number, case in records.items():
        if not case["reason"] and any(film := [case[name] for name in image]):
            # Each reader may draw their own box.
            knee = case.get("side") or case.get("box", "")
            knees[*film, knee, *map(case.get, apart_by)].append(number)
    deciding = {label.removeprefix("label_") for label in main_labels(cases)}
    merged, conflicting, spare = {}, [], dict[Hashable, str]()
    for rows in knees.values():
        # Rows that repeat each other's readers are copies, and the index has a rule for those.
        if len({frozenset((r.target, r.reader, r.kind) for r in readings[n]) for n in rows}) == 1:
            continue
        given = list(dict.fromkeys(reading for number in rows for reading in readings[number]))
        if len({(r.target, r.reader, r.kind, r.blind) for r in given}) < len(given):
            conflicting += rows
            continue
        main = counted([reading for reading in given if reading.target in deciding])
        kept = next((n for n in rows if main and main[0] in readings[n]), rows[0])
        # A case is blind or not as a whole, so no label of a blind one may rest on a model.
        counting = [reading for reading in given if reading.blind or not (main and main[0].blind)]
        case = dict(records[kept])
        for name in case.keys() - {"box"}:
            case[name] = case[name] or next(filter(None, (records[n][name] for n in rows)), "")
        for label in labels:
            target, cells = label.removeprefix("label_"), [records[n][label] for n in rows]
            if any(reading.target == target for reading in given):
                case[label] = reference_label(cells, counting, target)
        case |= {"extra_blind": records[kept]["extra_blind"]} if "extra_blind" in case else {}
        merged[kept] = case | {COLUMN: as_cell(given)}
        spare |= {number: f"of {case['case']}" for number in rows if number != kept}
    cases = pd.DataFrame((records | merged).values(), cases.index, cases.columns, dtype=str)
    leave_out(cases, list(spare), ANOTHER_READING, pd.Series(spare).astype(str))
    leave_out(cases, conflicting, GRADED_TWICE)
    return cases


def reference_rule(cases: pd.DataFrame, target: str = "") -> str:
    """How the readings of the cases in use gave their labels. It is blank for a single reader.

    With no `target`, a case counts if any of its targets does.
    """
    each, readers = readings_in(cases[column_of(cases, "reason") == ""]), set()
    if target:
        each = [of_main_target(readings, target) for readings in each]
    several = differing = decided = undecided = repeats = overruled = 0
    for readings in each:
        given = [reading for reading in readings if reading.kind != "repeat"]
        readers |= {reading.reader for reading in given if reading.kind == "first"}
        targets = [[r for r in given if r.target == name] for name in {r.target for r in given}]
        firsts = [[r for r in of_target if r.kind == "first"] for of_target in targets]
        several += any(len({r.reader for r in first}) > 1 for first in firsts)
        differing += any(len({r.grade for r in first}) > 1 for first in firsts)
        decided += any(counted(of_target)[0].kind == "consensus" for of_target in targets)
        undecided += any(len({r.grade for r in counted(of_target)}) > 1 for of_target in targets)
        overruled += len({reading.blind for reading in given}) > 1
        repeats += len(given) < len(readings)
    sentences = {
        f"The labels come from {len(readers)} readers.": len(readers) > 1,
        f"{count_of(several, 'cases', 'have')} readings by several readers, who differ on "
        f"{differing}.": several,
        f"For {decided}, the label is the consensus.": decided,
        f"For {undecided} with no consensus, the label is the median of the readers' grades, and "
        "of two middle grades the one that comes first in the table.": undecided,
        f"On {overruled}, readings made with a model's answer in view give way to blind "
        "ones.": overruled,
        f"{repeats} were read again by the same reader, which changes no label.": repeats,
    }
    return " ".join(sentence for sentence, holds in sentences.items() if holds)
