"""The only code that imports ultralytics, which is AGPL and patches torch and Pillow.

Call it last, in a process of its own.
"""

import json
import os
import shutil
from pathlib import Path

import matplotlib
import onnx
import pandas as pd
from ruamel.yaml import YAML

from kneeml.errors import KneemlError
from kneeml.workspace.params.xray import Detector

# YOLOv8's depth, width and channel limit. Half of its nano model is plenty for one large class.
SCALE = [0.33, 0.125, 1024]


def train_detector(data: Path, params: Detector, output: Path) -> list[dict[str, float]]:
    """Train beside the data set, write the last epoch as ONNX, and give each one's scores."""
    if params.weights and not Path(params.weights).is_file():
        raise KneemlError(
            f"params.yaml: xray.detector.weights names {params.weights}, which is missing. "
            "Put a YOLO .pt file there, or set it to null to train from scratch."
        )
    scratch = data.parent.absolute()
    _keep_offline(scratch)
    # A .pt file is a pickle. With this, torch builds known layers from it and runs nothing else.
    os.environ["ULTRALYTICS_SAFE_LOAD"] = "1"
    try:
        import ultralytics
    except ImportError as error:
        raise KneemlError(
            f"Training a detector needs ultralytics ({error}). Install kneeml's `detector` extra, "
            "and on Linux the libraries libgl1 and libglib2.0-0."
        ) from None
    ultralytics.settings.update(mlflow=False, dvc=False, sync=False)

    layers = YAML(typ="safe").load(Path(ultralytics.__file__).parent / "cfg/models/v8/yolov8.yaml")
    (scratch / "knee.yaml").write_text(json.dumps(layers | {"scales": {"n": SCALE}, "scale": "n"}))
    try:
        model = ultralytics.YOLO(params.weights or scratch / "knee.yaml")
    except (AssertionError, KeyError, TypeError):
        raise KneemlError(
            f"{params.weights} is damaged, or holds more than YOLO's own layers and weights. "
            "Name another file under xray.detector.weights."
        ) from None
    model.train(
        data=data,
        project=scratch,
        name="run",
        epochs=params.epochs,
        imgsz=params.size,
        seed=params.seed,
        pretrained=bool(params.weights),
        batch=16,
        nbs=16,
        optimizer="AdamW",
        lr0=0.002,
        warmup_bias_lr=0.0,
        warmup_epochs=0.5,
        cos_lr=True,
        # Mosaics cut knees in two, and a crop's framing comes from the whole joint's width.
        mosaic=0.0,
        translate=0.04,
        scale=0.15,
        amp=False,
        plots=False,
    )
    last = ultralytics.YOLO(scratch / "run/weights/last.pt")
    exported = onnx.load(last.export(format="onnx", imgsz=params.size, simplify=False))
    # The rest of what ultralytics notes is the time and this machine's paths.
    licence = {
        entry.key: entry.value for entry in exported.metadata_props if entry.key == "license"
    }
    onnx.helper.set_model_props(exported, licence)
    onnx.save(exported, output)
    scores = pd.read_csv(scratch / "run/results.csv").filter(regex="^(train|metrics)/").fillna(0)
    return [
        {str(k).removesuffix("(B)"): v for k, v in row.items()} for row in scores.to_dict("records")
    ]


def _keep_offline(scratch: Path) -> None:
    os.environ.pop("ULTRALYTICS_API_KEY", None)
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(scratch))
    # It downloads this font if it is missing, even when it draws nothing.
    (scratch / "Ultralytics").mkdir()
    font = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
    shutil.copy(font, scratch / "Ultralytics/Arial.ttf")
