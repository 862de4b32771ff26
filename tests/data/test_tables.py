import pandas as pd
import pytest

from kneeml.data.tables import read_table, whole_number
from kneeml.errors import KneemlError
from tests.helpers import save

CLEAN = "path,label,person\né.png,0,007\nb c.png,2,NA\n"
ROWS = [["é.png", "0", "007"], ["b c.png", "2", "NA"]]
SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "marked": CLEAN.encode("utf-8-sig"),
    "wide": CLEAN.encode("utf-16"),
    "capitals": CLEAN.replace("path,label", "Path,LABEL"),
    "title": "Our knees, 2026\n\n" + CLEAN,
    "gaps": CLEAN.replace("\n", ",,\n\n,,,,\n"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    table = read_table(save(tmp_path / "t.csv", SAVED[form]), ["path", "label"])
    assert list(table.columns) == ["path", "label", "person"]
    assert table.to_numpy().tolist() == ROWS


def test_a_workbook(tmp_path):
    pd.DataFrame(ROWS, columns=["Path", "Label", "Person"]).to_excel(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", ["path", "label"]).to_numpy().tolist() == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [("path,label,Label\na,0,1\n", "2 columns could be"), ("path,label\na,b.png,0\n", "row 2")],
)
def test_an_ambiguous_table_is_refused(tmp_path, text, message):
    with pytest.raises(KneemlError, match=message):
        read_table(save(tmp_path / "t.csv", text), ["path", "label"])


def test_only_whole_numbers_are_rewritten():
    cells = ["2.0", "2,0", "02", "0.00E+00", "2.5", "", "-1"]
    assert [whole_number(cell) for cell in cells] == ["2", "2", "2", "0", "2.5", "", "-1"]
