import shutil

import pytest

from kneeml.registry.store import open_store
from kneeml.workspace import Workspace


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """MLflow takes seconds to build one."""
    workspace = Workspace(tmp_path_factory.mktemp("registry"))
    open_store(workspace)
    return workspace.database


@pytest.fixture
def store(workspace, empty_database):
    shutil.copy(empty_database, workspace.database)
    return open_store(workspace)
