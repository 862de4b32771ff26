"""The cases that one model learns from and is measured on."""

import hashlib
import json
from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from kneeml.core.identity import Knee, Person
from kneeml.data.arrays import Arrays
from kneeml.data.findings import labelled
from kneeml.data.manifest import SPLITS, About, corrected, input_key, located, prefixed, read_csv
from kneeml.data.people import OTHER_ID, connected, in_a_later_split, real_ids
from kneeml.data.readings import NOT_BLIND, TWO_KNEES, is_blind
from kneeml.data.tasks import task_named
from kneeml.data.trained_on import MARKS, TrainedOn, marks_of
from kneeml.errors import KneemlError
from kneeml.workspace import Workspace
from kneeml.workspace.key import find_key
from kneeml.workspace.params.schema import Model

OUTSIDE = "outside"
"""The split of a site that is left out."""


def load_cohort(workspace: Workspace, model: Model) -> pd.DataFrame:
    tables = {}
    for name in model.datasets:
        if not (files := workspace.dataset(name)).prepared.exists():
            raise KneemlError(f"{files.prepared} is missing. Run `dvc repro preprocess` first.")
        tables[name] = files.manifest, files.prepared
    cohort = located(read_cohort(tables, model, _with_own_ids(workspace)), workspace.root)
    cohort[MARKS] = marks_of(cohort, find_key(workspace), known_cases(workspace, True))
    if seen := seen_by_start(workspace, model):
        is_scored = (cohort["reason"] == "") & (cohort["split"] != "train")
        cohort.loc[is_scored & seen.in_training(cohort), "reason"] = known_to_start(model)
    for split in SPLITS:
        if prepared_part(cohort, split)["truth"].nunique() < model.classes_needed(split):
            places = " and ".join(str(prepared) for _, prepared in tables.values())
            unseen = f" that {model.start_from} was not trained on" if seen else ""
            raise KneemlError(
                f"The {split} split lacks a class. Add cases{unseen}. If preprocessing refused "
                f"them, the `refusal` column of {places} says why."
            )
        for label in model.also:
            if labelled(prepared_part(cohort, split), label)["truth"].nunique() < 2:
                raise KneemlError(
                    f"The {split} split lacks a class of {label}. Add such cases, or take it out "
                    "of the model's `also` in params.yaml."
                )
    return cohort


def known_cases(workspace: Workspace, only_shared_ids: bool = False) -> pd.DataFrame:
    """The ids and digests in the workspace's data sets, and in the cases of its adapted models."""
    apart = _with_own_ids(workspace) if only_shared_ids else ()
    paths = [files.manifest for files in workspace.datasets() if files.folder.name not in apart]
    tables = [pd.DataFrame(columns=["person_id", OTHER_ID, "digest"], dtype=str)]
    for table in map(read_csv, [*paths, *workspace.gated_cases()]):
        table = table.assign(person_id=table.get("person_id", table["person"]))
        tables.append(table.reindex(columns=tables[0].columns, fill_value=""))
    return pd.concat(tables, ignore_index=True)


def seen_by_start(workspace: Workspace, model: Model) -> TrainedOn | None:
    """Whom the model that it starts from has seen, as the check stage wrote it down."""
    starts = json.loads(workspace.starts.read_text()) if workspace.starts.exists() else {}
    start = starts.get(model.start_from)
    return TrainedOn.parse(start["trained_on"]) if isinstance(start, dict) else None


def known_to_start(model: Model) -> str:
    """The reason for leaving out a case of someone whom its `start_from` model learnt from."""
    return f"{model.start_from} was trained on it"


def _with_own_ids(workspace: Workspace) -> list[str]:
    return [name for name, its in workspace.params().datasets.items() if its.select.own_ids]


def load_arrays(workspace: Workspace, model: Model) -> Arrays:
    return Arrays(*(workspace.dataset(name).arrays for name in model.datasets))


def is_phantom(workspace: Workspace, model: Model) -> bool:
    return any(About.load(workspace.dataset(name).about).phantom for name in model.datasets)


def published_for(workspace: Workspace, model: Model) -> tuple[dict[str, float], str]:
    """A published figure stands beside ours only on the same data set."""
    if is_phantom(workspace, model):
        return {}, ""
    return task_named(model.task).conventions.published(model, layouts_of(workspace, model))


def layouts_of(workspace: Workspace, model: Model) -> list[str]:
    return [About.load(workspace.dataset(name).about).layout for name in model.datasets]


def knee_ids(cases: pd.DataFrame) -> "pd.Series[str]":
    """Shared by one knee's images at several visits. A case with no side stands alone."""
    sides = cases["side"].fillna("") if "side" in cases else pd.Series("", cases.index)
    sides = sides.where(sides != "", cases.index.to_series().astype(str))
    knees = map(Knee, map(Person, cases["person"]), sides)
    return pd.Series(list(map(str, knees)), cases.index, dtype=str)


