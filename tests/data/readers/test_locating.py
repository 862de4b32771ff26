import pytest

from kneeml.data.readers.locating import Locator
from tests.helpers import save

STORED = "Images/gene\u0301 1.png"


@pytest.mark.parametrize(
    ("cell", "noted"),
    [
        (STORED, False),
        (".\\Images\\gene\u0301 1.png", False),
        ("Images/gene\u0301\u00a01.png", True),
        ("images/GENÉ 1.PNG", True),
        ("C:\\Study\\Images\\gené 1.png", True),
        ("\\\\server\\share\\Images\\gené 1.png", True),
    ],
)
def test_a_path_from_another_system_finds_its_file_and_says_so(tmp_path, cell, noted):
    file, locate = save(tmp_path / STORED, ""), Locator(tmp_path / "t.csv")
    assert locate(cell) == str(file)
    assert bool(locate.notes()) == noted


@pytest.mark.parametrize("cell", ["A.PNG", "C:\\x\\a.png"])
def test_a_path_that_fits_two_files_is_not_guessed(tmp_path, cell):
    files = {str(save(tmp_path / name, "")) for name in ("a.png", "A.png", "x/a.png")}
    assert Locator(tmp_path / "t.csv")(cell) not in files
