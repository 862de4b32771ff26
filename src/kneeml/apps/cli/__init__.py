"""Arguments in, text out. Each command imports what it needs, so that `--help` is quick."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kneeml.workspace import Workspace

ANY_MODEL = "starter, a registered name, a models:/ URI or a folder."


def here() -> "Workspace":
    """Commands work on the current folder."""
    from kneeml.workspace import Workspace

    return Workspace()
