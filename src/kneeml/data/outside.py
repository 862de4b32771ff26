"""A labelled set that is only measured on, and so has no splits."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from kneeml.data.index import build_manifest
from kneeml.errors import KneemlError
from kneeml.manifest import UNREADABLE, prefixed, used
from kneeml.params.schema import Model, Selection, Split
from kneeml.tasks import task_module


def read_outside(place: Path, shown: Path, model: Model) -> tuple[pd.DataFrame, str, list[str]]:
    """A manifest with each case's `truth`, its layout, and notes.

    Unreadable cases stay in, so that the model refuses them and they are counted.
    """
    sources = task_module(model.task, "data.sources")
    if (source := sources.read_source(place, Selection())) is None:
        raise KneemlError(f"{shown} is none of these: {sources.LAYOUTS}. Check the path.")
    source = replace(source, cases=source.cases.assign(split="test"))
    cases, _ = build_manifest(place, source, sources.fingerprint, Split())
    labels = prefixed(cases, "label_")
    column = next((c for c in (f"label_{model.label}", "label_label") if c in labels), None)
    if column is None:
        raise KneemlError(f"{shown} has no {model.label} labels. Add them to its table.")
    unreadable = cases["reason"].str.startswith(UNREADABLE)
    cases.loc[unreadable, "reason"] = ""
    allowed = task_module(model.task, "data.conventions").ALLOWED[column]
    if len(wrong := used(cases)[~used(cases)[column].isin(allowed)]):
        raise KneemlError(
            f"{shown}: the label of {wrong['case'].iloc[0]} is {wrong[column].iloc[0]!r:.40}, and "
            f"not one of {', '.join(filter(None, allowed))}. Correct these {len(wrong)} labels."
        )
    truth = cases[column].map(model.truth_of_label())
    outside = (cases["reason"] == "") & truth.isna()
    cases.loc[outside, "reason"] = f"{model.label} in none of the model's classes"
    nameless = used(cases)["person"].str.startswith("unknown-").sum()
    note = f"{nameless} cases name no person. If some share one, the intervals are too narrow."
    notes = [*source.notes, *[note] * bool(nameless)]
    return cases.assign(truth=truth.fillna(-1).astype(int)), source.layout, notes
