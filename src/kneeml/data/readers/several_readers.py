"""Tables of several readers: wide, with a column for each, or long, with a row for each."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd

from kneeml.core.reading import Reading
from kneeml.core.target import FURTHER_TARGETS
from kneeml.data.manifest import column_of, prefixed
from kneeml.data.readers.header import plain
from kneeml.data.readers.own_table import row_numbers
from kneeml.data.readers.source import Source
from kneeml.data.readers.tables import Table, whole_number
from kneeml.data.readings import (
    COLUMN,
    as_cell,
    grade_in,
    is_blind,
    one_case_per_knee,
    readings_in,
    reference_label,
    reference_rule,
)
from kneeml.errors import KneemlError
from kneeml.runtime.case import SIDE_OF
from kneeml.runtime.imaging.sides import side_in

Kind = Literal["first", "repeat", "consensus"]
Clean = Callable[[str, "pd.Series[str]"], "pd.Series[str]"]
"""From a target and its cells as people write them to a manifest's labels."""
LABEL_ROLE = re.compile(r"label(?:_(left|right))?(?:_(consensus|reader_\w+))?")
_WHO = "reader|rater|radiologist|observer|grader"
_NAME_COLUMN = re.compile(rf"({_WHO}|annotator)(_?(id|name|no|initials))?|(read|graded)_by")
_KIND_COLUMN = re.compile(r"(reading_)?kind|read(ing)?_type")
_ROUND = "read|reading|round|session"
_ROUND_COLUMN = re.compile(rf"({_ROUND})(_?(no|number))?")
_KINDS: dict[str, Kind] = {"": "first", "first": "first", "repeat": "repeat", "reread": "repeat"}
_KINDS |= {"consensus": "consensus", "adjudicated": "consensus"}
_CONSENSUS = re.compile("consensus|adjudicat", re.IGNORECASE)
_KL = re.compile(r"(?<![a-z])(k_(and_)?l|klg|kellgren(_and)?(_lawrence)?)(?![a-z])")
# `R1` is no reader, since it may be a right knee.
_READER = re.compile(
    r"(?<![a-z])(consensus|adjudicated|final"
    rf"|(?:{_WHO}|rad)_?(?P<id>\d+|[a-km-qs-z]))(?![a-z\d])"
)
_SITTING = re.compile(
    rf"(?<![a-z\d])((?P<again>repeat|re_?read|retest|(second|2nd)_({_ROUND})|({_ROUND})_?2)"
    rf"|(first|1st)_({_ROUND})|({_ROUND})_?1)(?![a-z\d])"
)
_TARGETS = {frozenset(name.split("_")): name for name in FURTHER_TARGETS}


@dataclass(frozen=True)
class Heading:
    """What a header such as `Reader 1 KL left` says."""

    target: str
    """Blank if it names none. `label` is the table's main one."""
    side: str
    reader: str
    """`reader_1`, `consensus`, or blank."""
    is_repeat: bool = False

    @property
    def kind(self) -> Kind:
        if self.reader == "consensus":
            return "consensus"
        return "repeat" if self.is_repeat else "first"

    @property
    def role(self) -> str:
        """For `--column`, if it holds the main target."""
        side = {"L": "left", "R": "right"}.get(self.side)
        return "_".join(filter(None, ["label", side, self.reader]))


_CONSENSUS_ALONE = Heading("", "", "consensus")


def read_heading(header: str) -> Heading | None:
    """With another word, as in `KL 24m`, it is no label's."""
    name = _KL.sub("kl", plain(re.sub("(?<=[a-z])(?=[A-Z])|(?<=KL)(?=[A-Za-z])", " ", header)))
    name, reader, is_repeat = name.removesuffix("_0_4"), "", False
    if named := _READER.search(name):
        reader = f"reader_{named['id']}" if named["id"] else "consensus"
        name = name.replace(named[0], "", 1)
        if named["id"] and (sitting := _SITTING.search(name)):
            name, is_repeat = name.replace(sitting[0], "", 1), bool(sitting["again"])
    words = set(name.split("_")) - {"", "knee", "score", "g"}
    sides = {word: side for word in words if (side := side_in(word.upper()))}
    words -= set(sides)
    if words <= {"kl", "grade", "label"}:
        target = "grade" if words - {"label"} else "".join(words)
    elif not (target := _TARGETS.get(frozenset(words - {"grade", "label", "tear"}), "")):
        return None
    side = "".join(sides.values())
    return Heading(target, side, reader, is_repeat) if side in ("", "L", "R") else None


