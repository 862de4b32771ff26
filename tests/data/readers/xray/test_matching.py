"""Tables that name studies, or have a column for each side or reader, against a PACS export."""

from datetime import datetime

import openpyxl
import pytest

from kneeml.cli import selection
from kneeml.data.external import finish_matched, read_external
from kneeml.data.manifest import read_csv, used
from kneeml.data.readers.recognising import as_new
from kneeml.data.readers.xray.sources import read_source
from kneeml.errors import KneemlError
from kneeml.pipeline.datasets import add
from kneeml.prediction.packages import STARTER, settings_of
from tests.films import as_dicom, film
from tests.helpers import crop, save


def knee(folder, name, accession, side="L", person="", day="20240102", pixels=None, **tags):
    person = person or f"P{accession}"
    pixels = (
        crop(sum(name.encode()), side=side if side in ("L", "R") else "R")
        if pixels is None
        else pixels
    )
    tags |= {"AccessionNumber": accession, "PatientID": person, "StudyDate": day}
    save(folder / "pacs" / name, as_dicom(pixels, ImageLaterality=side, **tags))


def read(folder, text, *columns, **options):
    return read_source(save(folder / "t.csv", text), selection(list(columns), **options), as_new)


def knees(source):
    """Each grade's file and side, or why it has none."""
    return [
        case["reason"]
        or f"{case['file_image'].rpartition('/')[2]} {case['side']} {case['label_grade']}"
        for case in source.cases.to_dict("records")
        if case["label_grade"]
    ]


@pytest.mark.parametrize("cell", ["0012345", "12345", "12345.0", '"12,345"', "'0012345"])
def test_an_accession_is_found_after_a_spreadsheet_has_made_a_number_of_it(tmp_path, cell):
    knee(tmp_path, "a", "0012345", person="007")
    knee(tmp_path, "b", "0012346")
    source = read(tmp_path, f"Accession No,MRN,Side,KL\n{cell},7,Lt,2")
    assert knees(source) == ["a L 2"]
    assert list(source.cases[["person", "extra_accession"]].iloc[0]) == ["007", "0012345"]
    assert list(source.unmatched["file"]) == ["pacs/b"]


def test_a_row_in_doubt_gets_no_film(tmp_path):
    for name, accession, person in [
        ("a", "1", "A"),
        ("b", "07", "B"),
        ("c", "7", "C"),
        ("d", "08", "D"),
        ("e", "9", "E"),
        ("f", "9", "F"),
        ("g", "5", "G"),
    ]:
        knee(tmp_path, name, accession, person=person)
    rows = {
        "1,A,L": "a L 2",
        "7,,L": "fits several",
        "7,B,L": "b L 2",
        "08,D,L": "d L 2",
        "8,,L": "no file is of",
        "01,A,L": "no file is of",
        "9,,L": "fits several",
        "5,A,L": "another patient's",
        "1,A,R": "no frontal film",
        "1,A,both": "neither L nor R",
        "N/A,A,L": "names no study",
    }
    source = read(tmp_path, "\n".join(["accession,patient,side,KL", *(f"{r},2" for r in rows)]))
    for outcome, expected in zip(knees(source), rows.values(), strict=True):
        assert expected in outcome
    assert [row for row in source.unmatched["row"] if row] == ["3", *map(str, range(6, 13))]


def test_a_rounded_accession_is_refused(tmp_path):
    with pytest.raises(KneemlError, match="row 2: a spreadsheet has rounded"):
        read(tmp_path, "accession,KL\n1.23457E+11,2")


@pytest.mark.parametrize(
    ("header", "cell", "other"),
    [
        *(("Date", cell, "") for cell in ("2024-01-02", "2024/1/2 10:30:00", "20240102", "45293")),
        *(("Date", cell, "") for cell in ("2 Jan 2024", '"Tue, January 2nd, 2024"', "02JAN24")),
        ("Exam date", "02.01.2024", "13.01.2024"),
        ("StudyDate", "1/2/24 9:05 AM", "1/13/24"),
        ("Date (DD/MM/YYYY)", "02/01/2024", ""),
    ],
)
def test_a_date_names_the_visit_in_any_spelling(tmp_path, header, cell, other):
    knee(tmp_path, "january", "1", person="007")
    knee(tmp_path, "february", "2", person="007", day="20240201")
    source = read(
        tmp_path, f"Patient ID,Date of birth,{header},KL_L\n7,1950-03-04,{cell},3\n8,,{other},"
    )
    assert knees(source) == ["january L 3"]


