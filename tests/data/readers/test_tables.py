import csv
import io
import zipfile
from contextlib import suppress

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kneeml.data.readers.tables import TableForm, table_advice, whole_number
from kneeml.errors import KneemlError
from kneeml.workspace.params.schema import Selection
from tests.helpers import damaged, save

CLEAN = "path,label,person\né.png,0,007\nb c.png,2,NA\n"
ROWS = [["é.png", "0", "007"], ["b c.png", "2", "NA"]]
SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "windows": CLEAN.replace("\n", "\r\n"),
    "marked": CLEAN.encode("utf-8-sig"),
    "wide": CLEAN.encode("utf-16"),
    "wider": CLEAN.encode("utf-32"),
    "long preamble": "A remark\n" * 31 + CLEAN,
    "capitals": CLEAN.replace("path,label", "Path,LABEL"),
    "title": "Our knees, 2026\n\n" + CLEAN,
    "pasted": f"```\n{CLEAN}```\n",
    "gaps": CLEAN.replace("\n", ",,\n\n,,,,\n"),
}


def read_table(path, required, **select):
    table = TableForm(required).read(path, Selection(**select))
    return table and table.cells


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


def workbook(path):
    book = openpyxl.Workbook()
    for row in [["Our knees"], [], ["Path", "Label", "Person"], ["é.png", 0.0, 7], ROWS[1]]:
        book.active.append(row)
    book.active["C4"].number_format = "000"
    book.save(path)
    return path


def test_a_workbook_gives_what_it_shows(tmp_path):
    assert read_table(workbook(tmp_path / "t.xlsx"), ["path", "label"]).to_numpy().tolist() == ROWS


CELL = st.text("aé0,;|\"' =", min_size=1).map(str.strip).filter(bool)