def reading_columns(table: Table, targets: Mapping[str, str]) -> list[str]:
    """Those that say who gave a grade, or hold one reader's."""
    return [*filter(None, _long_columns(table)), *_wide_columns(table, targets)]


def with_readings(table: Table, source: Source, targets: Mapping[str, str], clean: Clean) -> Source:
    """Each case with the readings of its row, and with labels where only readers have columns.

    `targets` has the manifest's name for each that a `Heading` of this task may state.
    """
    wide, cases, notes = _wide_columns(table, targets), source.cases.copy(), list(source.notes)
    if cases.empty or not (wide or any(_long_columns(table))):
        return source
    rows, who = row_numbers(cases), _who_read(table)
    names = {name for name, kind in who.values() if kind == "first"}
    is_long = len(names) > 1 and table.cells.duplicated(_knee_columns(table)).any()
    roles = set(filter(LABEL_ROLE.fullmatch, table.form.required))
    is_only_readers = bool(roles) and roles <= set(wide)
    each: list[list[Reading]] = [[] for _ in rows]
    labelled = [label.removeprefix("label_") for label in prefixed(cases, "label_")]
    for target in dict.fromkeys([*labelled, *(heading.target for heading in wide.values())]):
        label, role = f"label_{target}", "label" if target == targets["label"] else target
        columns = {name: heading for name, heading in wide.items() if heading.target == target}
        written: list[tuple[Heading, pd.Series[str]]] = []
        if has_column := target in labelled and not (role == "label" and is_only_readers):
            stated = read_heading(table.select.columns.get(role, "")) or Heading("", "", "")
            if stated.reader and stated.kind != "consensus":
                continue  # The user chose one reader's grades.
            if not is_long:
                columns, stated, remarks = _beside_labels(table, role, columns, stated)
                notes += remarks
            written.append((replace(stated, side=""), cases[label]))
        for name, heading in columns.items():
            cells = clean(target, table.cells[name])[rows].set_axis(cases.index)
            is_its_side = column_of(cases, "side").eq(heading.side) | (not heading.side)
            written.append((heading, cells.where(is_its_side, "")))
        for heading, cells in written:
            for readings, cell, row, blind in zip(each, cells, rows, is_blind(cases), strict=True):
                if (grade := grade_in(cell, target)) is not None:
                    reader = heading.reader.replace("_", " ") or who[row][0]
                    kind = who[row][1] if heading.kind == "first" else heading.kind
                    readings.append(Reading("", "", target, grade, reader, blind, kind))
        if not has_column or (is_long and columns):
            by_case = zip(zip(*(cells for _, cells in written), strict=True), each, strict=True)
            cases[label] = [reference_label(texts, given, target) for texts, given in by_case]
    return replace(source, cases=cases.assign(**{COLUMN: list(map(as_cell, each))}), notes=notes)


def _beside_labels(
    table: Table, role: str, columns: dict[str, Heading], stated: Heading
) -> tuple[dict[str, Heading], Heading, list[str]]:
    """A plain column of labels stays the label. Gives the others, its own heading, and notes."""
    notes = [
        f"{table.headers[name]} is not the label, since another column is. If it should be, give "
        f'--column "{role}={table.headers[name]}".'
        for name, heading in columns.items()
        if heading.kind == "consensus"
    ]
    columns = {name: heading for name, heading in columns.items() if heading.kind != "consensus"}
    if columns and not stated.reader:
        notes.append(f"Beside the readers' columns, the {role} is taken as their consensus.")
    return columns, _CONSENSUS_ALONE if columns else stated, notes


def with_rows_combined(table: Table, source: Source) -> Source:
    """Once each row has its files: one case for each knee, and a note on how it got its label."""
    if COLUMN not in (cases := source.cases):
        return source
    # Rows that disagree on the person stay apart until the index has joined the two.
    cases = one_case_per_knee(cases, prefixed(cases, "file_"), apart_by=("person", "split"))
    each = readings_in(cases)
    if any((h := read_heading(name)) and h.kind == "consensus" for name in table.cells.columns):
        _refuse_flags(table, each)
    given = {(reading.reader, reading.kind) for readings in each for reading in readings}
    if len(given) < 2 and "repeat" not in {kind for _, kind in given}:
        return replace(source, cases=cases.drop(columns=COLUMN))
    rule = reference_rule(cases)
    return replace(source, cases=cases, notes=[*filter(None, [rule]), *source.notes])


