"""A user's table, from `data add` to what the index stage reads."""

import shutil
from pathlib import Path

import openpyxl
import pytest

from kneeml.apps.cli.table_options import selection
from kneeml.data.conventions.xray import default_model
from kneeml.data.external import read_external
from kneeml.data.readers.xray import boxes
from kneeml.data.tasks import task_module
from kneeml.errors import KneemlError
from kneeml.params.load import load_params
from kneeml.pipeline.datasets import add
from tests.helpers import crop, save, set_params

ROWS = ["a.png,0", "b.png,0", "c.png,2", "d.png,2"]
PEOPLE = ["07", "07", "08", "08"]


@pytest.fixture
def folder(workspace, tmp_path):
    for number, name in enumerate("abcd"):
        save(tmp_path / "in" / f"{name}.png", crop(number))
    return tmp_path / "in"


def table(folder, header, cells, encoding="utf-8"):
    rows = [f"{row},{cell}" for row, cell in zip(ROWS, cells, strict=True)]
    return save(folder / "t.csv", "\n".join([f"path,label,{header}", *rows]).encode(encoding))


def workbook(folder, hidden=(), merged=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row.split(","))
        for span in merged:
            sheet.merge_cells(span)
    book.save(folder / "t.xlsx")
    return folder / "t.xlsx"


def added(path, *columns, link=False, replace=False, **options):
    select = selection(list(columns), **options)
    return "\n".join(add(path, "own", link=link, replace=replace, select=select))


def stored():
    dataset = load_params().datasets["own"]
    return task_module(dataset.task, "data.sources").read_source(Path(dataset.path), dataset.select)


def stored_before_recognition(folder):
    shutil.copytree(folder, "data/own")
    set_params({"datasets.own": {"task": "xray", "path": "data/own"}})


@pytest.mark.parametrize("whole_folder", [False, True])
@pytest.mark.parametrize("header", ["MRN", "pid", "Patient No", "Anon patient ID", "Subject #"])
def test_a_person_is_known_by_other_names(folder, header, whole_folder):
    path = table(folder, header, PEOPLE)
    assert f"person    from {header}" in added(folder if whole_folder else path)
    assert list(stored().cases["person"]) == PEOPLE
    assert not stored().notes


def test_a_bare_id_is_a_question_only_where_it_could_change_a_split(folder):
    assert "4 rows name no person" in added(table(folder, "ID", "1234"))
    add(table(folder, "ID", PEOPLE), "nobody", select=selection(["person="]))
    with pytest.raises(KneemlError, match='--column "person=ID"'):
        add(folder / "t.csv", "asked")
    added(folder / "t.csv", "person=id", replace=True)
    assert list(stored().cases["person"]) == PEOPLE


def test_every_column_is_used_carried_or_named_as_unused(folder):
    header = "set,xmin,ymin,xmax,ymax,Gender,Scanner,"
    said = added(table(folder, header, ["Testing,0,0,99,99,F,GE,why"] * 4))
    assert "Only carried along: Scanner (extra_scanner)" in said
    assert "Not used: column J (no header)" in said
    first = stored().cases.iloc[0]
    assert list(first[["split", "box", "extra_sex"]]) == ["test", "0 0 99 99", "F"]


def test_a_set_that_holds_no_splits_is_carried_along(folder):
    added(table(folder, "set", "AABB"))
    assert list(stored().cases["extra_set"]) == list("AABB")


