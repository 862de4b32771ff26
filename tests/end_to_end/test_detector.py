"""A detector from a user's boxes."""

import os

import onnxruntime
import torch
from mlflow import MlflowClient

from tests.end_to_end.shell import run
from tests.films import film
from tests.helpers import save, set_params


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
    assert "the shipped one missed 0" in output
    assert "Downloading" not in output

    trained = lab / "artifacts/tasks/xray/boxes.detector.onnx"
    assert onnxruntime.InferenceSession(trained).get_inputs()[0].shape == [1, 1, 96, 96]
    client = MlflowClient(f"sqlite:///{lab / 'mlflow.db'}")
    (logged,) = client.search_runs([client.get_experiment_by_name("knee-detector").experiment_id])
    assert len(client.get_metric_history(logged.info.run_id, "train/box_loss")) == 2

    set_params({"xray.detector.weights": "absent.pt"}, lab / "params.yaml")
    assert "absent.pt, which is missing" in run(lab, "dvc", "repro", succeeds=False)

    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"model": MakesAFolder()}, lab / "absent.pt")
    assert "holds more than YOLO's" in run(lab, "dvc", "repro", succeeds=False)
    assert not (tmp_path / "made").exists()