def _refuse_flags(table: Table, each: list[list[Reading]]) -> None:
    """A column called Consensus may only say whether the readers agreed."""
    values, overruled = set(), []
    for readings in each:
        first, consensus = (
            [r.grade for r in readings if (r.target, r.kind) == ("grade", kind)]
            for kind in ("first", "consensus")
        )
        values |= set(consensus)
        if consensus and len(first) > 1 and len(set(first)) == 1:
            overruled.append(consensus[0] != first[0])
    if values <= {0, 1} and sum(overruled) > len(overruled) / 2:
        raise KneemlError(
            f"{table.path}: the consensus is only ever 0 or 1, and differs from what the readers "
            "agree on, so it seems to be no grade. Give that column another header."
        )


def _wide_columns(table: Table, targets: Mapping[str, str]) -> dict[str, Heading]:
    """Those that hold one reader's grades, or the consensus."""
    columns, form, chosen = {}, table.form, table.select.columns
    holds_both = {"left", "right"} <= {word for role in form.required for word in role.split("_")}
    for name in table.cells.columns:
        if (role := LABEL_ROLE.fullmatch(name)) and name in form.required:
            if role[2]:
                columns[name] = Heading(targets["label"], SIDE_OF[role[1] or ""], role[2])
        elif (heading := read_heading(name)) and heading.reader and name not in form.roles:
            # A bare `Reader 1` may hold a name, and a yes-or-no `Consensus` whether they agreed.
            is_bare = heading.reader == "consensus" and _long_columns(table)[0]
            target = targets.get(heading.target or ("grade" if is_bare else ""))
            is_refused = target == targets["label"] and chosen.get(heading.role) == ""
            if target and not is_refused and (heading.side or not holds_both):
                columns[name] = replace(heading, target=target)
    return columns


def _long_columns(table: Table) -> list[str]:
    """Those of the reader, the kind of reading and its round. Each is blank if there is none."""
    free = [name for name in table.cells.columns if name not in table.form.roles]
    reader, kind, sitting = (
        next(filter(pattern.fullmatch, free), "")
        for pattern in (_NAME_COLUMN, _KIND_COLUMN, _ROUND_COLUMN)
    )
    # Columns of these names can mean other things.
    has_kinds = any(word and word.lower() in _KINDS for word in column_of(table.cells, kind))
    has_rounds = reader and column_of(table.cells, sitting).map(whole_number).str.isdecimal().all()
    return [reader, kind if has_kinds else "", sitting if has_rounds and not has_kinds else ""]


def _knee_columns(table: Table) -> list[str]:
    return [name for name in (table.form.required[0], "person", "side") if name in table.cells]


def _who_read(table: Table) -> dict[int, tuple[str, Kind]]:
    """By row, the reader and the kind of reading."""
    reader, kind, sitting = _long_columns(table)
    names, words = column_of(table.cells, reader).map(whole_number), column_of(table.cells, kind)
    if len(wrong := words.index[~words.str.lower().isin(_KINDS)]):
        raise KneemlError(
            f"{table.path}, row {wrong[0]}: write first, repeat or consensus under "
            f"{table.headers[kind]}. If the column means something else, give it another header."
        )
    names = names.groupby(names.str.normalize("NFKC").str.casefold()).transform("first")
    kinds = words.str.lower().map(_KINDS).mask(names.str.contains(_CONSENSUS), "consensus")
    if sitting:
        rounds = table.cells[sitting].map(whole_number).astype(float)
        knee = [names, *(table.cells[name] for name in _knee_columns(table))]
        is_later = rounds > rounds.groupby(knee).transform("min")
        kinds = kinds.mask(is_later & (kinds == "first"), "repeat")
    names = names.mask(names.str.isdecimal(), "reader " + names).replace("", "an unnamed reader")
    names = names.mask(kinds == "consensus", "consensus")
    return dict(zip(table.cells.index, zip(names, kinds, strict=True), strict=True))