@given(
    st.lists(st.lists(CELL, min_size=2, max_size=2), min_size=1),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_whatever_a_spreadsheet_writes_is_read_back(tmp_path_factory, rows, separator, encoding):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([["path", "label"], *rows])
    path = save(tmp_path_factory.mktemp("t") / "t.csv", text.getvalue().encode(encoding))
    assert read_table(path, ["path", "label"]).to_numpy().tolist() == rows


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_a_damaged_table_is_read_or_refused(tmp_path, name):
    data = workbook(tmp_path / name).read_bytes() if "xlsx" in name else CLEAN.encode()
    refused = 0
    for copy in damaged(data, 150):
        refused += 1
        with suppress(KneemlError):
            refused -= read_table(save(tmp_path / name, copy), ["path", "label"]) is not None
    assert 0 < refused < 150


def test_a_table_that_unpacks_or_spreads_too_far_is_refused(tmp_path):
    with zipfile.ZipFile(workbook(tmp_path / "t.xlsx"), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("filler", bytes(2**28))
    save(tmp_path / "t.csv", "path,label" + "," * 50_000 + "\na" * 50_000)
    for name in ("t.xlsx", "t.csv"):
        with pytest.raises(KneemlError, match="over 256 MiB or 20,000,000 cells"):
            read_table(tmp_path / name, ["path", "label"])


@pytest.mark.parametrize("cell", ["age ≥60", "é", "Łódź", "µ±", "膝"])
def test_utf8_is_never_taken_for_something_else(tmp_path, cell):
    path = save(tmp_path / "t.csv", "path,site\n" + f"a.png,{cell}\n" * 80)
    assert set(read_table(path, ["path"])["site"]) == {cell}


@pytest.mark.parametrize(
    ("data", "encoding"),
    [
        ("path\r\na\r\nŁódź\r\n".encode("cp1250"), None),
        ("path\ra\ré".encode("cp1252"), None),
        (b"\xef\xbb\xbfpath\na\n\xe9\n", "cp1252"),
        ("path\na\nŤ\n".encode("cp1250"), "cp1252"),
        ("path\na\nb".encode("utf-16")[:-1], None),
    ],
)
def test_bytes_that_do_not_fit_the_encoding_are_refused(tmp_path, data, encoding):
    with pytest.raises(KneemlError, match=r"t.csv, line 3: .*--encoding"):
        read_table(save(tmp_path / "t.csv", data), ["path"], encoding=encoding)


@pytest.mark.parametrize("saved_as", ["cp1250", "utf-8-sig", "utf-16"])
def test_a_byte_order_mark_decides_and_then_the_given_encoding(tmp_path, saved_as):
    path = save(tmp_path / "t.csv", "path\nŁódź\n".encode(saved_as))
    assert list(read_table(path, ["path"], encoding="cp1250")["path"]) == ["Łódź"]


def test_a_file_that_is_not_the_table_may_hold_anything(tmp_path):
    assert read_table(save(tmp_path / "README.txt", b'"Caf\xe9\n'), ["path"]) is None


OPEN_QUOTES = {
    "many rows": 'a,0,"x\nb,1,y\nc,2,z\nd,3,z\n',
    "one row": 'a,0,"x\nb,1,y\n',
    "the last row": 'a,0,"x\n',
    "no line feed": 'a,0,"x',
    "closed by a quoted cell": 'a,0,"x\nb,1,"y"\nc,2,z\n',
    "ditto marks": 'a,0,"\nb,1,"\nc,2,z\n',
    "closed in the middle": 'a.png,"0,x\nb.png,1",y\nc.png,2,z\n',
    "short rows": 'a.png,0,"x\nb.png,1\nc.png,2,5"\n',
}


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("rows", OPEN_QUOTES)
def test_an_open_quote_is_refused_with_its_line(tmp_path, separator, rows):
    text = 'path,label,note\nz,0,"two\nlines"\n' + OPEN_QUOTES[rows]
    with pytest.raises(KneemlError, match="line 4: a quote is left open"):
        read_table(save(tmp_path / "t.csv", text.replace(",", separator)), ["path", "label"])


@pytest.mark.parametrize(
    "note", ["a\nb", 'said "ow"\n', "stiff, warm, red\nsore, hot, big", "weeks 1, 2, 3\nbetter"]
)
@pytest.mark.parametrize("separator", ",;")
def test_a_cell_can_span_lines(tmp_path, note, separator):
    rows = [["note", "path", "label"], [note, "a.png", "0"], ["", "b.png", "1"]]
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    table = read_table(save(tmp_path / "t.csv", text.getvalue()), ["path", "label"])
    assert table.to_numpy().tolist() == [[note.strip(), "a.png", "0"], rows[2]]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "t.csv is empty"),
        ("\n" * 200 + CLEAN, "is in the first 200 rows of t.csv"),
        ('Title\n"Our knees\n' + CLEAN, "line 2: a quote is left open"),
        ('path;"label\na.png;0\n', "line 1: a quote is left open"),
        ("path,Größe\n".encode("cp1252"), "line 1: it is not text in utf-8"),
        (CLEAN.encode("utf-16-le"), "utf-16-le"),
    ],
)
def test_a_header_that_is_not_found_gets_its_cause(tmp_path, data, cause):
    assert read_table(path := save(tmp_path / "t.csv", data), ["path", "label"]) is None
    assert cause in table_advice(path, Selection(), TableForm(["path", "label"]))


def test_only_the_needed_columns_count_towards_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("kneeml.data.readers.grids.MAX_CELLS", 1000)
    rows = ["\t".join(f'"{letter}{n}"' for n in range(72)) for letter in "h" + "c" * 21]
    path = save(tmp_path / "image03.txt", "\n".join(rows))
    with pytest.raises(KneemlError, match="cells"):
        TableForm(["h3", "h70"]).read(path)
    cells = TableForm(["h3", "h70"], only_required=True).read(path).cells
    assert cells.to_numpy().tolist() == [["c3", "c70"]] * 21
