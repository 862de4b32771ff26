"""Prefect flows. Prefect reads its settings when it is imported, so they are made here."""

import os

from kneeml.pipeline.exits import free_memory_seldom
from kneeml.workspace import Workspace
from kneeml.workspace.services import prefect_environment

free_memory_seldom()
for key, value in prefect_environment(Workspace()).items():
    os.environ.setdefault(key, value)
# No flow uses a block, and listing their kinds takes a temporary server seconds.
os.environ.setdefault("PREFECT_SERVER_REGISTER_BLOCKS_ON_START", "false")
os.environ.setdefault("PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION", "false")
