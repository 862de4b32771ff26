"""Reading a workspace's data set and placing its people, for the index stage and for a plan."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass

import pandas as pd

from kneeml.data.index import build_manifest
from kneeml.data.placements import Placements, load_placements, record_placements
from kneeml.data.readers.source import PHANTOM_MARK, Source
from kneeml.data.selection import limit_people
from kneeml.data.tasks import task_named
from kneeml.errors import KneemlError
from kneeml.pipeline.needs import needs_of
from kneeml.workspace import Workspace
from kneeml.workspace.params.schema import Model


@dataclass(frozen=True)
class Indexed:
    source: Source
    is_phantom: bool
    manifest: pd.DataFrame
    notes: list[str]
    before: Placements
    after: Placements


def index_dataset(
    workspace: Workspace, name: str, models: Iterable[Model], decode: bool = True
) -> Indexed:
    """The split is mended for `models`. Without `decode`, no image or header is read."""
    params = workspace.params()
    dataset = params.datasets[name]
    folder, reader = workspace.root / dataset.path, task_named(dataset.task).reader
    source = reader.read_source(folder, dataset.select)
    if source is None:
        raise KneemlError(f"{folder} holds none of these: {reader.LAYOUTS}. Add the data again.")
    source = limit_people(source, dataset.select.limit, params.split)
    record_placements(workspace, name, params.split)
    before, is_phantom = load_placements(workspace, name), (folder / PHANTOM_MARK).exists()
    manifest, notes = build_manifest(
        folder,
        source,
        reader.fingerprint if decode else None,
        params.split,
        after := deepcopy(before),
        workspace.root,
        needs_of(workspace, [] if is_phantom else models, dataset.select),
    )
    return Indexed(source, is_phantom, manifest, notes, before, after)