def read_cohort(
    tables: Mapping[str, tuple[Path, Path]], model: Model, own_ids: Collection[str] = ()
) -> pd.DataFrame:
    """From each data set's manifest and prepared table, the manifests as one, with more columns.

    `truth` is the class's number, and `row` the case's place in the arrays. `reason` now also
    covers dropped cases and labels in no class. `refusal` is preprocessing's. `person` is what to
    group by, and `person_id` what to show. The data sets in `own_ids` number their patients apart.
    """
    parts, first_row = [], 0
    for name, paths in tables.items():
        manifest, prepared = map(read_csv, paths)
        key = input_key(manifest)
        prepared["row"] = first_row + prepared.index
        kept = [*prefixed(prepared, "corrected_"), *prefixed(prepared, "found_sequence_")]
        found = prepared[[*key, "row", "refusal", "dropped", *kept]]
        cases = corrected(manifest.merge(found, "left", on=key, validate="m:1"))
        scope = name if name in own_ids else ""
        ids = real_ids(cases["person"]).map(lambda text, s=scope: text and str(Person(text, s)))
        parts.append(cases.assign(dataset=name, person_id=ids, own_ids=scope and "yes"))
        first_row += len(prepared)
    cohort = pd.concat(parts, ignore_index=True).fillna({"row": -1}).astype({"row": int}).fillna("")
    # A label that could be either knee's is the data's fault, and must not count against a model.
    is_unfit = (cohort["dropped"] == "yes") | (cohort["refusal"] == TWO_KNEES)
    dropped = (cohort["reason"] == "") & is_unfit
    cohort.loc[dropped, "reason"] = cohort["refusal"]
    if len(tables) > 1:
        cohort = _joined(cohort)
    if model.leave_out:
        cohort = _with_site_left_out(cohort, model.leave_out)
    if len(tables) > 1:
        twice = in_a_later_split(cohort[cohort["reason"] == ""])
        cohort.loc[twice.index, "reason"] = twice

    labels = cohort[f"label_{model.label}"]
    truth = labels.map(model.truth_of_label())
    outside = (cohort["reason"] == "") & truth.isna()
    cohort.loc[outside, "reason"] = f"{model.label} in none of the model's classes"
    return cohort.assign(truth=truth.fillna(-1).astype(int), in_no_class=outside & (labels != ""))


def _joined(cohort: pd.DataFrame) -> pd.DataFrame:
    """An id names one person in all data sets that share ids. An image counts in one set alone."""
    cases = cohort[cohort["reason"] == ""]
    ranked = cases.sort_values("split", key=lambda splits: splits.map(SPLITS.index), kind="stable")
    owner = ranked.groupby("digest")["dataset"].transform("first")
    copies = owner[owner != ranked["dataset"]]
    cohort.loc[copies.index, "reason"] = "duplicate: of an image in " + copies

    within = cohort["dataset"] + "/" + cohort["person"]
    other = cohort.get(OTHER_ID, pd.Series("", cohort.index)).where(cohort["own_ids"] == "", "")
    # One data set's table may use the id that another has in its headers.
    linked = other.where(other != "", cohort["person_id"])
    group = connected(within, cohort["person_id"], linked, cohort["digest"])
    given = cohort.get("extra_site", pd.Series("", cohort.index))
    return cohort.assign(
        person=within.groupby(group).transform("first"),
        extra_site=given.where(given != "", cohort["dataset"]),
    )


def _with_site_left_out(cohort: pd.DataFrame, site: str) -> pd.DataFrame:
    """Its cases form a split of their own. A site's name, or a data set's, selects them."""
    sites = cohort.get("extra_site", cohort["dataset"])
    there = (sites.str.upper() == site.upper()) | (cohort["dataset"] == site.lower())
    usable = cohort["reason"] == ""
    if not (there & usable).any():
        known = ", ".join(sorted(set(sites[usable]) - {""})[:20])
        raise KneemlError(f"params.yaml: leave_out names no site of this model. It has: {known}.")
    also = usable & ~there & cohort["person"].isin(cohort.loc[there & usable, "person"])
    return cohort.assign(
        split=cohort["split"].mask(there & usable, OUTSIDE),
        reason=cohort["reason"]
        .mask(also, "the person is also at the site that is left out")
        .mask(there & usable & ~is_blind(cohort), NOT_BLIND),
    )


def part(cohort: pd.DataFrame, split: str) -> pd.DataFrame:
    return cohort[(cohort["reason"] == "") & (cohort["split"] == split)]


def prepared_part(cohort: pd.DataFrame, split: str) -> pd.DataFrame:
    """Those of a split that have an array."""
    cases = part(cohort, split)
    return cases[cases["refusal"] == ""]


def learnable(cohort: pd.DataFrame, split: str) -> pd.DataFrame:
    """Those of a split that have an array, with those whose label is in no class."""
    usable = ((cohort["reason"] == "") | cohort["in_no_class"]) & (cohort["refusal"] == "")
    return cohort[usable & (cohort["split"] == split)]


def hash_cases(cases: pd.DataFrame, arrays: Arrays, model: Model) -> str:
    """Of all that a network can learn from these cases, in their order."""
    known = cases[["person", f"label_{model.label}", "truth", *(f"label_{x}" for x in model.also)]]
    hashed = hashlib.sha256(known.to_csv(index=False).encode(errors="surrogateescape"))
    for row in cases["row"]:
        hashed.update(arrays[row].data)
    return hashed.hexdigest()[:16]


def hash_training_data(cohort: pd.DataFrame, arrays: Arrays, model: Model) -> dict[str, str]:
    return {
        split: hash_cases(learnable(cohort, split), arrays, model) for split in ("train", "val")
    }


def folds(cases: pd.DataFrame, count: int) -> "pd.Series[int]":
    """Each case's fold. People stay whole, and are dealt out by their classes in turn."""
    people = cases.groupby("person")["truth"].agg(["max", "min"])
    people["draw"] = [hashlib.sha256(f"fold:{name}".encode()).hexdigest() for name in people.index]
    dealt = people.sort_values(["max", "min", "draw"], ascending=False).index
    return cases["person"].map({person: number % count for number, person in enumerate(dealt)})
