"""The commands that set a workspace up lose none of the user's files."""

import shutil
import subprocess
import sys

import pytest

from kneeml.errors import KneemlError
from kneeml.pipeline.create import create_workspace
from kneeml.pipeline.datasets import add
from kneeml.pipeline.params_entries import remove
from kneeml.pipeline.params_file import write_preset
from kneeml.workspace.params.schema import Selection
from tests.helpers import crop, save, set_params, snapshot
from tests.stages import command


@pytest.fixture
def mine(workspace):
    return workspace.root / "data/mine"


def knees(folder, count=6, seed=0):
    for number in range(count):
        save(folder / str(number % 2 * 2) / f"{number}.png", crop(seed + number))
    return folder


@pytest.mark.parametrize("replace", [False, True])
def test_data_that_the_user_put_under_data_is_used_where_it_is_and_never_deleted(
    workspace, mine, replace
):
    before = snapshot(knees(mine))
    add(workspace, mine, select=Selection(limit=2), replace=replace)
    assert workspace.params().datasets["mine"].select.limit == 2
    assert "Kept 6 files" in remove(workspace, "mine")[-1]
    assert snapshot(mine) == before


def test_only_copied_files_are_replaced_and_removed(workspace, mine, tmp_path):
    add(workspace, knees(tmp_path / "mine"))
    save(mine / "notes.docx", "theirs")
    save(mine / "0/4.png", edited := b"retouched")
    shutil.rmtree(tmp_path / "mine")
    assert "Kept 2 files" in " ".join(
        add(workspace, knees(tmp_path / "mine", 2, seed=9), replace=True).lines
    )
    assert set(snapshot(mine)) == {"0/0.png", "2/1.png", "0/4.png", "notes.docx"}
    with pytest.raises(KneemlError, match="has changed since kneeml wrote it"):
        add(workspace, knees(tmp_path / "mine"), replace=True)
    remove(workspace, "mine")
    assert snapshot(mine) == {"0/4.png": edited, "notes.docx": b"theirs"}


def test_a_folder_of_unknown_origin_is_set_aside_by_replace(workspace, mine, tmp_path):
    before = snapshot(knees(mine))
    notes = add(workspace, knees(tmp_path / "mine", 2, seed=9), replace=True).lines
    assert "store/replaced/mine.bak" in notes[1]
    assert snapshot(workspace.root / "store/replaced/mine.bak") == before
    assert snapshot(mine) == snapshot(tmp_path / "mine")


def test_a_copy_that_a_new_table_names_is_an_input(workspace, mine, tmp_path):
    add(workspace, knees(tmp_path / "mine"))
    before = snapshot(mine)
    table = save(tmp_path / "t/mine.csv", f"path,label\n{mine}/0/0.png,0")
    with pytest.raises(KneemlError, match="one of the inputs"):
        add(workspace, table, replace=True)
    assert snapshot(mine) == before


def test_a_copy_that_another_data_set_reads_stays(workspace, mine, tmp_path):
    add(workspace, knees(tmp_path / "mine"))
    add(workspace, mine, "other", link=True)
    remove(workspace, "mine")
    assert len(snapshot(mine)) == 6


def test_a_link_takes_the_place_of_no_file(workspace, tmp_path):
    save(workspace.root / "linked/mine", "theirs")
    with pytest.raises(KneemlError, match="no link"):
        add(workspace, knees(tmp_path / "mine"), link=True)


def test_each_preset_keeps_a_backup_of_its_own(workspace):
    set_params({"xray.recipe.train.epochs": 77}, workspace.params_file)
    edited = workspace.params_file.read_text()
    write_preset(workspace, "cpu")
    assert "params.yaml.2.bak" in " ".join(write_preset(workspace, "best"))
    assert (workspace.root / "params.yaml.bak").read_text() == edited


def test_init_among_dot_files_commits_and_changes_none_of_them(tmp_path):
    for name in (".env", ".ssh/key", ".gitignore"):
        save(tmp_path / name, "theirs")
    before = snapshot(tmp_path)
    create_workspace(tmp_path, "demo")
    assert subprocess.run(["git", "check-ignore", "-q", "data/a.dcm"], cwd=tmp_path).returncode == 0
    tracked = subprocess.check_output(["git", "ls-files"], cwd=tmp_path, text=True).split()
    assert "dvc.yaml" in tracked
    assert not before.keys() & tracked
    assert snapshot(tmp_path).items() >= before.items()


def test_init_recommends_only_what_this_install_can_run(tmp_path, monkeypatch):
    assert "`dvc repro`" in command(tmp_path, "init", "lab")
    monkeypatch.setitem(sys.modules, "torch", None)
    advice = command(tmp_path, "init", "lab")
    assert "full install" in advice
    assert not [words for words in ("`kneeml", "`dvc") if words in advice]


def test_init_leaves_another_dvc_project_and_a_workspaces_own_files(tmp_path):
    save(tmp_path / "other/dvc.yaml", "stages: {}")
    with pytest.raises(KneemlError, match="another DVC project"):
        create_workspace(tmp_path / "other", "demo")
    assert list(snapshot(tmp_path / "other")) == ["dvc.yaml"]
    create_workspace(tmp_path / "lab", "demo")
    save(tmp_path / "lab/src/.gitignore", "theirs")
    create_workspace(tmp_path / "lab", "demo")
    assert (tmp_path / "lab/src/.gitignore").read_text() == "theirs"
