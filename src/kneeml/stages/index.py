"""Read a data set, as it was delivered, into a manifest."""

import sys
from pathlib import Path

from kneeml.data.index import build_manifest
from kneeml.data.selection import limit_people
from kneeml.data.source import PHANTOM_MARK
from kneeml.data.summary import describe
from kneeml.errors import KneemlError, without_traceback
from kneeml.manifest import About, input_key, used, write_csv
from kneeml.params.load import load_params
from kneeml.paths import DatasetFiles
from kneeml.tasks import task_module


def index(name: str) -> None:
    params = load_params()
    dataset, files = params.datasets[name], DatasetFiles(name)
    folder, sources = Path(dataset.path), task_module(dataset.task, "data.sources")
    source = sources.read_source(folder, dataset.select)
    if source is None:
        raise KneemlError(f"{folder} holds none of these: {sources.LAYOUTS}. Add the data again.")
    source = limit_people(source, dataset.select.limit, params.split)
    manifest, notes = build_manifest(folder, source, sources.fingerprint, params.split)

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


if __name__ == "__main__":
    with without_traceback():
        index(sys.argv[1])