@pytest.mark.parametrize("others", ["", "8,13 Jan 2024,1", "8,13/01/2024,1\n9,01/13/2024,1"])
def test_a_day_and_a_month_are_not_guessed_apart(tmp_path, others):
    knee(tmp_path, "january", "1", person="7")
    with pytest.raises(KneemlError, match=r"row 2: .* could be the month"):
        read(tmp_path, f"MRN,Date,KL\n7,02/01/2024,3\n{others}")


@pytest.mark.parametrize(
    "headers",
    [
        "KL left,KL right",
        "KL_L,KL_R",
        "Left KL,Right KL",
        "K-L grade (L),K-L grade (R)",
        "LeftKL,KLR",
    ],
)
def test_each_side_goes_to_the_frontal_film_of_that_knee(tmp_path, headers):
    knee(tmp_path, "left", "A1")
    knee(tmp_path, "right", "A1", "R")
    knee(tmp_path, "lateral", "A1", ViewPosition="LL")
    knee(tmp_path, "skyline", "A1", "R", SeriesDescription="Skyline")
    knee(tmp_path, "other", "A2", "R")
    source = read(tmp_path, f"Acc #,Side,KL 24m left,{headers}\na1,R,4,1,3\nA2,L,4,,0")
    assert knees(source) == ["left L 1", "right R 3", "other R 0"]


def test_pixels_decide_where_headers_do_not_say_which_knee_a_film_shows(tmp_path):
    knee(tmp_path, "both", "1", "R", pixels=film("RL")[0])
    knee(tmp_path, "untagged", "2", "", pixels=crop(3, side="L"))
    knee(tmp_path, "early", "3", AcquisitionTime="0900", pixels=crop(4, side="L"))
    knee(tmp_path, "late", "3", AcquisitionTime="0905", pixels=crop(4, side="L"))
    outcomes = knees(read(tmp_path, "accession,KL left,KL right\n1,1,2\n2,3,4\n3,0,"))
    missing = "no frontal film is known to show that knee"
    assert outcomes == ["both L 1", "both R 2", "untagged L 3", missing, "late L 0"]
    by_path = knees(read(tmp_path, "file,KL left,KL right\npacs/both,1,2\npacs/untagged,3,4"))
    assert by_path == outcomes[:4]


def test_a_grade_with_no_side_needs_a_study_of_one_knee(tmp_path):
    for name, accession, side in [("a", "1", "L"), ("b", "1", "R"), ("c", "2", "R")]:
        knee(tmp_path, name, accession, side)
    two_knees, one_knee = knees(read(tmp_path, "accession,KL\n1,2\n2,3"))
    assert two_knees.startswith("two knees and one label")
    assert one_knee == "c  3"


def test_the_consensus_is_the_label_and_else_the_rule_is_told(tmp_path):
    for name in "123":
        knee(tmp_path, name, name)
    header = "accession,side,Reader 1 KL,Reader 2 KL,Consensus"
    source = read(tmp_path, f"{header}\n1,L,1,3,2\n2,L,3,2,\n3,L,,4,")
    assert knees(source) == ["1 L 2", "2 L 3", "3 L 4"]
    assert list(source.cases["extra_grade_reader_2"]) == ["3", "2", "4"]
    assert "For 1, the label is the consensus. For 1 with no consensus" in source.notes[0]
    with pytest.raises(KneemlError, match="seems to be no grade"):
        read(tmp_path, f"{header}\n1,L,3,3,1\n2,L,3,2,0")
    named = ("label_left_reader_a=Dr A", "label_left_reader_b=Dr B")
    assert knees(read(tmp_path, "accession,Dr A,Dr B\n1,2,1", *named)) == ["1 L 2"]


def test_a_feature_reaches_one_knee_only(tmp_path):
    knee(tmp_path, "left", "1")
    knee(tmp_path, "right", "1", "R")
    source = read(tmp_path, "accession,KL_L,KL_R,JSN medial R,JSN medial left\n1,2,3,0,1")
    assert list(source.cases["side"] + source.cases["label_jsn_medial"]) == ["L1", "R0"]
    with pytest.raises(KneemlError, match="could be either's"):
        read(tmp_path, "accession,KL_L,KL_R,JSN medial\n1,2,3,0")


