"""What `make run` does: take phantoms or the data that it was given, and run the pipeline."""

import sys
from pathlib import Path

from kneeml.errors import KneemlError
from kneeml.pipeline.datasets import Untrainable, add
from kneeml.pipeline.exits import without_traceback
from kneeml.pipeline.lock import changing
from kneeml.pipeline.params_entries import holds_phantoms, remove
from kneeml.pipeline.phantoms import add_phantoms
from kneeml.pipeline.repro import run_briefly
from kneeml.pipeline.upgrade import require_current
from kneeml.workspace import CORRECTIONS, DATA, Workspace


def bring_data(workspace: Workspace, data: str) -> list[str]:
    for folder in (DATA, CORRECTIONS):
        (workspace.root / folder).mkdir(exist_ok=True)
    if not data:
        listed = workspace.params().datasets.values()
        present = [dataset for dataset in listed if (workspace.root / dataset.path).exists()]
        has_real = not all(holds_phantoms(workspace, dataset) for dataset in present)
        return [] if has_real else add_phantoms(workspace)
    lines = add(workspace, Path(data).expanduser())
    params = workspace.params()
    drawn = [name for name, found in params.datasets.items() if holds_phantoms(workspace, found)]
    if len(drawn) < len(params.datasets):
        for name in drawn:
            lines += remove(workspace, name)
    return lines


def quickstart(workspace: Workspace, data: str) -> None:
    with changing(workspace):
        require_current(workspace)
        for line in bring_data(workspace, data):
            if isinstance(line, Untrainable):
                raise KneemlError(line)
            print(line, flush=True)
    if not run_briefly(workspace):
        sys.exit(f"The pipeline stopped. {workspace.store / 'logs/repro.log'} has its output.")
    if workspace.params().models:
        # MLflow takes seconds to load, and the first line should not wait for it.
        from kneeml.registry.overview import overview
        from kneeml.registry.store import open_store

        print(*overview(open_store(workspace), briefly=True), sep="\n")


if __name__ == "__main__":
    with without_traceback():
        quickstart(Workspace(), sys.argv[1])
