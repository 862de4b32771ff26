import shutil
from pathlib import Path

import pytest

from kneeml.data.manifest import read_csv, used
from kneeml.data.readers.source import PHANTOM_MARK
from kneeml.errors import KneemlError
from kneeml.pipeline.datasets import add
from kneeml.pipeline.params_entries import remove
from kneeml.pipeline.stages.index import index
from tests.helpers import crop, save


@pytest.fixture
def download(tmp_path):
    for number in range(4):
        save(tmp_path / "Our Knees" / f"KL{number % 2 * 2}" / f"a ({number}).png", crop(number))
    return tmp_path / "Our Knees"


def grades(workspace, name):
    index(workspace, name)
    return sorted(used(read_csv(workspace.dataset(name).manifest))["label_grade"])


@pytest.mark.parametrize("how", ["copy", "zip", "link"])
def test_a_download_is_added_and_removed_without_touching_the_original(workspace, download, how):
    zipped = Path(shutil.make_archive(download, "zip", download))
    add(workspace, zipped if how == "zip" else download, link=how == "link")
    assert list(workspace.params().datasets) == ["our-knees"]
    assert grades(workspace, "our-knees") == ["0", "0", "2", "2"]
    remove(workspace, "our-knees")
    assert not workspace.params().datasets
    assert len(list(download.rglob("*.png"))) == 4


def test_a_table_brings_its_files_from_anywhere(workspace, download, tmp_path):
    rows = f"path,label\n{download}/KL0/a (0).png,1\n../Our Knees/KL2/a (1).png,3\n"
    add(workspace, save(tmp_path / "tables" / "cases.csv", rows))
    shutil.rmtree(download)
    assert grades(workspace, "cases") == ["1", "3"]


def test_a_differing_copy_is_not_overwritten_unasked(workspace, download):
    add(workspace, download)
    save(download / "KL0" / "new.png", crop(7))
    add(workspace, download)
    (download / "KL2" / "a (1).png").unlink()
    with pytest.raises(KneemlError, match="--replace"):
        add(workspace, download)
    assert len(grades(workspace, "our-knees")) == 5
    add(workspace, download, replace=True)
    assert len(grades(workspace, "our-knees")) == 4


def test_real_data_retires_phantoms_and_they_never_return(workspace, download, tmp_path):
    drawn = shutil.copytree(download, tmp_path / "drawn")
    save(drawn / PHANTOM_MARK, "")
    add(workspace, drawn)
    assert "Retired drawn" in "\n".join(add(workspace, download).lines)
    assert list(workspace.params().datasets) == ["our-knees"]
    with pytest.raises(KneemlError, match="never mix"):
        add(workspace, drawn)


def test_an_unknown_layout_lists_the_known_ones(workspace, tmp_path):
    with pytest.raises(KneemlError, match=r"no layout.*OAI crops"):
        add(workspace, save(tmp_path / "letters" / "a.txt", "hello").parent)
