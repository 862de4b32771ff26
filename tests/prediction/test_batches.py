"""The files of `kneeml predict`, and a run that is killed. The network has one layer."""

import os
import signal
import subprocess

import numpy as np
import onnx
import openpyxl
import pandas as pd
import pytest

from kneeml.data.manifest import read_csv
from kneeml.data.phantoms.mri_anatomy import draw_knee
from kneeml.errors import KneemlError
from kneeml.prediction import batches
from kneeml.prediction.inputs import cases_of
from kneeml.prediction.packages import load_predictor
from kneeml.prediction.scoring import score_in_memory
from kneeml.reporting import gallery, table_files
from kneeml.reporting.predict import predict_files
from kneeml.runtime.bundle import BUNDLE, Bundle
from kneeml.runtime.settings import NETWORK_FILE
from tests.helpers import crop, in_another_process, save
from tests.runtime.test_bundle import NETWORK
from tests.runtime.test_table import SETTINGS, dicom
from tests.scanner import as_slices


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("package") / BUNDLE).mkdir(parents=True)
    text = NETWORK.format(slope="0.001, 0.002, 0.003, 0.004").replace(", 2] ", ", 5] ")
    onnx.save(onnx.parser.parse_model(text), folder / NETWORK_FILE)
    Bundle.seal(folder, SETTINGS)
    return folder.parents[len(BUNDLE.parts) - 1]


@pytest.fixture
def films(tmp_path):
    visits = [("007", "20200101"), ("007", "20210101"), ("007", "20210101"), ("=<b>", "20200101")]
    for number, (person, day) in enumerate(visits):
        data = dicom(person, day, f"1{number}", crop(number), AccessionNumber=f"0{number}")
        save(tmp_path / f"films/{number}.dcm", data)
    return tmp_path / "films"


def predict(package, films, output, page=None):
    return predict_files("model", package, [films], None, output, page)


def test_both_kinds_of_file_hold_pythons_table_rounded(package, films, tmp_path):
    predict(package, films, tmp_path / "a.csv", tmp_path / "a.html")
    predict(package, films, tmp_path / "a.XLSX")
    predictor = load_predictor(package)
    exact = score_in_memory(package, predictor, cases_of(predictor.settings, [films]))
    assert list(exact.columns[: len(predictor.columns)]) == predictor.columns
    assert list(exact["use"]) == [True, False, True, True]
    change = exact["expected_grade"][2] - exact["expected_grade"][0]
    for table in (read_csv(tmp_path / "a.csv"), pd.read_excel(tmp_path / "a.XLSX", dtype=str)):
        assert list(table.columns) == list(exact.columns)
        assert list(table["person"]) == ["007", "007", "007", "=<b>"]
        assert list(table["accession"]) == ["00", "01", "02", "03"]
        assert table["expected_grade_change"][2] == str(round(change, 4))
        assert list(table["x2"]) == list(map(str, exact["x2"]))
    page = (tmp_path / "a.html").read_text()
    assert page.count('<table class="visits">') == page.count("Another is the one to use") == 1
    assert "Patient =&lt;b&gt;, 2020-01-01, accession 03" in page
    assert not list(tmp_path.glob(".*.resume"))


