"""From what a reader found to a manifest that accounts for every file."""

import hashlib
import re
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd
from pydicom import Dataset

from kneeml.core.key import plain_hash
from kneeml.data.exclusions import NOT_BLIND, UNREADABLE, leave_out, leave_out_copies, reason_cells
from kneeml.data.manifest import (
    COLUMNS,
    RANKS,
    as_stored,
    column_of,
    input_key,
    main_labels,
    prefixed,
    short_names,
    used,
)
from kneeml.data.people import (
    OTHER_ID,
    VISIT_COLUMNS,
    leave_out_later_splits,
    name_people,
)
from kneeml.data.placements import Placements
from kneeml.data.readers.source import Source, unused_files
from kneeml.data.readers.xray.exposures import without_repeats
from kneeml.data.readings import combine_readings, is_blind
from kneeml.data.rows import CaseReader
from kneeml.data.splits import Needs, draw_splits
from kneeml.data.summary import cautions
from kneeml.errors import Irrelevant, Refusal
from kneeml.runtime.case import Case
from kneeml.runtime.errors import Notice
from kneeml.runtime.folders import is_system_file
from kneeml.runtime.imaging.dicom import text
from kneeml.runtime.progress import progress_bar
from kneeml.runtime.sessions import cores
from kneeml.runtime.visits import header_of, visit_in
from kneeml.workspace.params.schema import Split

Fingerprint = Callable[[Case], dict[str, str]]
"""Decodes a case, and gives its `digest` and any further columns, or refuses it."""


def build_manifest(
    folder: Path,
    source: Source,
    fingerprint: Fingerprint | None,
    split: Split,
    placements: Placements | None = None,
    root: Path = Path(),
    needs: Callable[[pd.DataFrame], list[Needs]] = lambda _: [],
) -> tuple[pd.DataFrame, list[str]]:
    """The manifest, and notes for the user. `placements` is brought up to date."""
    cases, notes = describe_cases(source, fingerprint)
    stated = column_of(source.cases, "person").to_numpy()
    cases, placements = as_stored(cases, root), placements or Placements()
    readable = used(cases)
    cases.loc[readable.index, "split"] = placements.assign(readable, split, needs(readable))
    cases = without_copies(cases)
    # A table that puts its own person in two splits is for the checks to refuse.
    by_header = (cases["person"] != stated).groupby(cases["person"]).transform("any")
    leave_out_later_splits(cases, used(cases[by_header]))
    is_scored = (cases["reason"] == "") & cases["split"].isin(["val", "test"])
    leave_out(cases, is_scored & ~is_blind(cases), NOT_BLIND)
    manifest = with_other_files(cases, folder, source)
    return manifest, notes + placements.notes() + cautions(used(cases))


def describe_cases(
    source: Source, fingerprint: Fingerprint | None
) -> tuple[pd.DataFrame, list[str]]:
    """The source's cases with their digests and people, and notes for the user.

    Without a `fingerprint` no file is read, and a hash of its path stands for its digest.
    """
    columns = [*COLUMNS, *source.cases.columns.drop(list(COLUMNS), errors="ignore")]
    cases = (
        source.cases.reindex(columns=columns, fill_value="")
        .fillna("")
        .astype(str)
        .reset_index(drop=True)
    )
    unlabelled = (cases[main_labels(cases)] == "").all(axis="columns")
    leave_out(cases, unlabelled & (cases["reason"] == ""), Notice("no_label", "no label"))
    decoded = _fingerprints(used(cases), fingerprint) if fingerprint else _unread(used(cases))
    visits = decoded.reindex(columns=VISIT_COLUMNS, fill_value="").astype(str).fillna("")
    decoded = decoded.drop(columns=VISIT_COLUMNS, errors="ignore")
    cases.loc[decoded.index, decoded.columns] = decoded
    readable = used(cases := cases.fillna(""))
    people, of_people = name_people(readable, visits.loc[readable.index])
    people = people if any(people[OTHER_ID]) else people[["person"]]
    cases.loc[people.index, people.columns] = people
    cases, of_readings = combine_readings(cases.fillna(""))
    cases = without_repeats(cases) if fingerprint else cases
    return cases, [*source.notes, *of_people, *of_readings]


def without_copies(cases: pd.DataFrame) -> pd.DataFrame:
    """The copy in train stays, so test data is never seen."""
    cases, rows, key = cases.copy(), used(cases), input_key(cases)
    for _, copies in rows[rows.duplicated(key, keep=False)].groupby(key):
        if (blind := is_blind(copies)).any():
            leave_out(cases, copies.index[~blind], NOT_BLIND)
            copies = copies[blind]
        ranked = copies.sort_values("split", key=lambda splits: splits.map(RANKS), kind="stable")
        leave_out_copies(cases, ranked[:1], ranked[1:])
    return cases