def test_any_column_can_be_given_any_role(folder):
    path = save(folder / "t.csv", "Bild,label,Zweit,person,Ort\na.png,1,3,x,Ulm\n")
    with pytest.raises(KneemlError, match="--column ROLE=HEADER"):
        added(path)
    added(path, "path=Bild", "label=zweit", "person=", "site=Ort")
    cases = stored().cases
    assert cases[["label_grade", "extra_site"]].to_numpy().tolist() == [["3", "Ulm"]]
    assert "person" not in cases


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (["person=Who"], {}, "no column Who.*path, label, MRN"),
        (["persn=MRN"], {}, "no role persn"),
        (["label=KL"], {}, "no table there has KL"),
        (["person"], {}, "ROLE=HEADER"),
        ([], {"sheet": "A"}, "Omit --sheet"),
        ([], {"encoding": "klingon"}, "no encoding has this name"),
    ],
)
def test_an_option_that_fits_nothing_is_refused(folder, columns, options, message):
    with pytest.raises(KneemlError, match=message):
        added(table(folder, "MRN", PEOPLE), *columns, **options)


@pytest.mark.parametrize(
    ("header", "cells"), [("KL grade", "1134"), ("person,MRN", ["1,7", "2,7", "3,8", "4,8"])]
)
def test_two_columns_that_disagree_are_a_question(folder, header, cells):
    with pytest.raises(KneemlError, match=r"2 columns could be .* --column"):
        added(table(folder, header, cells))


def test_rounded_ids_are_refused(folder):
    with pytest.raises(KneemlError, match="row 2: a spreadsheet has rounded"):
        added(table(folder, "person", ["9.01E+11"] * 4))


@pytest.mark.parametrize("how", ["table", "folder", "link"])
def test_two_sheets_are_a_question_and_the_answer_is_kept(folder, how):
    sheets = {"Old": ["path,label", "a.png,1"], "New": ["path,label", "a.png,3"]}
    path = workbook(folder, hidden=["Old"], Form=["path,label"], **sheets)
    path = folder if how == "folder" else path
    with pytest.raises(KneemlError, match=r'"Old" \(hidden\) and "New" could.*--sheet'):
        added(path)
    with pytest.raises(KneemlError, match="no sheet Newer"):
        added(path, sheet="Newer")
    assert 'sheet "New"' in added(path, sheet="new", link=how == "link")
    assert list(stored().cases["label_grade"]) == ["3"]


def test_a_hidden_sheet_is_not_taken_unasked(folder):
    path = workbook(folder, hidden=["Old"], New=["Bild,KL"], Old=["path,label", "a.png,1"])
    with pytest.raises(KneemlError, match="only the hidden sheet"):
        added(path)


def test_a_header_merged_over_two_readers_is_a_question(folder):
    path = workbook(folder, merged=["B1:C1"], S=["path,KL", ",A,B", "a.png,1,2", "b.png,2,2"])
    with pytest.raises(KneemlError, match="column B and column C"):
        added(path)
    added(path, "label=column C")
    assert list(stored().cases["label_grade"]) == ["2", "2"]


@pytest.mark.parametrize("whole_folder", [False, True])
def test_a_merged_person_counts_in_each_row(folder, whole_folder):
    rows = ["path,label,person", "a.png,0,07", "b.png,0", "c.png,2"]
    path = workbook(folder, merged=["C2:C3"], S=rows)
    added(folder if whole_folder else path)
    assert list(stored().cases["person"]) == ["07", "07", ""]


@pytest.mark.parametrize("grade", ["KL<2", "KL>=2", "KL2?", "KL2+", "KL≥2"])
def test_a_grade_with_a_qualifier_is_no_grade(folder, grade):
    said = added(save(folder / "t.csv", f"path,label\na.png,KL-2\nb.png,{grade}\n"))
    assert "will refuse 1 cases, such as row 3" in said
    assert list(stored().cases["label_grade"]) == ["2", grade]


@pytest.mark.parametrize("whole_folder", [False, True])
def test_an_encoding_is_shown_and_can_be_named(folder, whole_folder):
    path = table(folder, "person,site", ["Żak,Łódź"] * 4, "cp1250")
    path = folder if whole_folder else path
    said = added(path)
    assert 'reads "£ódŸ". If that is wrong, give --encoding' in said
    assert "¯ak" not in said
    added(path, encoding="windows-1250", replace=True)
    assert set(stored().cases["extra_site"]) == {"Łódź"}