def test_a_long_page_is_split_and_a_later_run_leaves_no_stale_part(
    package, films, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(gallery, "PER_PAGE", 2)
        predict(package, films, tmp_path / "a.csv", tmp_path / "a b.html")
    pages = [(tmp_path / f"a b{part}.html").read_text() for part in ("", ".2", ".3")]
    assert [page.count("<article>") for page in pages] == [2, 2, 1]
    assert '<a href="a%20b.2.html">Next' in pages[0]
    assert '<a href="a%20b.html">Previous' in pages[1]
    assert "Next" not in pages[2]
    predict(package, films, tmp_path / "a.csv", tmp_path / "a b.html")
    assert list(tmp_path.glob("*.html")) == [tmp_path / "a b.html"]


def test_a_workbook_holds_text_as_text(tmp_path):
    texts = ["=1+1", "#N/A", "007", "a\r\0b", "caf\udce9"]
    rows = [{"id": text, "a_mm": 1.23456, "p": -1e-9} for text in texts]
    table_files.write_table(tmp_path / "a.xlsx", ["id", "a_mm", "p"], rows)
    ids, millimetres, shares = openpyxl.load_workbook(tmp_path / "a.xlsx").active.columns
    assert [cell.value for cell in ids[1:]] == [*texts[:3], r"a\r\x00b", r"caf\udce9"]
    assert {(cell.data_type, cell.number_format) for cell in ids} == {("s", "@")}
    assert (millimetres[1].value, shares[1].value) == (1.23, 0)


def test_a_killed_run_goes_on_and_scores_only_what_is_missing_or_changed(
    package, films, tmp_path, monkeypatch
):
    scored, read_and_answer = [], batches.read_and_answer
    outputs = tmp_path / "out/a.csv", tmp_path / "out/a.html"
    subprocess.run(["git", "init", "-q", tmp_path / "out"], check=True)
    monkeypatch.setattr("kneeml.prediction.answering.cores", lambda: 1)

    def counted(predictor, row):
        if row["case"].endswith("3.dcm") and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        scored.append(row["case"][-5])
        return read_and_answer(predictor, row)

    parent = os.getpid()
    monkeypatch.setattr(batches, "read_and_answer", counted)
    assert in_another_process(predict, package, films, *outputs) == -signal.SIGKILL
    assert (tmp_path / "out/.a.csv.resume").stat().st_mode & 0o077 == 0
    assert not subprocess.check_output(["git", "status", "--porcelain"], cwd=tmp_path / "out")

    save(films / "0.dcm", dicom("008"))
    (record,) = [f for f in tmp_path.glob("out/*.resume/*") if b"1.dcm" in f.read_bytes()]
    record.write_bytes(record.read_bytes()[:99])
    predict(package, films, *outputs)
    assert scored == ["0", "1", "3"]
    resumed = [path.read_bytes() for path in outputs]
    predict(package, films, *outputs)
    assert [path.read_bytes() for path in outputs] == resumed
    assert not [path for path in tmp_path.glob("out/.a*") if path.is_dir()]


def test_progress_takes_no_folder_of_the_users_or_of_another_run(package, films, tmp_path):
    mine = save(tmp_path / ".a.csv.resume/mine", "mine")
    with pytest.raises(KneemlError, match="Move it away"):
        predict(package, films, tmp_path / "a.csv")
    assert mine.read_text() == "mine"
    with batches.progress_folder(tmp_path / "b.csv"), pytest.raises(KneemlError, match="Another"):
        predict(package, films, tmp_path / "b.csv")


def test_the_table_is_as_private_as_the_films_that_an_open_table_names(package, films, tmp_path):
    films.chmod(0o700)
    cases = save(tmp_path / "cases.csv", "path\nfilms/0.dcm\n")
    predict(package, cases, tmp_path / "a.xlsx", tmp_path / "a.html")
    assert {(tmp_path / name).stat().st_mode & 0o077 for name in ("a.xlsx", "a.html")} == {0}


def test_an_exam_has_the_ids_of_the_study_that_was_scored(mri_model, tmp_path):
    knee = draw_knee(True, True, False, np.random.default_rng(0)) * 15
    ids = {"PatientID": "007", "StudyInstanceUID": "1.2", "StudyDate": "20200101"}
    for exam in ("plain", "stray"):
        for number, data in enumerate(as_slices(knee, "sagittal", **ids)):
            save(tmp_path / f"exams/{exam}/IM{number}", data)
    save(tmp_path / "exams/stray/A", dicom("008", StudyInstanceUID="1.3"))
    exams = sorted(tmp_path.glob("exams/*"))
    predict_files("model", mri_model, exams, None, tmp_path / "a.csv", tmp_path / "a.html")
    rows = read_csv(tmp_path / "a.csv")[["status", "person", "visit_date", "study_uid"]]
    assert rows.to_numpy().tolist() == [["ok", "007", "2020-01-01", "1.2"], ["ok", "", "", "1.2"]]
    assert "Patient 007" in (tmp_path / "a.html").read_text()
