"""The cases that one model learns from and is measured on."""

import hashlib
import json
from collections.abc import Collection, Mapping
from pathlib import Path

import pandas as pd

from kneeml.core.identity import Knee, Person
from kneeml.data.arrays import Arrays
from kneeml.data.exclusions import DUPLICATE, NOT_BLIND, SEEN, TWO_KNEES, leave_out
from kneeml.data.manifest import (
    RANKS,
    SPLITS,
    About,
    column_of,
    corrected,
    input_key,
    labelled,
    located,
    prefixed,
    read_csv,
    read_manifest,
    used,
)
from kneeml.data.people import OTHER_ID, connected, leave_out_later_splits, real_ids
from kneeml.data.readings import is_blind
from kneeml.data.tasks import task_named
from kneeml.data.trained_on import MARKS, TrainedOn, marks_of
from kneeml.errors import KneemlError
from kneeml.migrations.manifest import with_codes
from kneeml.runtime.errors import Notice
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
    for parent, seen in (parents := seen_by_parents(workspace, model)).items():
        is_scored = (cohort["reason"] == "") & (cohort["split"] != "train")
        reason = Notice(SEEN, f"{parent} was trained on it")
        leave_out(cohort, is_scored & seen.in_training(cohort), reason)
    for split in SPLITS:
        if prepared_part(cohort, split)["truth"].nunique() < model.classes_needed(split):
            places = " and ".join(str(prepared) for _, prepared in tables.values())
            unseen = f" that {' or '.join(parents)} was not trained on" if parents else ""
            raise KneemlError(
                f"The {split} split lacks a class. Add cases{unseen}. If preprocessing refused "
                f"them, the `refusal` column of {places} says why."
            )
    for label in model.also:
        if labelled(learnable(cohort, "train"), label)["truth"].nunique() < 2:
            raise KneemlError(
                f"The train split lacks two classes of {label}. Add such cases, or take it out of "
                "the model's `also` in params.yaml."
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


def seen_by_parents(workspace: Workspace, model: Model) -> dict[str, TrainedOn]:
    """Whom its start and each teacher have seen, as the check stage wrote it down."""
    starts = json.loads(workspace.starts.read_text("utf-8")) if workspace.starts.exists() else {}
    known = [
        name for name in workspace.params().parents(model) if isinstance(starts.get(name), dict)
    ]
    return {name: TrainedOn.parse(starts[name]["trained_on"]) for name in known}


def _with_own_ids(workspace: Workspace) -> list[str]:
    return [name for name, entry in workspace.params().datasets.items() if entry.select.own_ids]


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
    sides = column_of(cases, "side").fillna("")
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
        manifest, prepared = read_manifest(paths[0]), with_codes(read_csv(paths[1]), "refusal")
        key = input_key(manifest)
        prepared["row"] = first_row + prepared.index
        kept = [*prefixed(prepared, "corrected_"), *prefixed(prepared, "found_sequence_")]
        outcomes = prepared[[*key, "row", "refusal", "refusal_code", "dropped", *kept]]
        cases = corrected(manifest.merge(outcomes, "left", on=key, validate="m:1"))
        scope = name if name in own_ids else ""
        ids = real_ids(cases["person"]).map(lambda text, s=scope: text and str(Person(text, s)))
        parts.append(cases.assign(dataset=name, person_id=ids, own_ids=scope and "yes"))
        first_row += len(prepared)
    cohort = pd.concat(parts, ignore_index=True).fillna({"row": -1}).astype({"row": int}).fillna("")
    # A label that could be either knee's is the data's fault, and must not count against a model.
    is_unfit = (cohort["dropped"] == "yes") | (cohort["refusal_code"] == TWO_KNEES.code)
    unfit = cohort[(cohort["reason"] == "") & is_unfit]
    cohort.loc[unfit.index, ["reason", "reason_code"]] = unfit[["refusal", "refusal_code"]].values
    if len(tables) > 1:
        cohort = _joined(cohort)
    if model.leave_out:
        _set_site_apart(cohort, model.leave_out)
    if len(tables) > 1:
        leave_out_later_splits(cohort, used(cohort))
    return with_truth(cohort, cohort[f"label_{model.label}"], model)


def with_truth(cases: pd.DataFrame, labels: "pd.Series[str]", model: Model) -> pd.DataFrame:
    """`truth` is the class's number, or -1 for a label in no class, whose case is left out."""
    truth = labels.map(model.truth_of_label())
    outside = (cases["reason"] == "") & truth.isna()
    cases = cases.assign(truth=truth.fillna(-1).astype(int), in_no_class=outside & (labels != ""))
    leave_out(cases, outside, Notice("no_class", f"{model.label} in none of the model's classes"))
    return cases


def _joined(cohort: pd.DataFrame) -> pd.DataFrame:
    """An id names one person in all data sets that share ids. An image counts in one set alone."""
    ranked = used(cohort).sort_values("split", key=lambda splits: splits.map(RANKS), kind="stable")
    owner = ranked.groupby("digest")["dataset"].transform("first")
    copies = owner[owner != ranked["dataset"]]
    leave_out(cohort, copies.index, DUPLICATE, "of an image in " + copies)

    within = cohort["dataset"] + "/" + cohort["person"]
    other = column_of(cohort, OTHER_ID).where(cohort["own_ids"] == "", "")
    # One data set's table may use the id that another has in its headers.
    linked = other.where(other != "", cohort["person_id"])
    group = connected(within, cohort["person_id"], linked, cohort["digest"])
    given = column_of(cohort, "extra_site")
    return cohort.assign(
        person=within.groupby(group).transform("first"),
        extra_site=given.where(given != "", cohort["dataset"]),
    )


def _set_site_apart(cohort: pd.DataFrame, site: str) -> None:
    """Its cases form a split of their own. A site's name, or a data set's, selects them."""
    sites = cohort.get("extra_site", cohort["dataset"])
    there = (sites.str.upper() == site.upper()) | (cohort["dataset"] == site.lower())
    usable = cohort["reason"] == ""
    if not (there & usable).any():
        known = ", ".join(sorted(set(sites[usable]) - {""})[:20])
        raise KneemlError(f"params.yaml: leave_out names no site of this model. It has: {known}.")
    also = usable & ~there & cohort["person"].isin(cohort.loc[there & usable, "person"])
    cohort.loc[there & usable, "split"] = OUTSIDE
    reason = Notice("other_split", "the person is also at the site that is left out")
    leave_out(cohort, also, reason)
    leave_out(cohort, there & usable & ~is_blind(cohort), NOT_BLIND)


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
    if (sites := column_of(cases, "extra_site")).nunique() > 1:
        known = known.assign(site=sites)
    hashed = hashlib.sha256(known.to_csv(index=False).encode(errors="surrogateescape"))
    for row in cases["row"]:
        hashed.update(arrays[row].data)
    return hashed.hexdigest()[:16]


def hash_sites(cases: pd.DataFrame) -> str:
    """A severity score learns thresholds for each. It is empty where there is one site."""
    numbers, sites = pd.factorize(column_of(cases, "extra_site").str.upper())
    return hashlib.sha256(numbers.tobytes()).hexdigest()[:16] if len(sites) > 1 else ""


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
