"""Where models' files go when workspaces share a registry, or move."""

import shutil
from pathlib import Path
from urllib.parse import urlparse

import pytest

from kneeml.errors import KneemlError
from kneeml.registry.store import experiment_id, open_store
from kneeml.workspace import MLFLOW_FILES, Workspace
from tests.end_to_end.services import postgres


def log(workspace, model="knee"):
    """Where a new run's file went, and the run."""
    store = open_store(workspace)
    run = store.create_run(experiment_id(store, model)).info
    store.log_text(run.run_id, "weights", "model.txt")
    return file_of(workspace, run.run_id), run.run_id


def file_of(workspace, run_id):
    uri = open_store(workspace).get_run(run_id).info.artifact_uri
    file = Path(urlparse(uri).path, "model.txt")
    assert file.exists()
    return file


def test_workspaces_on_one_sqlite_file_keep_their_files_beside_it(
    workspace, store, tmp_path, monkeypatch
):
    first, second = Workspace(tmp_path / "first"), Workspace(tmp_path / "second")
    workspace.params_file.unlink()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{workspace.database}")
    # Release 2 kept an experiment's files in the workspace that had made it.
    (first.root / MLFLOW_FILES).mkdir(parents=True)
    open_store(first).create_experiment("old", (first.root / MLFLOW_FILES).as_uri())
    old_file, old_run = log(first, "old")

    for sharer, model in [(first, "knee"), (second, "knee"), (second, "other")]:
        assert log(sharer, model)[0].is_relative_to(workspace.root)
    assert file_of(second, old_run) == old_file
    assert old_file.is_relative_to(first.root)
    with pytest.raises(KneemlError, match=r"another workspace.*set KNEEML_ARTIFACT_ROOT"):
        log(second, "old")

    monkeypatch.setenv("KNEEML_ARTIFACT_ROOT", str(tmp_path / "shared"))
    for sharer in (second, first):
        assert log(sharer, "old")[0].is_relative_to(tmp_path / "shared")
    assert file_of(second, old_run) == old_file


def test_a_copied_or_moved_workspace_reads_and_writes_its_own_files(workspace, store, tmp_path):
    run_id = log(workspace)[1]
    copy = Workspace(shutil.copytree(workspace.root, tmp_path / "copy"))
    moved = Workspace(workspace.root.rename(tmp_path / "moved"))
    for place in (copy, moved):
        assert file_of(place, run_id).is_relative_to(place.root)
        assert log(place)[0].is_relative_to(place.root)


@pytest.mark.slow
def test_a_second_workspace_on_postgres_needs_a_shared_place(tmp_path, monkeypatch):
    first, second = Workspace(tmp_path / "first"), Workspace(tmp_path / "second")
    with postgres("mlflow") as (uri,):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
        for model in ("knee", "knee", "other"):
            assert log(first, model)[0].is_relative_to(first.root)
        # On another machine, a workspace can have the first one's path.
        first.root.rename(tmp_path / "out of reach")
        for sharer, model in [(second, "knee"), (second, "new"), (first, "knee")]:
            with pytest.raises(KneemlError, match="set KNEEML_ARTIFACT_ROOT"):
                log(sharer, model)
        monkeypatch.setenv("KNEEML_ARTIFACT_ROOT", str(tmp_path / "shared"))
        for model in ("knee", "new"):
            assert log(second, model)[0].is_relative_to(tmp_path / "shared")
