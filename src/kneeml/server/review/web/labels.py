"""`kneeml review --export`."""

from collections.abc import Sequence
from pathlib import Path

from kneeml.errors import KneemlError
from kneeml.outputs import writing_file
from kneeml.server.review.export import export_labels
from kneeml.server.review.graders import load_graders
from kneeml.server.review.store import DATABASE, Store
from kneeml.workspace import Workspace


def write_labels(
    workspace: Workspace, folder: Path, models: Sequence[str], reader: str, path: Path
) -> str:
    if not (folder / DATABASE).exists():
        raise KneemlError(
            f"{folder} holds no review. Run this where you reviewed, or give --folder."
        )
    store, graders = Store(folder), list(load_graders(workspace, models[-1:]).values())
    reader = store.reader_named(reader)
    named = [one for one in graders if one.name in models]
    labelled = [one for one in graders if store.history(reader, one.question)]
    with writing_file(path, inputs=[folder]) as draft:
        table, note = export_labels(workspace, store, (named or labelled or graders)[0], reader)
        draft.write_bytes(table.encode())
    return note
