"""A user's table, from `data add` to what the index stage reads."""

import os
import shutil
from pathlib import Path

import openpyxl
import pytest

from kneeml.cli import selection
from kneeml.data.external import read_external
from kneeml.data.readers.xray import boxes
from kneeml.data.tasks import task_named
from kneeml.errors import KneemlError
from kneeml.pipeline.datasets import add
from kneeml.prediction.packages import STARTER, settings_of
from kneeml.workspace import Workspace
from tests.helpers import crop, save, set_params

ROWS = ["a.png,0", "b.png,0", "c.png,2", "d.png,2"]
PEOPLE = ["07", "07", "08", "08"]


@pytest.fixture
def folder(tmp_path):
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


def added(workspace, path, *columns, link=False, replace=False, **options):
    select = selection(list(columns), **options)
    return "\n".join(add(workspace, path, "own", link=link, replace=replace, select=select).lines)


def stored(workspace):
    dataset = workspace.params().datasets["own"]
    reader = task_named(dataset.task).reader
    return reader.read_source(workspace.root / dataset.path, dataset.select)


def stored_before_recognition(workspace, folder):
    shutil.copytree(folder, workspace.root / "data/own")
    set_params({"datasets.own": {"task": "xray", "path": "data/own"}}, workspace.params_file)


@pytest.mark.parametrize("whole_folder", [False, True])
@pytest.mark.parametrize("header", ["MRN", "pid", "Patient No", "Anon patient ID", "Subject #"])
def test_a_person_is_known_by_other_names(workspace, folder, header, whole_folder):
    path = table(folder, header, PEOPLE)
    assert f"person    from {header}" in added(workspace, folder if whole_folder else path)
    assert list(stored(workspace).cases["person"]) == PEOPLE
    assert not stored(workspace).notes


def test_a_bare_id_is_a_question_only_where_it_could_change_a_split(workspace, folder):
    assert "4 cases name no person" in added(workspace, table(folder, "ID", "1234"))
    add(workspace, table(folder, "ID", PEOPLE), "nobody", select=selection(["person="]))
    with pytest.raises(KneemlError, match='--column "person=ID"'):
        add(workspace, folder / "t.csv", "asked")
    added(workspace, folder / "t.csv", "person=id", replace=True)
    assert list(stored(workspace).cases["person"]) == PEOPLE


def test_every_column_is_used_carried_or_named_as_unused(workspace, folder):
    header = "set,xmin,ymin,xmax,ymax,Gender,Scanner,"
    said = added(workspace, table(folder, header, ["Testing,0,0,99,99,F,GE,why"] * 4))
    assert "Copied to the results: Scanner (extra_scanner)" in said
    assert "Not used: column J (no header)" in said
    first = stored(workspace).cases.iloc[0]
    assert list(first[["split", "box", "extra_sex"]]) == ["test", "0 0 99 99", "F"]


def test_a_set_that_holds_no_splits_is_carried_along(workspace, folder):
    added(workspace, table(folder, "set", "AABB"))
    assert list(stored(workspace).cases["extra_set"]) == list("AABB")


def test_any_column_can_be_given_any_role(workspace, folder):
    path = save(folder / "t.csv", "Bild,label,Zweit,person,Ort\na.png,1,3,x,Ulm\n")
    with pytest.raises(KneemlError, match="--column path=HEADER"):
        added(workspace, path)
    added(workspace, path, "path=Bild", "label=zweit", "person=", "site=Ort")
    cases = stored(workspace).cases
    assert cases[["label_grade", "extra_site"]].to_numpy().tolist() == [["3", "Ulm"]]
    assert "person" not in cases


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (["person=Who"], {}, "no column Who.*path, label, MRN"),
        (["persn=MRN"], {}, "no role persn"),
        (["label=KL"], {}, "It has no KL"),
        (["person"], {}, "ROLE=HEADER"),
        ([], {"sheet": "A"}, "Omit --sheet"),
        ([], {"encoding": "klingon"}, "no encoding has this name"),
    ],
)
def test_an_option_that_fits_nothing_is_refused(workspace, folder, columns, options, message):
    with pytest.raises(KneemlError, match=message):
        added(workspace, table(folder, "MRN", PEOPLE), *columns, **options)


