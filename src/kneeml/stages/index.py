"""Read a data set, as it was delivered, into a manifest."""

import sys
from copy import deepcopy
from pathlib import Path

import pandas as pd

from kneeml.data.index import build_manifest
from kneeml.data.placements import load_placements
from kneeml.data.selection import limit_people
from kneeml.data.source import PHANTOM_MARK
from kneeml.data.summary import describe
from kneeml.errors import KneemlError
from kneeml.exits import without_traceback
from kneeml.manifest import About, input_key, read_csv, used, write_csv
from kneeml.params.load import load_params
from kneeml.params.schema import Params
from kneeml.paths import DatasetFiles, ModelFiles
from kneeml.tasks import task_module


def index(name: str) -> None:
    params = load_params()
    dataset, files = params.datasets[name], DatasetFiles(name)
    folder, sources = Path(dataset.path), task_module(dataset.task, "data.sources")
    source = sources.read_source(folder, dataset.select)
    if source is None:
        raise KneemlError(f"{folder} holds none of these: {sources.LAYOUTS}. Add the data again.")
    source = limit_people(source, dataset.select.limit, params.split)
    placements = load_placements(name, params.split)
    before = deepcopy(placements)
    manifest, notes = build_manifest(folder, source, sources.fingerprint, params.split, placements)

    placements.save(files.splits)
    files.folder.mkdir(parents=True, exist_ok=True)
    write_csv(manifest, files.manifest)
    About(dataset.task, source.layout, (folder / PHANTOM_MARK).exists(), notes).save(files.about)
    # Preprocessing depends on this alone, so a corrected label or split does not repeat it.
    key, cases = input_key(manifest), used(manifest)
    names = cases["case"].str.replace(r"^row \d+: |.*[/\\]", "", regex=True)
    shared = cases["digest"].groupby(names).transform("nunique") > 1
    names = names.mask(shared, names + " " + cases["digest"].str[:8])
    write_csv(cases.filter([*key, "header"]).assign(name=names).sort_values(key), files.inputs)
    print(f"{name}: {source.layout}", *describe(manifest), *notes, sep="\n")
    if len(moved := cases[before.recorded(cases).fillna(cases["split"]) != cases["split"]]):
        print(*_moves(name, moved, params), sep="\n", file=sys.stderr)


def _moves(name: str, moved: pd.DataFrame, params: Params) -> list[str]:
    lines = [
        f"WARNING: {moved['person'].nunique()} people of {name} have changed split, because "
        "`split` in params.yaml, their given split or their id has changed."
    ]
    for key in (key for key, model in params.models.items() if model.dataset == name):
        if not (scored := ModelFiles(key).report / "predictions.csv").exists():
            continue
        rows = read_csv(scored)
        was_tested = moved["person"].isin(rows["person"]) | moved["case"].isin(rows["source"])
        if count := moved["person"][was_tested & (moved["split"] != "test")].nunique():
            lines.append(
                f"WARNING: the registered model {key} was tested on {count} of them. A new version "
                "learns from them, so its test figures cannot be compared with the earlier ones. "
                "To go back, undo the change and run `dvc repro`."
            )
    return lines


if __name__ == "__main__":
    with without_traceback():
        index(sys.argv[1])
