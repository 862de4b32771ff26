"""A detector from a user's boxes."""

import os

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from mlflow import MlflowClient

import kneeml
from kneeml.runtime.xray.detection import SHIPPED
from kneeml.workspace import Workspace
from tests.end_to_end.shell import as_text, run, served
from tests.films import film
from tests.helpers import encode, save, set_params
from tests.stages import command, run_stages

pytestmark = pytest.mark.slow


def test_a_users_boxes_train_a_detector_offline(tmp_path):
    rows = ["image,x1,y1,x2,y2"]
    for number in range(10):
        pixels, frames = film(seed=number)
        save(tmp_path / f"boxes/{number}.png", pixels)
        rows += [",".join([f"{number}.png", *map(str, frame)]) for frame in frames.values()]
    save(tmp_path / "boxes/boxes.csv", "\n".join(rows))
    run(tmp_path, "kneeml", "init", lab := tmp_path / "lab")
    assert "20 knees on 10 films" in command(lab, "data", "add", "../boxes")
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


def test_a_users_detector_is_the_one_that_is_served(scratch_lab):
    # The shipped detector, with every box a tenth narrower.
    model = onnx.load(SHIPPED)
    (last,) = model.graph.output
    narrow = np.float32([1, 1, 0.9, 0.9, 1])[:, None]
    model.graph.initializer.append(onnx.numpy_helper.from_array(narrow, "narrow"))
    model.graph.node.append(onnx.helper.make_node("Mul", [last.name, "narrow"], ["ours"]))
    last.name = "ours"
    workspace, pixels = Workspace(scratch_lab), film()[0]
    shipped = kneeml.load_model("knee-oa", scratch_lab).predict(pixels)

    save(workspace.detector_file("ours"), model.SerializeToString())
    changes = {"detectors.ours": {"path": "data"}, "xray.preprocess.detector": "ours"}
    set_params(changes | {"xray.recipe.train.epochs": 1}, scratch_lab / "params.yaml")
    run_stages(workspace, "knee-oa", "train", "package")
    workspace.detector_file("ours").unlink()
    with served(workspace.model("knee-oa").package, ".") as post:
        ours = pd.DataFrame(post({"image": as_text(encode(pixels))}))
    widths = (ours["x2"] - ours["x1"]) / (shipped["x2"] - shipped["x1"])
    assert list(widths) == pytest.approx([0.9, 0.9], abs=0.02)
