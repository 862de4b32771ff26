"""Who is who: from the ids in a table and in DICOM headers to one identity for each patient."""

import re
from collections.abc import Iterable
from dataclasses import fields

import pandas as pd

from kneeml.core.counts import count_of
from kneeml.core.identity import MOST_STUDIES, Visit, is_placeholder
from kneeml.data.exclusions import leave_out
from kneeml.data.manifest import NAMELESS, RANKS
from kneeml.runtime.errors import Notice

OTHER_ID = "other_id"
"""The manifest's column for a second id of the person, where a table and a header both give one."""
VISIT_COLUMNS = [field.name for field in fields(Visit)]
MOST_IMAGES, MOST_FOR_A_SOLE_ID = 60, 12
"""An id on more than this is an anonymiser's constant."""
_STAND_IN = re.compile(rf"({NAMELESS}|image-)[0-9a-f]{{12}}")  # The second is in stored exports.


def name_people(cases: pd.DataFrame, visits: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Each case's `person` and `other_id`, and notes. `visits` has what their headers state.

    Rows that share an id in the table, or one in their headers, are one person. Where the two
    disagree the rows are joined, since taking two people for one leaks nothing.
    """
    notes = []
    stated = cases["person"].where(cases["person"].map(_is_id).astype(bool), "")
    if count := (stated != cases["person"]).sum():
        notes.append(f"{count_of(count, 'rows', 'have')} an id such as N/A, which names nobody.")
    header, of_headers = _trusted_header_ids(visits.assign(stated=stated, digest=cases["digest"]))
    group = connected(stated, header)
    tabled = stated.where(stated != "").groupby(group)
    person = tabled.transform("first").fillna(header)
    if (is_joined := tabled.transform("nunique") > 1).any():
        person = person.mask(is_joined, header.where(header != "").groupby(group).transform("min"))
        notes.append(
            f"The table gives {stated[is_joined].nunique()} ids to rows whose DICOM headers name "
            f"{count_of(group[is_joined].nunique(), 'patients')}{such_as(cases[is_joined])}. "
            "Each patient counts as one person, under the header's id. If the table is right, "
            "correct the files."
        )
    several = header.where(header != "").groupby(stated).transform("nunique") > 1
    if len(rows := cases[several & (stated != "")]):
        notes.append(
            f"In the table, {count_of(rows['person'].nunique(), 'people', 'have')} several "
            f"patient ids in their DICOM headers{such_as(rows)}. The table counts. If no "
            "anonymiser gave each study a new id, check that the rows name the right files."
        )
    other = header.where(header != person, stated.where(stated != person, ""))
    if (nameless := person == "").any():
        person = person.mask(nameless, stand_ins(cases["digest"]))
        notes.append(
            f"{count_of(nameless.sum(), 'cases', 'name')} no person, in a table or in a DICOM "
            "header. If a person has several, they may fall in different splits, and intervals are "
            "then too narrow."
        )
    return pd.DataFrame({"person": person, OTHER_ID: other}, dtype=str), [*of_headers, *notes]


def stand_ins(digests: "pd.Series[str]") -> "pd.Series[str]":
    """What cases that name nobody are grouped by, so that each image counts by itself."""
    return NAMELESS + digests.str[:12]


def real_ids(people: "pd.Series[str]") -> "pd.Series[str]":
    """Blank where the index made an id up."""
    return people.mask(people.str.startswith(NAMELESS), "")


def connected(*ids: "pd.Series[str]") -> "pd.Series[int]":
    """A number for each row, shared by rows that have the same id in any one of these columns."""
    group = pd.Series(range(len(ids[0])), ids[0].index)
    while True:
        before = group
        for column in ids:
            group = group.mask(column != "", group.groupby(column).transform("min"))
        if group.equals(before):
            return group


def leave_out_later_splits(cases: pd.DataFrame, among: pd.DataFrame) -> None:
    """Of the rows in `among`, those whose person is in an earlier split too."""
    rank = among["split"].map(RANKS)
    first = rank.groupby(among["person"]).transform("min")
    for split, number in RANKS.items():
        reason = Notice("other_split", f"the person is also in {split}")
        leave_out(cases, among.index[(first == number) & (rank > number)], reason)


def _is_id(text: str) -> bool:
    # In a table, people are often numbered from 0.
    return text.isdecimal() or not (is_placeholder(text) or _STAND_IN.fullmatch(text))


def _trusted_header_ids(visits: pd.DataFrame) -> tuple["pd.Series[str]", list[str]]:
    """Blank for an id that cannot be one patient's."""
    ids = visits["patient_id"]
    visits = visits.assign(sex=visits["sex"].where(visits["sex"].isin(["F", "M"]), ""))
    columns = ["study_uid", "digest", "birth_date", "sex", "stated"]
    counts = visits[columns].where(visits[columns] != "").groupby(ids).transform("nunique")
    is_disputed = (counts["birth_date"] > 1) | (counts["sex"] > 1)
    is_sole = ids[ids != ""].nunique() == 1
    causes = {
        "is a placeholder, such as ANONYMOUS or 0": ids.map(is_placeholder).astype(bool),
        "stands with several birth dates": counts["birth_date"] > 2,
        "is shared by several people of the table": counts["stated"] > 3 - 2 * is_disputed,
        "is the same in too many studies for one patient": (counts["study_uid"] > MOST_STUDIES)
        | (counts["digest"] > (MOST_FOR_A_SOLE_ID if is_sole else MOST_IMAGES)),
    }
    notes = []
    for cause, holds in causes.items():
        if count := (holds & (ids != "")).sum():
            ids = ids.mask(holds, "")
            notes.append(
                f"In {count} cases the DICOM patient id {cause}. That is an anonymiser's constant, "
                "and names nobody. Name their people in a table, or export them with an id each."
            )
    if count := ids[is_disputed & (ids != "")].nunique():
        notes.append(
            f"{count} DICOM patient ids stand with two birth dates or two sexes. Each counts as "
            "one person. If it is two, name them in a table."
        )
    return ids, notes


def such_as(cases: pd.DataFrame) -> str:
    """By row numbers alone, since notes reach logs."""
    rows: Iterable[str] = cases["case"].str.extract(r"^row (\d+):")[0].dropna()[:5]
    return f", as in row {', '.join(rows)}" if any(rows) else ""
