"""Bringing a workspace of an older release to this one."""

import os

from kneeml.errors import KneemlError
from kneeml.workspace import Workspace
from kneeml.workspace.key import names_a_key
from kneeml.workspace.params.load import read_values
from kneeml.workspace.params.schema import FORMAT

OUTDATED = "An older kneeml made this workspace. Run `kneeml upgrade`, which keeps its models."
UPGRADING = "KNEEML_UPGRADING"
"""Set for the stages that an upgrade runs."""
UNFINISHED = "upgrade"
"""The folder in store/ that an upgrade has until it ends."""


def is_current(workspace: Workspace) -> bool:
    """In a clone of kneeml, `git pull` brings a new params.yaml, and leaves the old splits."""
    is_keyed = all(map(names_a_key, workspace.root.glob("splits/*.json")))
    return is_keyed and read_values(workspace.params_file).get("format", FORMAT) != 1


def require_current(workspace: Workspace) -> None:
    if not is_current(workspace):
        raise KneemlError(OUTDATED)


def is_upgrading() -> bool:
    return UPGRADING in os.environ
