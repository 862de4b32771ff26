import zipfile

import pytest

from kneeml.data.readers.archive import unzip
from kneeml.errors import KneemlError
from tests.helpers import damaged, save


def archive(folder, *names, size=None):
    with zipfile.ZipFile(folder / "a.zip", "w", zipfile.ZIP_DEFLATED) as file:
        for name in names:
            file.writestr(name, "content")
            file.infolist()[-1].file_size = size or 7
    return folder / "a.zip"


def test_folders_from_windows_and_macos_unpack(tmp_path):
    found = unzip(archive(tmp_path, "set\\0\\a.png", "__MACOSX/set/._a.png"), tmp_path / "out")
    assert (found / "0/a.png").read_text() == "content"


@pytest.mark.parametrize("name", ["../escaped", "a\\..\\..\\escaped", "{}/escaped"])
def test_an_archive_cannot_write_outside_its_folder(tmp_path, name):
    with pytest.raises(KneemlError, match="outside itself"):
        unzip(archive(tmp_path, "fine", name.format(tmp_path)), tmp_path / "out")
    assert [path.name for path in tmp_path.rglob("*")] == ["a.zip"]


def test_an_archive_past_the_limit_is_refused_unpacked(tmp_path):
    with pytest.raises(KneemlError, match="128 GiB"):
        unzip(archive(tmp_path, "a", size=2**38), tmp_path / "out")


def test_a_damaged_archive_unpacks_or_is_refused(tmp_path):
    refused = 0
    for number, copy in enumerate(damaged(archive(tmp_path, "a/b", "a/c").read_bytes(), 200)):
        try:
            unzip(save(tmp_path / "copy.zip", copy), tmp_path / str(number))
        except KneemlError:
            refused += 1
    assert 0 < refused < 200


def test_an_archive_that_python_cannot_open_names_a_tool_that_may(tmp_path):
    with pytest.raises(KneemlError, match="7z x"):
        unzip(save(tmp_path / "MRNet-v1.0.zip", b"PK\x03\x04"), tmp_path / "out")


def test_two_names_for_one_file_are_refused(tmp_path):
    with pytest.raises(KneemlError, match="cannot tell apart"):
        unzip(archive(tmp_path, "set/a.png", "set/./a.png"), tmp_path / "out")
