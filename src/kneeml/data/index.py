"""From what a reader found to a manifest that accounts for every file."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd

from kneeml.data.manifest import (
    COLUMNS,
    NAMELESS,
    SPLITS,
    UNREADABLE,
    CaseReader,
    as_stored,
    input_key,
    prefixed,
    short_names,
    used,
)
from kneeml.data.placements import Placements
from kneeml.data.readers.source import (
    Source,
    is_system_file,
    unused_files,
)
from kneeml.data.summary import cautions
from kneeml.errors import Irrelevant, Refusal
from kneeml.params.schema import Split
from kneeml.progress import progress_bar
from kneeml.runtime.case import Case
from kneeml.runtime.sessions import cores

Fingerprint = Callable[[Case], dict[str, str]]
"""Decodes a case, and gives its `digest` and any further columns, or refuses it."""


def build_manifest(
    folder: Path,
    source: Source,
    fingerprint: Fingerprint,
    split: Split,
    placements: Placements | None = None,
    root: Path = Path(),
) -> tuple[pd.DataFrame, list[str]]:
    """The manifest, and notes for the user. `placements` is brought up to date."""
    columns = [*COLUMNS, *source.cases.columns.drop(list(COLUMNS), errors="ignore")]
    cases = (
        source.cases.reindex(columns=columns, fill_value="")
        .fillna("")
        .astype(str)
        .reset_index(drop=True)
    )
    unlabelled = (cases[prefixed(cases, "label_")] == "").all(axis="columns")
    cases.loc[unlabelled & (cases["reason"] == ""), "reason"] = "no label"
    found = _fingerprints(used(cases), fingerprint)
    cases.loc[found.index, found.columns] = found
    cases = as_stored(cases.fillna(""), root)

    notes = list(source.notes)
    readable = cases["reason"] == ""
    nameless = readable & (cases["person"] == "")
    if nameless.any():
        cases.loc[nameless, "person"] = NAMELESS + cases.loc[nameless, "digest"].str[:12]
        notes.append(
            f"{nameless.sum()} cases name no person, so each counts as one. If a person has "
            "several, they may fall in different splits and flatter the results."
        )
    placements = placements or Placements()
    cases.loc[readable, "split"] = placements.assign(cases[readable], split)
    duplicates = _duplicates(cases[readable])
    cases.loc[duplicates.index, "reason"] = duplicates
    manifest = pd.concat([cases, _other_files(folder, source)], ignore_index=True)
    return manifest.fillna(""), notes + placements.notes() + cautions(used(cases))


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
            return fingerprint(CaseReader().read(row))
        except Irrelevant as refusal:
            return {"reason": str(refusal)}
        except Refusal as refusal:
            return {"reason": f"{UNREADABLE}{refusal}"}

    # The two knees of a film share one decoding.
    files = prefixed(cases, "file_")
    distinct, found = cases[files].drop_duplicates(), []
    with (
        ThreadPoolExecutor(cores()) as pool,
        progress_bar("Indexing", len(distinct), "case") as bar,
    ):
        for columns in pool.map(one, distinct.to_dict("records")):
            found.append(columns)
            bar.update()
    by_files = distinct.join(pd.DataFrame(found, distinct.index, dtype=str))
    return cases[files].merge(by_files, "left").set_axis(cases.index).drop(columns=files)


def _duplicates(cases: pd.DataFrame) -> "pd.Series[str]":
    """Reasons for leaving copies out. The copy in train stays, so test data is never seen."""
    reasons: dict[int, str] = {}
    key = input_key(cases)
    for _, copies in cases[cases.duplicated(key, keep=False)].groupby(key):
        if len(copies[prefixed(cases, "label_")].drop_duplicates()) > 1:
            names = ", ".join(copies["case"].head(5))
            reasons |= dict.fromkeys(copies.index, f"copies with different labels: {names}")
        else:
            rank = copies["split"].map({split: i for i, split in enumerate(SPLITS)})
            first, *rest = rank.sort_values(kind="stable").index
            reasons |= dict.fromkeys(rest, f"duplicate: of {copies['case'][first]}")
    return pd.Series(list(reasons.values()), list(reasons), dtype=str)


def _other_files(folder: Path, source: Source) -> pd.DataFrame:
    others = unused_files(folder, source.cases, source.tables)
    reasons = ["system file" if is_system_file(path) else "not part of a case" for path in others]
    return pd.DataFrame({"case": [p.as_posix() for p in others], "reason": reasons}, dtype=str)
