"""The phantom OAI download to a served champion."""

import re

import numpy as np
import pandas as pd
import pydicom
import pytest

from kneeml.data.manifest import read_csv, used
from kneeml.data.phantoms.oai import write_download
from kneeml.data.readers.source import PHANTOM_MARK
from kneeml.workspace import Workspace
from tests.end_to_end.shell import (
    as_text,
    attempts_to_reach_out,
    run,
    run_sealed,
    served,
    stages_run,
)
from tests.films import as_dicom, film
from tests.helpers import crop, encode, save, set_params
from tests.stages import run_stages

pytestmark = pytest.mark.slow
PATIENT = {"PatientName": "Secret^Name", "PatientBirthDate": "19310704"}


@pytest.fixture(scope="module")
def drawn(tmp_path_factory, prefect):
    top = tmp_path_factory.mktemp("films")
    truth = write_download(top / "oai", seed=0, count=150)
    save(top / "oai" / PHANTOM_MARK, "")
    for path in top.glob("oai/**/001"):
        (dataset := pydicom.dcmread(path)).update(PATIENT)
        dataset.save_as(path)

    said = run_sealed(top, "kneeml", "init", "lab")
    said += run_sealed(top / "lab", "kneeml", "data", "add", "../oai")
    changes = {"xray.search.trials": 2, "xray.search.epochs": 1, "xray.search.fresh_seeds": 1}
    set_params(changes, top / "lab/params.yaml")
    said += run(top / "lab", "dvc", "repro", **prefect)
    assert "knee-oa version 1 is champion" in said
    save(top / "lab/terminal.log", said)
    return top / "lab", truth


def test_reading_films_never_reaches_out(drawn):
    lab = drawn[0]
    said = run_sealed(lab, "kneeml", "predict", "knee-oa", next(lab.glob("data/**/001")))
    assert attempts_to_reach_out((lab / "terminal.log").read_text() + said) == [0] * 3


def test_a_patients_details_reach_no_log_run_report_error_or_model(drawn, tmp_path):
    lab, named = drawn[0], next(drawn[0].glob("data/**/001")).read_bytes()
    files = [named, named[:700], named.replace(b"MONOCHROME", b"Secret^Nam")]
    paths = [save(tmp_path / f"{number}.dcm", data) for number, data in enumerate(files)]
    save(lab / "predict.log", run(lab, "kneeml", "predict", "knee-oa", *paths))
    with (lab / "server.log").open("w") as log, served(lab, "knee-oa", output=log) as post:
        print(post(*({"image": as_text(data)} for data in files)), post.send(named), file=log)
    details = re.compile(rb"secret\^|1931.?07.?04", re.IGNORECASE)
    holding = {
        path.relative_to(lab).parts[0]
        for path in lab.rglob("*")
        if path.is_file() and details.search(path.read_bytes())
    }
    # The user's own files, and DVC's copies of them.
    assert holding == {"data", ".dvc"}


def test_every_knee_has_its_true_grade_and_side(drawn):
    lab, truth = drawn
    manifest = used(read_csv(lab / "artifacts/datasets/oai/manifest.csv"))
    found = {(*r.case.split("/"), r.side): int(r.label_grade) for r in manifest.itertuples()}
    assert found == {knee: grade for knee, grade in truth.items() if grade is not None}
    prepared = pd.read_csv(lab / "artifacts/datasets/oai/prepared.csv")
    assert len(prepared) == len(found)
    assert prepared["refusal"].isna().all()
    on_the_left = prepared["found_x1"] + prepared["found_x2"] < 520
    assert (on_the_left == (prepared["side"] == "R")).all()


def test_the_server_takes_films_and_crops_untold(drawn):
    pixels, _ = film(seed=5)
    deep = 4095 - pixels.astype(np.uint16) * 16
    files = [encode(pixels), as_dicom(deep, 12, "MONOCHROME1"), encode(crop()), encode(pixels.T)]
    with served(drawn[0], "knee-oa") as post:
        answers = pd.DataFrame(post(*({"image": as_text(file)} for file in files)))
    assert list(answers["source"]) == ["0", "0", "1", "1", "2", "3"]
    assert list(answers["side"][:5]) == ["R", "L", "R", "L", "R"]
    png, dicom = answers["probability"][:4].to_numpy().reshape(2, 2)
    assert png == pytest.approx(dicom, abs=0.01)
    assert list(answers.loc[4, ["x1", "y1", "x2", "y2"]]) == [0, 0, 224, 224]
    assert answers["status"][5] == "refused"
    assert pd.isna(answers["probability"][5])


def test_corrections_rerun_only_what_depends_on_them_and_reach_the_report(drawn, prefect):
    lab, _ = drawn
    path = lab / "artifacts/models/knee-oa/report/predictions.csv"
    moved, dropped = read_csv(path).iloc[[0, -1]].itertuples()
    box = [str(int(edge) + 3) for edge in (moved.x1, moved.y1, moved.x2, moved.y2)]
    with (lab / "corrections/oai.csv").open("a") as file:
        print(moved.source[8:], moved.side, *box, sep=",", file=file)
        print(dropped.source[8:], dropped.side, ",,,,yes", sep=",", file=file)
    rerun = stages_run(run(lab, "dvc", "repro", "cohort", **prefect))
    assert rerun == {"check", "preprocess", "cohort"}
    run_stages(Workspace(lab), "knee-oa", "report")
    after = read_csv(path).set_index(["source", "side"])
    assert list(after.loc[(moved.source, moved.side), ["x1", "y1", "x2", "y2"]]) == box
    assert (dropped.source, dropped.side) not in after.index