@pytest.mark.parametrize(
    ("header", "cells"), [("KL grade", "1134"), ("person,MRN", ["1,7", "2,7", "3,8", "4,8"])]
)
def test_two_columns_that_disagree_are_a_question(workspace, folder, header, cells):
    with pytest.raises(KneemlError, match=r"2 columns could be .* --column"):
        added(workspace, table(folder, header, cells))


def test_rounded_ids_are_refused(workspace, folder):
    with pytest.raises(KneemlError, match="row 2: a spreadsheet has rounded"):
        added(workspace, table(folder, "person", ["9.01E+11"] * 4))


@pytest.mark.parametrize("how", ["table", "folder", "link"])
def test_two_sheets_are_a_question_and_the_answer_is_kept(workspace, folder, how):
    sheets = {"Old": ["path,label", "a.png,1"], "New": ["path,label", "a.png,3"]}
    path = workbook(folder, hidden=["Old"], Form=["path,label"], **sheets)
    path = folder if how == "folder" else path
    with pytest.raises(KneemlError, match=r'"Old" \(hidden\) and "New" could.*--sheet'):
        added(workspace, path)
    with pytest.raises(KneemlError, match="no sheet Newer"):
        added(workspace, path, sheet="Newer")
    assert 'sheet "New"' in added(workspace, path, sheet="new", link=how == "link")
    assert list(stored(workspace).cases["label_grade"]) == ["3"]


def test_a_hidden_sheet_is_not_taken_unasked(workspace, folder):
    path = workbook(folder, hidden=["Old"], New=["Bild,KL"], Old=["path,label", "a.png,1"])
    with pytest.raises(KneemlError, match="only the hidden sheet"):
        added(workspace, path)


def test_a_header_merged_over_two_readers_is_a_question(workspace, folder):
    path = workbook(folder, merged=["B1:C1"], S=["path,KL", ",A,B", "a.png,1,2", "b.png,2,2"])
    with pytest.raises(KneemlError, match="column B and column C"):
        added(workspace, path)
    added(workspace, path, "label=column C")
    assert list(stored(workspace).cases["label_grade"]) == ["2", "2"]


@pytest.mark.parametrize("whole_folder", [False, True])
def test_a_merged_person_counts_in_each_row(workspace, folder, whole_folder):
    rows = ["path,label,person", "a.png,0,07", "b.png,0", "c.png,2"]
    path = workbook(folder, merged=["C2:C3"], S=rows)
    added(workspace, folder if whole_folder else path)
    assert list(stored(workspace).cases["person"]) == ["07", "07", ""]


@pytest.mark.parametrize("grade", ["KL<2", "KL>=2", "KL2?", "KL2+", "KL≥2"])
def test_a_grade_with_a_qualifier_is_no_grade(workspace, folder, grade):
    said = added(workspace, save(folder / "t.csv", f"path,label\na.png,KL-2\nb.png,{grade}\n"))
    assert "will refuse 1 case, such as row 3" in said
    assert list(stored(workspace).cases["label_grade"]) == ["2", grade]


@pytest.mark.parametrize("whole_folder", [False, True])
def test_an_encoding_is_never_guessed_and_can_be_named(workspace, folder, whole_folder):
    path = table(folder, "person,site", ["Żak,Łódź"] * 4, "cp1250")
    path = folder if whole_folder else path
    with pytest.raises(KneemlError, match=r"t.csv, line 2: .*--encoding"):
        added(workspace, path)
    added(workspace, path, encoding="windows-1250")
    assert set(stored(workspace).cases["extra_site"]) == {"Łódź"}


def test_the_copy_of_a_table_keeps_odd_names_and_a_redcap_records_values(workspace, folder):
    (folder / "a.png").rename(folder / os.fsdecode(b"caf\xe9.png"))
    rows = [
        "record_id,redcap_repeat_instrument,redcap_repeat_instance,MRN,path,label,note",
        '1,,,07,,,"a\r=6+6"',
        "1,xray,1,,caf\\udce9.png,2,",
    ]
    added(workspace, save(folder / "t.csv", "\n".join(rows)))
    (case,) = stored(workspace).cases.to_dict("records")
    assert (case["person"], case["extra_note"]) == ("07", "a\r=6+6")
    assert Path(case["file_image"]).exists()


