"""The cases that one model learns from and is measured on."""

import hashlib

import pandas as pd

from kneeml.errors import KneemlError
from kneeml.manifest import SPLITS, corrected, input_key, prefixed, read_csv
from kneeml.params.schema import Model
from kneeml.paths import DatasetFiles


def load_cohort(model: Model) -> pd.DataFrame:
    """The manifest, with each case's `truth` (its class's number) and `row` in the arrays.

    `reason` now also covers dropped cases and labels in no class. `refusal` is preprocessing's.
    """
    files = DatasetFiles(model.dataset)
    if not files.prepared.exists():
        raise KneemlError(f"{files.prepared} is missing. Run `dvc repro preprocess` first.")
    manifest, prepared = read_csv(files.manifest), read_csv(files.prepared)
    key = input_key(manifest)
    prepared["row"] = prepared.index
    found = prepared[[*key, "row", "refusal", "dropped", *prefixed(prepared, "corrected_")]]
    cohort = corrected(manifest.merge(found, "left", on=key, validate="m:1"))
    cohort.loc[(cohort["reason"] == "") & (cohort["dropped"] == "yes"), "reason"] = cohort[
        "refusal"
    ]
    cohort["truth"] = cohort[f"label_{model.label}"].map(model.truth_of_label())
    outside = (cohort["reason"] == "") & cohort["truth"].isna()
    cohort["in_no_class"] = outside & (cohort[f"label_{model.label}"] != "")
    cohort.loc[outside, "reason"] = f"{model.label} in none of the model's classes"
    cohort = cohort.fillna({"row": -1, "truth": -1, "refusal": ""})
    cohort = cohort.astype({"row": int, "truth": int})
    for split in SPLITS:
        if prepared_part(cohort, split)["truth"].nunique() < model.classes_needed(split):
            raise KneemlError(
                f"Preprocessing refused every {split} case of a class. "
                f"The `refusal` column of {files.prepared} says why."
            )
    return cohort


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


def folds(cases: pd.DataFrame, count: int) -> "pd.Series[int]":
    """Each case's fold. People stay whole, and are dealt out by their classes in turn."""
    people = cases.groupby("person")["truth"].agg(["max", "min"])
    people["draw"] = [hashlib.sha256(f"fold:{name}".encode()).hexdigest() for name in people.index]
    dealt = people.sort_values(["max", "min", "draw"], ascending=False).index
    return cases["person"].map({person: number % count for number, person in enumerate(dealt)})
