import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kneeml.data.index import build_manifest, list_inputs
from kneeml.data.manifest import prefixed, read_csv, to_csv, used, write_csv
from kneeml.data.placements import Placements
from kneeml.data.readers.xray import sources
from kneeml.data.readers.xray.folders import grade_of
from kneeml.reporting.cases import AGE, Part
from kneeml.workspace.params.schema import Selection, Split
from tests.films import as_dicom
from tests.helpers import crop, save


def index(folder):
    manifest, notes = build_manifest(
        folder, sources.read_source(folder, Selection()), sources.fingerprint, Split()
    )
    return manifest.set_index("case"), notes


def test_oai_crops_count_once_and_every_file_is_accounted_for(tmp_path):
    for number, split in enumerate(["train", "val", "test"]):
        for copy in ("kneeKL224", "kneeKL299"):
            save(tmp_path / copy / split / "2" / f"900000{number}L.png", crop(number))
    save(tmp_path / "kneeKL224/auto_test/2/9000002_1.png", crop(9))
    save(tmp_path / "kneeKL224/train/.ipynb_checkpoints/a.png", crop(8))
    save(tmp_path / "kneeKL224/train/0/9000005R.png", b"broken")
    save(tmp_path / "notes.pdf", b"")
    manifest, notes = index(tmp_path)
    assert len(manifest) == sum(path.is_file() for path in tmp_path.rglob("*"))
    assert used(manifest)[["person", "split", "label_grade", "side"]].to_numpy().tolist() == [
        ["9000002", "test", "2", "L"],
        ["9000000", "train", "2", "L"],
        ["9000001", "val", "2", "L"],
    ]
    assert manifest.at["kneeKL224/train/0/9000005R.png", "reason"].startswith("unreadable")
    assert manifest["reason_code"].value_counts().to_dict() == {
        "not_selected": 4,
        "": 3,
        "no_case": 2,
        "unreadable": 1,
    }
    assert "kneekl299" in " ".join(notes)


def test_copies_never_straddle_a_split_and_conflicts_are_named(tmp_path):
    for name in ("train/1/a", "train/2/b", "test/1/c"):
        save(tmp_path / f"{name}.png", crop(0))
    for name in ("test/0/d", "train/0/e"):
        save(tmp_path / f"{name}.png", crop(1))
    manifest, _ = index(tmp_path)
    assert list(used(manifest).index) == ["train/0/e.png"]
    assert manifest.at["test/0/d.png", "reason"] == "duplicate: of train/0/e.png"
    assert manifest["reason"].str.startswith("copies with different labels").sum() == 3


@pytest.mark.parametrize(
    ("name", "grade"),
    [
        ("0Normal", "0"),
        ("2Mild", "2"),
        ("KL2", "2"),
        ("Grade 3", "3"),
        ("KL2+", "KL2+"),
        ("2024", ""),
        ("x", ""),
    ],
)
def test_the_grade_comes_from_the_folders_name(name, grade):
    assert grade_of(name) == grade


def test_a_users_table(tmp_path):
    for number in range(3):
        save(tmp_path / "img" / f"{number}.png", crop(number))
    rows = "img\\0.png;KL2;007;left;Validation;61\nimg/1.png;0,0;007;R;;61\nimg/2.png;;7;;;50\n"
    save(tmp_path / "t.csv", "File;Grade;Patient ID;Side;Split;Age\n" + rows)
    manifest, _ = index(tmp_path)
    columns = ["label_grade", "person", "side", "split", "extra_age", "reason"]
    assert manifest[columns].to_numpy().tolist() == [
        ["2", "007", "L", "val", "61", ""],
        ["0", "007", "R", "val", "61", ""],
        ["", "7", "", "", "50", "no label"],
    ]


@given(st.lists(st.text("abc123", min_size=1, max_size=3), min_size=2, max_size=40))
def test_people_stay_together_and_nobody_moves_when_data_is_added(people):
    cases = pd.DataFrame({"person": people, "split": ""})
    splits = Placements().assign(cases, Split())
    assert (splits.groupby(cases["person"]).nunique() == 1).all()
    assert list(Placements().assign(cases[1:], Split())) == list(splits[1:])


def test_a_missing_validation_split_comes_from_train():
    cases = pd.DataFrame({"person": map(str, range(2000)), "split": ["train", "test"] * 1000})
    splits = (placements := Placements()).assign(cases, Split())
    assert (splits[1::2] == "test").all()
    assert set(splits[::2]) == {"train", "val"}
    assert 70 < (splits == "val").sum() < 130
    assert "drawn from train" in placements.notes()[0]


def test_text_stays_text_in_spreadsheets_and_comes_back(tmp_path):
    table = pd.DataFrame({"a": ["=1+1", "'quoted", "007", "NA"]})
    assert to_csv(table).splitlines()[1] == "'=1+1"
    write_csv(table, tmp_path / "t.csv")
    assert read_csv(tmp_path / "t.csv").equals(table)


def test_headers_give_age_and_sex_to_the_report_and_not_to_preprocessing(tmp_path):
    born = {"PatientBirthDate": "19500601", "StudyDate": "20200531", "PatientSex": "F"}
    save(tmp_path / "0/a.dcm", as_dicom(crop(0), PatientID="a", **born))
    save(tmp_path / "2/b.dcm", as_dicom(crop(1), PatientID="b", PatientAge="051Y"))
    save(tmp_path / "2/c.png", crop(2))
    manifest = index(tmp_path)[0].reset_index()
    assert Part(manifest.assign(refusal="")).demographics() == {
        AGE: "60.0 ± 12.7 (51 to 69), not given for 1",
        "Sex": "2 not given (67%), 1 female (33%)",
    }
    assert "19500601" not in to_csv(manifest)
    assert not prefixed(list_inputs(manifest), "header_")
