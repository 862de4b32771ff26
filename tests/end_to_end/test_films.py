"""The phantom OAI download to a served champion, and a detector from a user's boxes."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from mlflow import MlflowClient

from kneeml.data.source import PHANTOM_MARK
from kneeml.manifest import read_csv, used
from kneeml.xray.data.oai_phantom import write_download
from tests.end_to_end.shell import as_text, run, served, stages_run
from tests.helpers import crop, encode, save, set_params
from tests.xray.films import as_dicom, film


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    top = tmp_path_factory.mktemp("films")
    truth = write_download(top / "oai", seed=0)
    save(top / "oai" / PHANTOM_MARK, "")
    run(top, "kneeml", "init", "lab")
    run(top / "lab", "kneeml", "data", "add", "../oai")
    set_params({"xray.search.trials": 0}, top / "lab/params.yaml")
    assert "knee-oa version 1 is champion" in run(top / "lab", "dvc", "repro")
    return top / "lab", truth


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


def test_corrections_rerun_only_what_depends_on_them_and_reach_the_report(drawn):
    lab, _ = drawn
    path = lab / "artifacts/models/knee-oa/report/predictions.csv"
    moved, dropped = read_csv(path).iloc[[0, -1]].itertuples()
    box = [str(int(edge) + 3) for edge in (moved.x1, moved.y1, moved.x2, moved.y2)]
    with (lab / "corrections/oai.csv").open("a") as file:
        print(moved.source[8:], moved.side, *box, sep=",", file=file)
        print(dropped.source[8:], dropped.side, ",,,,yes", sep=",", file=file)
    set_params({"xray.recipe.train.epochs": 1}, lab / "params.yaml")
    assert not stages_run(run(lab, "dvc", "repro")) & {"index", "validate"}
    after = read_csv(path).set_index(["source", "side"])
    assert list(after.loc[(moved.source, moved.side), ["x1", "y1", "x2", "y2"]]) == box
    assert (dropped.source, dropped.side) not in after.index


def test_a_users_boxes_train_a_detector_offline(tmp_path):
    rows = ["image,x1,y1,x2,y2"]
    for number in range(10):
        pixels, frames = film(seed=number)
        save(tmp_path / f"boxes/{number}.png", pixels)
        rows += [",".join([f"{number}.png", *map(str, frame)]) for frame in frames.values()]
    save(tmp_path / "boxes/boxes.csv", "\n".join(rows))
    run(tmp_path, "kneeml", "init", lab := tmp_path / "lab")
    assert "20 knees on 10 films" in run(lab, "kneeml", "data", "add", "../boxes")
    set_params({"xray.detector.epochs": 2, "xray.detector.size": 96}, lab / "params.yaml")
    output = run(lab, "dvc", "repro")
    assert "the starter missed 0" in output
    assert "Downloading" not in output

    trained = lab / "artifacts/tasks/xray/boxes.detector.onnx"
    assert onnxruntime.InferenceSession(trained).get_inputs()[0].shape == [1, 1, 96, 96]
    client = MlflowClient(f"sqlite:///{lab / 'mlflow.db'}")
    (logged,) = client.search_runs([client.get_experiment_by_name("knee-detector").experiment_id])
    assert len(client.get_metric_history(logged.info.run_id, "train/box_loss")) == 2

    set_params({"xray.detector.weights": "absent.pt"}, lab / "params.yaml")
    assert "absent.pt, which is missing" in run(lab, "dvc", "repro", succeeds=False)
