"""Roles whose values come from another row, or are put into one spelling."""

import pytest

from kneeml.data.readers.recognising import as_new, refuse_unfit
from kneeml.data.tasks import task_named
from kneeml.errors import KneemlError
from kneeml.workspace.params.schema import Selection
from tests.helpers import save

RAW = "record_id,redcap_repeat_instrument,redcap_repeat_instance"
LABELLED = "Study No,Repeat Instrument,Repeat Instance"


def read(folder, text, task="xray", **columns):
    for name in ("a.png", "a.npy"):
        save(folder / name, "")
    reader, select = task_named(task).reader, Selection(columns=columns)
    path = save(folder / "t.csv", text)
    refuse_unfit(source := reader.read_source(path, select, as_new), path, select)
    return source


def values(source, *columns):
    return [",".join(row) for row in source.cases[list(columns)].to_numpy()]


@pytest.mark.parametrize("header", [RAW, LABELLED])
def test_the_repeats_of_a_redcap_form_take_their_records_values(tmp_path, header):
    rows = f"""{header},MRN,sex,path,KL,drug
        1,,,007,F,,,
        1,xray,1,,,a.png,0,
        1,xray,2,,,b.png,2,
        1,drugs,1,,,,,aspirin
        2,,,008,,,,
        2,xray,1,,,c.png,3,
        3,,,009,M,,,"""
    source = read(tmp_path, rows)
    assert values(source, "case", "person", "extra_sex", "label_grade", "extra_drug") == [
        "row 3: a.png,007,F,0,",
        "row 4: b.png,007,F,2,",
        "row 7: c.png,008,,3,",
    ]
    assert "REDCap export. 4 of its rows are no cases" in source.notes[0]
    assert source.notes[1:] == ["Each case takes its REDCap record's MRN, sex."]


@pytest.mark.parametrize(
    ("rows", "cases"),
    [
        ("1,,,a.png,2\n1,drugs,1,,\n1,drugs,2,,", ["row 2: a.png,2"]),
        ("1,,,a.png,\n1,reading,1,,2\n1,reading,2,,3", ["row 3: a.png,2", "row 4: a.png,3"]),
    ],
)
def test_a_redcap_records_own_image_counts_once_or_once_for_each_reading(tmp_path, rows, cases):
    source = read(tmp_path, f"{RAW},path,label\n{rows}", person="record_id")
    assert values(source, "case", "label_grade") == cases


def test_only_what_lasts_is_taken_from_another_redcap_event(tmp_path):
    rows = """record_id,redcap_event_name,MRN,country,bmi,path,label
        1,enrolment,007,PL,,,
        1,baseline,,,31,a.png,1
        1,year_2,,,,b.png,"""
    columns = ("person", "extra_country", "extra_bmi", "label_grade")
    assert values(read(tmp_path, rows), *columns) == ["007,PL,31,1", "007,PL,,"]


def test_a_redcap_export_without_its_ids_is_not_joined_by_another_column(tmp_path):
    rows = "site,redcap_repeat_instance,MRN,path,label\nUlm,,7,,\nUlm,,8,,\nUlm,1,,a.png,0"
    with pytest.raises(KneemlError, match=r"row 3: .* ids in the first column"):
        read(tmp_path, rows)


@pytest.mark.parametrize("header", ["blind", "Blinded", "is_blind", "Blind reading"])
@pytest.mark.parametrize(
    ("task", "names", "cells"),
    [("xray", "path,label", "a.png,0"), ("mri", "exam,label,axial", "1,0,a.npy")],
)
def test_blind_is_yes_no_or_blank(tmp_path, header, task, names, cells):
    words = ["YES", "y", "True", "1", "1.0", "No", "N", "FALSE", "0", ""]
    text = "\n".join([f"{names},{header}", *(f"{cells},{word}" for word in words)])
    source = read(tmp_path, text, task)
    assert values(source, "extra_blind") == ["yes"] * 5 + ["no"] * 4 + [""]
    assert f"  blind     from {header}" in source.reading

    with pytest.raises(KneemlError, match=f"row 12: write yes, no or nothing under {header}"):
        read(tmp_path, text := f"{text}\n{cells},double", task)
    assert "extra_blind" not in read(tmp_path, text, task, blind="").cases


def test_a_table_whose_paths_are_all_blank_says_so(tmp_path):
    with pytest.raises(KneemlError, match="no row names a file"):
        read(tmp_path, "path,label\n,0\n,2")


def test_a_recognised_column_takes_its_role_with_no_second_reading_of_the_file(tmp_path):
    path = save(tmp_path / "t.csv", "path,label,MRN\na.png,0,007")
    table = task_named("xray").reader.TABLE.find(path)
    path.unlink()
    assert as_new(table).cells.to_dict("list") == {
        "path": ["a.png"],
        "label": ["0"],
        "person": ["007"],
    }