def test_the_table_of_predict_is_read_once_it_has_grades(tmp_path):
    for name in "abc":
        knee(tmp_path, name, "1")
    rows = """source,prediction,model_id,side,expected_grade,person,visit_date,accession,use,KL
        pacs/a,KL-1,x,L,1.2,P1,2024-01-02,1,False,2
        pacs/b,KL-1,x,L,1.2,P1,2024-01-02,1,True,2
        pacs/c,KL-1,x,L,1.2,P1,2025-01-02,1,False,3"""
    source = read(tmp_path, rows)
    assert knees(source)[1:] == ["b L 2", "c L 3"]
    assert knees(source)[0].startswith("another film")
    assert "If the reader saw those answers" in source.notes[-1]


@pytest.mark.parametrize(
    ("text", "missing"),
    [("Title\nAuftrag,KL\nSecret,2", "name the film"), ("Accession,KL_R1\nSecret,2", "KL grade:")],
)
def test_an_unknown_table_gets_its_headers_and_what_is_missing(tmp_path, workspace, text, missing):
    path = save(tmp_path / "t.csv", text)
    with pytest.raises(KneemlError, match=missing) as error:
        read_external(workspace, path, path, settings_of(STARTER))
    assert '"{}", "{}"'.format(*text.split("\n")[-2].split(",")) in str(error.value)
    assert "Secret" not in str(error.value)
    assert str(error.value).count("None is known") == 1


@pytest.mark.parametrize("way", ["outside", "beside", "inside", "linked"])
def test_the_pipeline_reads_what_data_add_matched(tmp_path, workspace, way):
    folder = tmp_path / "export"
    for number in range(1, 5):
        knee(folder, f"{number}L", f"A{number}", person=f"00{number}")
        knee(folder, f"{number}R", f"A{number}", "R", person=f"00{number}")
    book = openpyxl.Workbook()
    book.active.append(["Grades"])
    book.active.append(["Patient ID", "X-ray date", "Reader 1 KL left", "Reader 1 KL right"])
    for row in [(1, 0, 2), (2, 2, None), (3, 0, 0), (98765, 1, 1)]:
        book.active.append([row[0], datetime(2024, 1, 2), *row[1:]])
    book.save(table := (tmp_path if way == "outside" else folder) / "grades.xlsx")
    select = selection([], images=folder / "pacs" if way in ("outside", "linked") else None)
    path = folder if way == "inside" else table
    for _ in range(2):  # The second time, the earlier reading is taken up.
        said = "\n".join(add(workspace, path, "own", link=way == "linked", select=select).lines)

    dataset = workspace.params().datasets["own"]
    source = read_source(workspace.root / dataset.path, dataset.select)
    assert knees(source)[:5] == ["1L L 0", "1R R 2", "2L L 2", "3L L 0", "3R R 0"]
    assert len(used(source.cases)) == 6
    assert "Matched 5 of 7 grades to a film. 2 match none, as in row 6, and 2 frontal" in said
    assert "98765" not in said
    assert str(tmp_path) not in workspace.params_file.read_text()
    listed = read_csv(workspace.dataset("own").folder / "unmatched.csv")
    assert list(listed["person"]) == ["98765", "98765", "002", "004", "004"]


def test_a_row_in_doubt_stays_so_in_a_limited_copy(tmp_path, workspace):
    knee(tmp_path, "e", "9", person="E")
    knee(tmp_path, "f", "9", person="F")
    knee(tmp_path, "unnamed", "5")
    table = save(tmp_path / "t.csv", "accession,patient,side,KL\n9,E,L,2\n9,,L,4")
    add(workspace, table, "own", select=selection([], images=tmp_path / "pacs", limit=1))
    dataset = workspace.params().datasets["own"]
    outcomes = knees(read_source(workspace.root / dataset.path, dataset.select))
    assert outcomes == ["e L 2", "the row fits several patients or visits"]
    assert not (workspace.root / dataset.path / "unnamed").exists()


def test_a_report_is_as_private_as_the_films_that_an_open_table_matches(tmp_path):
    knee(tmp_path, "a", "1")
    (tmp_path / "pacs").chmod(0o700)
    report = save(tmp_path / "out/predictions.csv", "")
    finish_matched(read(tmp_path, "accession,KL left\n1,2"), report.parent)
    assert [path.stat().st_mode & 0o077 for path in report.parent.iterdir()] == [0, 0]
