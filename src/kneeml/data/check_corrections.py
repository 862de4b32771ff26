"""Refusing a wrong correction before any stage runs, and without decoding an image."""

import re

import pandas as pd

from kneeml.data.corrections import match_lines, read_lines
from kneeml.data.index import limit_people
from kneeml.data.manifest import prefixed, read_csv, short_names, used
from kneeml.data.rows import OPTIONS
from kneeml.data.tasks import task_named
from kneeml.errors import KneemlError
from kneeml.workspace import Workspace
from kneeml.workspace.params.schema import Dataset, Params, Split

# The index adds a part of the digest to a name that several images have.
_DIGEST = re.compile(r" [0-9a-f]{8}$")


def check_corrections(workspace: Workspace, params: Params, name: str) -> None:
    dataset, files = params.datasets[name], workspace.dataset(name)
    header = task_named(dataset.task).conventions.CORRECTIONS
    if not files.corrections.exists() or files.corrections.read_bytes().strip() == header.encode():
        return
    options = task_named(dataset.task).sheet.corrected_options
    lines = read_lines(files.corrections, options, header)
    if not lines or (cases := _cases(workspace, dataset, params.split)) is None:
        return
    names = set(cases["name"].str.normalize("NFC"))
    # Only decoding could tell which image a digest means, so preprocessing judges those lines.
    lines = [line for line in lines if not _has_digest(line.name, names)]
    match_lines(lines, cases.drop_duplicates(["name", *(o for o in OPTIONS if o in cases)]))

    # Files of one name may be copies, which count as one. The last index knows.
    counts = cases.drop_duplicates(prefixed(cases, "file_"))["name"].value_counts()
    indexed = list(read_csv(files.inputs)["name"]) if files.inputs.exists() else []
    told_apart = {_DIGEST.sub("", name) for name in indexed} - set(indexed)
    for line in lines:
        if line.name in told_apart and counts.get(line.name, 0) > 1:
            raise KneemlError(
                f"{line.where}: {counts[line.name]} cases have this name. Copy the whole name, "
                "with the code after it, from the contact sheet."
            )


def _has_digest(name: str, names: set[str]) -> bool:
    exact = name.removeprefix("[").removesuffix("]")
    return exact not in names and _DIGEST.sub("", exact) in names


def _cases(workspace: Workspace, dataset: Dataset, split: Split) -> pd.DataFrame | None:
    """The cases in use, under the names that the index will give them."""
    sources = task_named(dataset.task).reader
    if (source := sources.read_source(workspace.root / dataset.path, dataset.select)) is None:
        return None  # The index stage says why.
    cases = used(limit_people(source, dataset.select.limit, split).cases)
    return cases.assign(name=short_names(cases))
