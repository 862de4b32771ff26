"""What `make run` does: take phantoms or the data that it was given, and run the pipeline."""

import sys
from pathlib import Path

from kneeml.pipeline.datasets import add
from kneeml.pipeline.exits import free_memory_seldom, without_traceback
from kneeml.pipeline.lock import changing
from kneeml.pipeline.params_entries import holds_phantoms, phantom_data, remove
from kneeml.pipeline.phantoms import add_phantoms
from kneeml.pipeline.plan import Added
from kneeml.pipeline.processes import run_briefly
from kneeml.workspace import CORRECTIONS, DATA, Workspace


def bring_data(workspace: Workspace, data: str) -> Added:
    for folder in (DATA, CORRECTIONS):
        (workspace.root / folder).mkdir(exist_ok=True)
    if not data:
        paths = [dataset.path for dataset in workspace.params().datasets.values()]
        present = [path for path in paths if (workspace.root / path).exists()]
        has_real = not all(holds_phantoms(workspace, path) for path in present)
        return Added([] if has_real else add_phantoms(workspace))
    added = add(workspace, Path(data).expanduser())
    if len(drawn := phantom_data(workspace)) < len(workspace.params().datasets):
        for name in drawn:
            added.lines += remove(workspace, name)
    return added


def quickstart(workspace: Workspace, data: str) -> None:
    with changing(workspace):
        bring_data(workspace, data).tell()
    run_briefly(workspace)
    if workspace.params().models:
        # MLflow takes seconds to load, and the first line should not wait for it.
        from kneeml.registry.overview import overview
        from kneeml.registry.store import open_store

        print(*overview(open_store(workspace), briefly=True), sep="\n")


if __name__ == "__main__":
    free_memory_seldom()
    with without_traceback():
        quickstart(Workspace(), sys.argv[1])
