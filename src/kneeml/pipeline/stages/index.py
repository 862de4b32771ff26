"""Read a data set, as it was delivered, into a manifest."""

import pandas as pd

from kneeml.data.index import list_inputs
from kneeml.data.manifest import SPLITS, About, read_csv, used, write_csv
from kneeml.data.summary import describe
from kneeml.errors import LOG
from kneeml.pipeline.indexing import index_dataset
from kneeml.workspace import Workspace
from kneeml.workspace.params.schema import Params


def index(workspace: Workspace, name: str) -> None:
    params, files = workspace.params(), workspace.dataset(name)
    indexed = index_dataset(workspace, name, params.models.values())
    manifest, notes, layout = indexed.manifest, indexed.notes, indexed.source.layout
    indexed.after.save(files.splits)
    write_csv(manifest, files.manifest)
    write_csv(list_inputs(manifest), files.inputs)
    About(params.datasets[name].task, layout, indexed.is_phantom, notes).save(files.about)

    cases = used(manifest)
    moved = cases[indexed.before.recorded(cases).fillna(cases["split"]) != cases["split"]]
    for note in notes + _warn_of_moves(workspace, params, name, moved):
        LOG.warning("%s", note)
    counts = ", ".join(f"{(cases['split'] == split).sum()} in {split}" for split in SPLITS)
    print(f"{name}: {layout}", *describe(manifest), sep="\n")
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
