"""Read a data set, as it was delivered, into a manifest."""

from copy import deepcopy

import pandas as pd

from kneeml.data.index import build_manifest, list_inputs
from kneeml.data.manifest import SPLITS, About, read_csv, used, write_csv
from kneeml.data.placements import load_placements, record_placements
from kneeml.data.readers.source import PHANTOM_MARK
from kneeml.data.selection import limit_people
from kneeml.data.summary import describe
from kneeml.data.tasks import task_named
from kneeml.errors import LOG, KneemlError
from kneeml.params.schema import Params
from kneeml.pipeline.needs import needs_of
from kneeml.workspace import Workspace


def index(workspace: Workspace, name: str) -> None:
    params = workspace.params()
    dataset, files = params.datasets[name], workspace.dataset(name)
    folder, reader = workspace.root / dataset.path, task_named(dataset.task).reader
    source = reader.read_source(folder, dataset.select)
    if source is None:
        raise KneemlError(f"{folder} holds none of these: {reader.LAYOUTS}. Add the data again.")
    source = limit_people(source, dataset.select.limit, params.split)
    record_placements(workspace, name, params.split)
    placements, is_phantom = load_placements(workspace, name), (folder / PHANTOM_MARK).exists()
    # A model of several data sets may find in the others what this one lacks.
    models = [m for m in params.models.values() if m.sources == [name] and not is_phantom]
    needs = needs_of(workspace, models, dataset.select)
    before = deepcopy(placements)
    manifest, notes = build_manifest(
        folder, source, reader.fingerprint, params.split, placements, workspace.root, needs
    )
    placements.save(files.splits)
    write_csv(manifest, files.manifest)
    write_csv(list_inputs(manifest), files.inputs)
    About(dataset.task, source.layout, is_phantom, notes).save(files.about)

    cases = used(manifest)
    moved = cases[before.recorded(cases).fillna(cases["split"]) != cases["split"]]
    for note in notes + _warn_of_moves(workspace, params, name, moved):
        LOG.warning("%s", note)
    counts = ", ".join(f"{(cases['split'] == split).sum()} in {split}" for split in SPLITS)
    print(f"{name}: {source.layout}", *describe(manifest), sep="\n")
    print(f"Indexed {len(cases)} cases: {counts}. Left out {len(manifest) - len(cases)}.")


def _warn_of_moves(
    workspace: Workspace, params: Params, name: str, moved: pd.DataFrame
) -> list[str]:
    if moved.empty:
        return []
    lines = [
        f"WARNING: {moved['person'].nunique()} people of {name} have changed split, because "
        "`split` in params.yaml or their given split has changed, or several proved to be one."
    ]
    for model in params.models_on(name):
        if not (scored := workspace.model(model).report / "predictions.csv").exists():
            continue
        rows = read_csv(scored)
        people = rows["person"].str.removeprefix(f"{name}/")
        was_tested = moved["person"].isin(people) | moved["case"].isin(rows["source"])
        if count := moved["person"][was_tested & (moved["split"] != "test")].nunique():
            lines.append(
                f"WARNING: the registered model {model} was tested on {count} of them. A new "
                "version learns from them, so its test figures cannot be compared with the earlier "
                "ones. To go back, undo the change and run `dvc repro`."
            )
    return lines
