import re
import shutil

import pandas as pd
import pytest

from kneeml.data.manifest import read_csv, used
from kneeml.data.phantoms.oai import write_download
from kneeml.data.readers.xray.oai import read_grades, read_oai
from kneeml.errors import KneemlError
from kneeml.pipeline.datasets import add
from kneeml.pipeline.stages.index import index
from kneeml.workspace.params.schema import Selection
from tests.helpers import save


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn")
    truth = write_download(folder, seed=0, count=20)
    return folder, {knee: str(grade) for knee, grade in truth.items() if grade is not None}


@pytest.fixture
def download(drawn, tmp_path):
    return shutil.copytree(drawn[0], tmp_path / "oai")


def grades(cases):
    return {(*r.case.split("/"), r.side): r.label_grade for r in used(cases).itertuples()}


def test_each_fallback_reads_the_same_knees_and_says_which(download, drawn):
    def read():
        source = read_oai(download, Selection())
        assert grades(source.cases) == drawn[1]
        return source.notes[0]

    assert "contents.csv" in read()
    contents = pd.concat(pd.read_csv(path) for path in download.rglob("contents.csv"))
    rows = [f'"s3://b/{r.Folder}.tar.gz"\t"{r.SeriesDescription}"' for r in contents.itertuples()]
    header = ['"image_file"\t"image_description"', '"Data file"\t"Image description"']
    save(download / "image03.txt", "\n".join([*header, *rows, "x\t10°"]).encode("cp1252"))
    for path in download.rglob("contents.csv"):
        path.unlink()
    assert "image03.txt" in read()
    (download / "image03.txt").unlink()
    assert "DICOM headers" in read()


def test_a_grade_whose_barcode_names_a_hand_is_left_out(download):
    table = download / "kxr_sq_bu00.txt"
    table.write_text(table.read_text().replace("016600000101", "016600000102"))
    cases = read_oai(download, Selection()).cases
    assert set(cases["reason"][cases["case"] == "1000010/00000102"]) == {"not the knee series"}


def test_barcodes_that_match_nothing_name_the_screening_package(download):
    for table in download.glob("*.*"):
        table.write_text(table.read_text().replace("|01660", "|01669"))
    with pytest.raises(KneemlError, match=r"0 graded knees match a film, 60 do not.*screening"):
        read_oai(download, Selection())


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "kxr_sq_bu00.txt",
            "ID|SIDE|READPRJ|V00BARCDBU|V00XRKL\n9000099|1|37|016600839603|3\n"
            "9000099|1|15|016600839603|0\n9000099|2|15|016600839603|\n",
        ),
        (
            "KXR_SQ_BU00.txt",
            "id|side|readprj|v00barcdbu|v00xrkl\n9000099|1: Right|15|016600839603|0: 0\n"
            "9000099|2: Left|15|016600839603|.: Missing Form/Incomplete Workbook\n",
        ),
        (
            "kxr_sq_bu00.csv",
            "ID,SIDE,READPRJ,V00BARCDBU,V00XRKL\n9000099.0,1.0,15.0,16600839603.0,0.0\n"
            "9000099.0,2.0,15.0,16600839603.0,\n",
        ),
        (
            "oai_kxrsemiquant01.txt",
            "src_subject_id\tvisit\tside\treadprj\txrkl\tbarcode\nSubject\tVisit\tSide\tP\tKL\tB\n"
            "9000099\tV00\t1\t15\t0\t016600839603\n9000099\tV00\t2\t15\t\t016600839603\n",
        ),
    ],
)
def test_each_form_of_grade_table(tmp_path, name, text):
    assert read_grades([save(tmp_path / name, text)], Selection())[0].to_numpy().tolist() == [
        ["9000099", "00839603", "L", "V00", "", "blank grade"],
        ["9000099", "00839603", "R", "V00", "0", ""],
    ]


def test_late_visits_use_project_37_and_a_project_can_be_chosen(tmp_path):
    rows = "9000099|1|15|1|1\n9000099|1|42|1|3\n9000099|2|37|1|2\n9000099|2|42|1|4\n"
    table = save(tmp_path / "t.txt", "ID|SIDE|READPRJ|V08BARCDBU|V08XRKL\n" + rows)
    left, right = read_grades([table], Selection())[0].itertuples()
    assert (left.reason, right.grade) == ("two grades from one reading project", "3")
    assert list(read_grades([table], Selection(project=15))[0]["grade"]) == ["", "1"]


def test_rounded_barcodes_are_refused(tmp_path):
    table = save(tmp_path / "t.csv", "ID,SIDE,READPRJ,V00BARCDBU,V00XRKL\n9000099,1,15,1.66E+10,0")
    with pytest.raises(KneemlError, match=r"row 2: .*spreadsheet"):
        read_grades([table], Selection())[0]


def test_a_first_try_copies_only_its_people_and_visits(workspace, download, drawn):
    lines = add(workspace, download, select=Selection(limit=12, visits=["00m"])).lines
    assert any(re.search(r"A copy needs [\d.]+ GB", line) for line in lines)
    index(workspace, "oai")
    taken = grades(read_csv(workspace.dataset("oai").manifest))
    people = {person for person, _, _ in taken}
    assert len(people) == 12 == len(list(workspace.root.glob("data/oai/image03/*/*/*/*/*")))
    assert taken == {k: g for k, g in drawn[1].items() if k[0] in people and k[1][:2] == "00"}

    add(workspace, download)
    index(workspace, "oai")
    manifest = read_csv(workspace.dataset("oai").manifest)
    assert grades(manifest) == drawn[1]
    assert (used(manifest).groupby("person")["split"].nunique() == 1).all()
