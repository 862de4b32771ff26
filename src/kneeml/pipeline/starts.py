"""DVC cannot see the registry, so the models that others start from are written down for it."""

import json
from contextlib import suppress

from kneeml.data.trained_on import FILE
from kneeml.errors import KneemlError
from kneeml.files import write_whole
from kneeml.prediction.packages import stated_id
from kneeml.registry.lookup import find_package
from kneeml.runtime.bundle import BUNDLE
from kneeml.workspace import Workspace


def write_starts(workspace: Workspace) -> dict[str, str]:
    """Gives the id of each that exists."""
    names = {model.start_from for model in workspace.params().models.values() if model.start_from}
    ids, starts = {}, {}
    for name in sorted(names):
        with suppress(KneemlError):  # The cohort stage says what to do.
            package = find_package(workspace, name)
            ids[name] = stated_id(package)
            trained_on = json.loads((package / BUNDLE / FILE).read_text())
            starts[name] = {"id": ids[name], "trained_on": trained_on}
    text = json.dumps(starts)
    if not workspace.starts.exists() or workspace.starts.read_text() != text:
        write_whole(workspace.starts, text)
    return ids
