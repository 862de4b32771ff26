"""Prefect flows. Prefect reads its settings when it is imported, so they are made here."""

import os

from kneeml.pipeline.exits import collect_garbage_seldom
from kneeml.workspace import Workspace
from kneeml.workspace.services import prefect_environment

collect_garbage_seldom()
for key, value in prefect_environment(Workspace()).items():
    os.environ.setdefault(key, value)
