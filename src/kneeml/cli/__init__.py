"""Arguments in, text out. Each command imports what it needs, so that `--help` is quick."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from kneeml.workspace import Workspace

AnyModel = Annotated[
    str, typer.Argument(help="starter, a registered name, a models:/ URI or a folder.")
]
Labelled = Annotated[Path, typer.Argument(help="Labelled cases: a folder, a zip file or a table.")]


def here() -> "Workspace":
    """Commands work on the current folder."""
    from kneeml.workspace import Workspace

    return Workspace()


@contextmanager
def to_change() -> Iterator["Workspace"]:
    """The same, once it is this command's turn to change it."""
    from kneeml.pipeline.lock import changing
    from kneeml.pipeline.upgrade import UNFINISHED, require_current

    with changing(workspace := here()):
        if not (workspace.store / UNFINISHED).exists():  # An upgrade may stop at faulty data.
            require_current(workspace)
        yield workspace