def with_other_files(cases: pd.DataFrame, folder: Path, source: Source) -> pd.DataFrame:
    others = unused_files(folder, source.cases, source.tables)
    reasons = ["system file" if is_system_file(path) else "not part of a case" for path in others]
    rows = pd.DataFrame({"case": [p.as_posix() for p in others], "reason": reasons}, dtype=str)
    return pd.concat([cases, rows.assign(reason_code="no_case")], ignore_index=True).fillna("")


def list_inputs(manifest: pd.DataFrame) -> pd.DataFrame:
    """All that preprocessing depends on, so that a corrected label or split does not repeat it."""
    key, cases = input_key(manifest), used(manifest)
    names = short_names(cases)
    shared = cases["digest"].groupby(names).transform("nunique") > 1
    names = names.mask(shared, names + " " + cases["digest"].str[:8])
    return cases.filter([*key, "header"]).assign(name=names).sort_values(key)


def _fingerprints(cases: pd.DataFrame, fingerprint: Fingerprint) -> pd.DataFrame:
    def one(row: Mapping[Any, str]) -> dict[str, str]:
        try:
            return fingerprint(case := CaseReader().read(row)) | _stated_in(header_of(case))
        except Irrelevant as refusal:
            return reason_cells(refusal.reason)
        except Refusal as refusal:
            return reason_cells(UNREADABLE, str(refusal))

    # The two knees of a film share one decoding.
    files = prefixed(cases, "file_")
    distinct, decoded = cases[files].drop_duplicates(), []
    with (
        ThreadPoolExecutor(cores()) as pool,
        progress_bar("Indexing", len(distinct), "case") as bar,
    ):
        for columns in pool.map(one, distinct.to_dict("records")):
            decoded.append(columns)
            bar.update()
    by_files = distinct.join(pd.DataFrame(decoded, distinct.index, dtype=str))
    return cases[files].merge(by_files, "left").set_axis(cases.index).drop(columns=files)


def _stated_in(header: Dataset) -> dict[str, str]:
    """The visit, which only serves to name people, and what a report says of the patients."""
    born, seen, age = text(header, "PatientBirthDate"), text(header, "StudyDate"), 0
    if stated := re.fullmatch(r"(\d{1,3}) ?Y?", text(header, "PatientAge")):
        age = int(stated[1])
    # Anonymisers leave an age of 0, or a birth in 1900.
    if not age and re.fullmatch(r"\d{8} \d{8}", f"{born} {seen}") and born > "19010101":
        age = (int(seen) - int(born)) // 10_000
    scanner = (text(header, keyword) for keyword in ("Manufacturer", "ManufacturerModelName"))
    return asdict(visit_in(header)) | {
        "header_age": str(age) if 0 < age <= 110 else "",
        "header_sex": text(header, "PatientSex"),
        "header_scanner": " ".join(filter(None, scanner)),
    }


def _unread(cases: pd.DataFrame) -> pd.DataFrame:
    paths = cases[prefixed(cases, "file_")].to_numpy()
    return pd.DataFrame(
        {"digest": [plain_hash(" ".join(row)) for row in paths]}, cases.index, dtype=str
    )


def limit_people(source: Source, limit: int | None, split: Split) -> Source:
    """Keep `limit` people: first one for each label in each split, then others at random."""
    if limit is None:
        return source
    cases = source.cases.assign(**{n: column_of(source.cases, n) for n in ("person", "split")})
    kept = used(cases).copy()
    # A case with no person stands for one, by its row: a table's paths change when it is copied.
    kept["person"] = kept["person"].where(kept["person"] != "", kept["case"].str.split(":").str[0])
    kept["split"] = draw_splits(kept, split)
    kept = kept.sort_values("person", key=lambda people: people.map(_draw), kind="stable")
    is_repeat = kept.duplicated(["split", *main_labels(kept)])
    people = kept["person"][is_repeat.sort_values(kind="stable").index].unique()[:limit]
    beyond = Notice("not_selected", "beyond the limit of people")
    leave_out(cases, kept.index[~kept["person"].isin(people)], beyond)
    return replace(source, cases=cases, sparse=True)


def _draw(person: str) -> str:
    return hashlib.sha256(f"limit:{person}".encode()).hexdigest()
