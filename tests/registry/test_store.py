import os
import shutil
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import Engine, event

from kneeml.errors import KneemlError
from kneeml.registry.store import experiment_id, open_store
from tests.helpers import in_another_process, save


def killed_after(workspace, words):
    @event.listens_for(Engine, "after_cursor_execute")
    def die(_connection, _cursor, statement, *_):
        if words in statement:
            os._exit(9)

    open_store(workspace)


@pytest.mark.parametrize("words", ["ADD COLUMN", "CREATE TABLE _alembic_tmp"])
def test_a_store_opens_after_a_kill_while_it_was_created(workspace, words):
    assert in_another_process(killed_after, workspace, words) == 9
    client = open_store(workspace)
    assert client.get_experiment(experiment_id(client, "knees")).name == "knees"
    assert [path.name for path in workspace.root.glob("*mlflow.db*")] == ["mlflow.db"]


def test_a_damaged_registry_or_one_of_another_mlflow_gets_its_remedy(workspace, empty_database):
    save(workspace.database, "no database" * 100)
    with pytest.raises(KneemlError, match=r"mlflow.db is damaged.*move it away"):
        open_store(workspace)
    shutil.copy(empty_database, workspace.database)
    with closing(sqlite3.connect(workspace.database)) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'later'")
    with pytest.raises(KneemlError, match=r"another MLflow.*mlflow db upgrade sqlite"):
        open_store(workspace)
