"""Reading a workspace's data set and placing its people, for the index stage and for a plan."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass

import pandas as pd

from kneeml.data.index import build_manifest, limit_people
from kneeml.data.people import real_ids
from kneeml.data.placements import Placements, load_placements, record_placements
from kneeml.data.readers.source import PHANTOM_MARK, Source
from kneeml.data.readings import is_blind
from kneeml.data.splits import Needs
from kneeml.data.tasks import task_named
from kneeml.data.trained_on import MARKS, TrainedOn, marks_of
from kneeml.errors import KneemlError
from kneeml.registry.lookup import find_package
from kneeml.workspace import Workspace
from kneeml.workspace.key import find_key
from kneeml.workspace.params.schema import Model, Selection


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
    # A model of several data sets may find in the others what this one lacks.
    models = [model for model in models if model.datasets == [name]]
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


def needs_of(
    workspace: Workspace, models: Iterable[Model], select: Selection
) -> Callable[[pd.DataFrame], list[Needs]]:
    """What each model asks of the split of a data set's readable cases."""
    params = workspace.params()

    def of_model(model: Model, cases: pd.DataFrame) -> Needs:
        labels = cases.get(f"label_{model.label}", pd.Series("", cases.index))
        truth = labels.map(model.truth_of_label()).fillna(-1).astype(int)
        can_judge = is_blind(cases)
        for parent in params.parents(model):
            # One that this pipeline has yet to train is for the cohort stage to name.
            with suppress(KneemlError):
                seen = TrainedOn.load(find_package(workspace, parent))
                marked = cases.assign(
                    person_id=real_ids(cases["person"]), own_ids="yes" if select.own_ids else ""
                )
                marked[MARKS] = marks_of(marked, find_key(workspace), marked[:0])
                can_judge &= ~seen.in_training(marked)
        return Needs(list(model.classes), truth, can_judge, params.gate.min_cases)

    return lambda cases: [of_model(model, cases) for model in models]
