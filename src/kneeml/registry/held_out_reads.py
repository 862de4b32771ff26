"""How many models have been scored on a test split. The best of many is flattered."""

from collections.abc import Iterable

from kneeml.files import write_whole
from kneeml.workspace import Workspace


def note_test_reads(workspace: Workspace, datasets: Iterable[str], models: Iterable[str]) -> int:
    """Record these models' ids, and count all that any of the test splits has seen."""
    folders = [workspace.home.store / "test_reads" / name for name in datasets]
    for model in models:
        for folder in folders:
            write_whole(folder / model, "")
    return len({path.name for folder in folders for path in folder.glob("[!.]*")})