def test_units_and_totals_are_passed_over_and_faulty_cases_are_not(folder):
    rows = ["path,label,x1,y1,x2,y2", "file name,0-4,px,px,px,px", *ROWS, "e.png,x", "Total,4"]
    assert "Passed over row 2, 8" in added(save(folder / "t.csv", "\n".join(rows)))
    assert list(stored().cases["label_grade"]) == ["0", "0", "2", "2", "x"]


@pytest.mark.parametrize("whole_folder", [False, True])
def test_bare_names_find_their_images_in_a_subfolder(folder, whole_folder):
    outer = folder.with_name("outer")
    shutil.copytree(folder, outer / "images")
    path = table(outer, "person", PEOPLE)
    path = outer if whole_folder else path
    assert "4 files are not beside the table" in added(path)
    assert all(Path(file).exists() for file in stored().cases["file_image"])
    shutil.copytree(folder, outer / "masks")
    with pytest.raises(KneemlError, match=r"row 2: .* 2 subfolders"):
        added(path)
    shutil.rmtree(outer / "images")
    shutil.rmtree(outer / "masks")
    with pytest.raises(KneemlError, match="none of its files exist"):
        added(path)


def test_the_other_files_of_a_folder_are_counted(folder):
    save(folder / "t.csv", "path,label\na.png,0\n")
    save(folder / "notes.pdf", "")
    assert "4 files are not part of a case, and are not used (3 .png, 1 .pdf)" in added(folder)


def test_stored_data_is_read_as_before_until_the_user_asks(folder):
    table(folder, "MRN,set,Gender", [f"{person},test,F" for person in PEOPLE])
    stored_before_recognition(folder)
    added(folder)  # As for a model of other grades.
    assert list(stored().cases.columns[:3]) == ["extra_mrn", "extra_set", "extra_gender"]
    assert '--column "person=MRN" --column "split=set"' in stored().notes[0]
    added(folder, "person=MRN", "split=set", replace=True)
    added(folder)
    assert list(stored().cases["person"]) == PEOPLE
    assert not stored().notes


def test_a_stored_workbook_says_what_to_put_in_params(folder):
    rows = ["path,label,person", "a.png,0,07", "b.png,0"]
    workbook(folder, merged=["C2:C3"], A=rows, B=rows)
    stored_before_recognition(folder)
    with pytest.raises(KneemlError, match=r'`select: \{sheet: "A"\}`'):
        stored()
    set_params({"datasets.own.select": {"sheet": "A"}})
    assert list(stored().cases["person"]) == ["07", ""]
    assert "`select: {merged: true}`" in stored().notes[0]


def test_an_outside_set_is_read_in_the_same_way(folder):
    path, (_, model) = table(folder, "MRN,Second", ["7,2"] * 4), default_model("new", None, [])
    cases, source, _ = read_external(path, path, model, selection(["label=Second"]))
    assert (set(cases["person"]), set(cases["truth"])) == ({"7"}, {1})
    assert "  label     from Second" in source.reading


def test_a_table_of_exams(folder):
    save(folder / "scans/a.npy", "")
    rows = "Exam,ACL tear,MRN,Sag\n,0 or 1,,\n1,yes,7,a.npy\nTotal,1,,\n"
    added(save(folder / "t.csv", rows))
    cases = stored().cases[["label_acl", "person", "file_sagittal"]]
    assert cases.to_numpy().tolist() == [["1", "7", "data/own/scans/a.npy"]]


def test_a_table_of_boxes(folder):
    rows = "Bild,label,xmin,ymin,xmax,ymax\n,,px,px,px,px\na.png,knee,0,0,99,99\n"
    assert "Not used: label" in added(save(folder / "t.csv", rows), "image=Bild")
    entry = load_params().detectors["own"]
    assert list(boxes.read_source(Path(entry.path), entry.select).cases["box"]) == ["0 0 99 99"]
