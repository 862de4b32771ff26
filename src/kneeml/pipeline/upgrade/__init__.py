"""Bringing a workspace of an older release to this one."""

import os

from kneeml.errors import KneemlError
from kneeml.params.load import read_values
from kneeml.params.schema import FORMAT
from kneeml.workspace import Workspace

OUTDATED = "An older kneeml made this workspace. Run `kneeml upgrade`, which keeps its models."
UPGRADING = "KNEEML_UPGRADING"
"""Set for the stages that an upgrade runs."""


def is_current(workspace: Workspace) -> bool:
    """The format of params.yaml is the last thing that an upgrade changes."""
    return bool(read_values(workspace.params_file).get("format", FORMAT) != 1)


def require_current(workspace: Workspace) -> None:
    if not is_current(workspace):
        raise KneemlError(OUTDATED)


def is_upgrading() -> bool:
    return UPGRADING in os.environ