def test_units_and_totals_are_passed_over_and_faulty_cases_are_not(workspace, folder):
    rows = ["path,label,x1,y1,x2,y2", "file name,0-4,px,px,px,px", *ROWS, "e.png,x", "Total,4"]
    assert "Passed over row 2, 8" in added(workspace, save(folder / "t.csv", "\n".join(rows)))
    assert list(stored(workspace).cases["label_grade"]) == ["0", "0", "2", "2", "x"]


@pytest.mark.parametrize("whole_folder", [False, True])
def test_bare_names_find_their_images_in_a_subfolder(workspace, folder, whole_folder):
    outer = folder.with_name("outer")
    shutil.copytree(folder, outer / "images")
    path = table(outer, "person", PEOPLE)
    path = outer if whole_folder else path
    assert "4 files are not beside the table" in added(workspace, path)
    assert all(Path(file).exists() for file in stored(workspace).cases["file_image"])
    shutil.copytree(folder, outer / "masks")
    with pytest.raises(KneemlError, match=r"row 2: .* 2 subfolders"):
        added(workspace, path)
    shutil.rmtree(outer / "images")
    shutil.rmtree(outer / "masks")
    with pytest.raises(KneemlError, match="none of its files exist"):
        added(workspace, path)


def test_the_other_files_of_a_folder_are_counted(workspace, folder):
    save(folder / "t.csv", "path,label\na.png,0\n")
    save(folder / "notes.pdf", "")
    assert "4 files are not part of a case, and are not used (3 .png, 1 .pdf)" in added(
        workspace, folder
    )


def test_stored_data_is_read_as_before_until_the_user_asks(workspace, folder):
    table(folder, "MRN,set,Gender", [f"{person},test,F" for person in PEOPLE])
    stored_before_recognition(workspace, folder)
    added(workspace, folder)  # As for a model of other grades.
    assert list(stored(workspace).cases.columns[:3]) == ["extra_mrn", "extra_set", "extra_gender"]
    assert '--column "person=MRN" --column "split=set"' in stored(workspace).notes[0]
    added(workspace, folder, "person=MRN", "split=set", replace=True)
    added(workspace, folder)
    assert list(stored(workspace).cases["person"]) == PEOPLE
    assert not stored(workspace).notes


def test_a_stored_workbook_says_what_to_put_in_params(workspace, folder):
    rows = ["path,label,person", "a.png,0,07", "b.png,0"]
    workbook(folder, merged=["C2:C3"], A=rows, B=rows)
    stored_before_recognition(workspace, folder)
    with pytest.raises(KneemlError, match=r'`select: \{sheet: "A"\}`'):
        stored(workspace)
    set_params({"datasets.own.select": {"sheet": "A"}}, workspace.params_file)
    assert list(stored(workspace).cases["person"]) == ["07", ""]
    assert "`select: {merged: true}`" in stored(workspace).notes[0]


def test_an_outside_set_is_read_in_the_same_way(folder):
    path, starter = table(folder, "MRN,Second", ["7,2"] * 4), settings_of(STARTER)
    cases, source, _ = read_external(
        Workspace(path.parent), path, path, starter, selection(["label=Second"])
    )
    assert (set(cases["person"]), set(cases["truth"])) == ({"7"}, {2})
    assert "  label     from Second" in source.reading


def test_a_table_of_exams(workspace, folder):
    save(folder / "scans/a.npy", "")
    rows = "Exam,ACL tear,MRN,Sag\n,0 or 1,,\n1,yes,7,a.npy\nTotal,1,,\n"
    added(workspace, save(folder / "t.csv", rows))
    cases = stored(workspace).cases[["label_acl", "person", "file_sagittal"]]
    assert cases.to_numpy().tolist() == [["1", "7", str(workspace.root / "data/own/scans/a.npy")]]


def test_a_table_of_boxes(workspace, folder):
    rows = "Bild,label,xmin,ymin,xmax,ymax\n,,px,px,px,px\na.png,knee,0,0,99,99\n"
    assert "Not used: label" in added(workspace, save(folder / "t.csv", rows), "image=Bild")
    entry = workspace.params().detectors["own"]
    assert list(boxes.read_source(workspace.root / entry.path, entry.select).cases["box"]) == [
        "0 0 99 99"
    ]
