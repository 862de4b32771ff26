"""Export a trained model to ONNX, calibrate it, and write it with the code that it needs."""

import logging
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file

from kneeml.data.cohort import learnable, load_cohort, prepared_part
from kneeml.evaluation.calibration import Calibrated
from kneeml.evaluation.drift import traits
from kneeml.exits import without_traceback
from kneeml.files import replacing
from kneeml.imaging.runtime import open_session
from kneeml.manifest import About
from kneeml.params.load import load_params
from kneeml.paths import DatasetFiles, ModelFiles, detector_file
from kneeml.registry import int8
from kneeml.registry.contents import Reference, input_keys, save_trained_on
from kneeml.registry.export import check_agreement, export_onnx
from kneeml.registry.package import write_package
from kneeml.registry.record import RunRecord
from kneeml.serving.identity import stated_id
from kneeml.serving.settings import INT8_FILE, NETWORK_FILE, Settings
from kneeml.serving.views import run_views
from kneeml.tasks import task_module

CASES_COMPARED, CASES_RANGED, CASES_DESCRIBED = 5, 32, 300


def package(name: str) -> None:
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    params = load_params()
    model, files = params.models[name], ModelFiles(name)
    section = RunRecord.load(files.run).checked_section(model.task)
    data, cohort = DatasetFiles(model.dataset), load_cohort(model)
    create = task_module(model.task, "learning.objective").create_objective
    objective = create(section, list(model.classes.values()), pretrained=False).eval()
    objective.load_state_dict(load_file(files.weights))
    val, arrays = prepared_part(cohort, "val"), np.load(data.arrays, mmap_mode="r")
    views = params.of(model.task).test_views
    rows, truth = val["row"].to_numpy(), val["truth"].to_numpy()
    sample = torch.tensor(arrays[np.resize(rows, CASES_COMPARED)])
    train = (learnable if section.recipe.learns_every_label() else prepared_part)(cohort, "train")
    formats = sorted(set(" ".join(train.get("format", [])).split()))

    def logits_of(network: Path) -> NDArray[np.float64]:
        session = open_session(network)
        return np.array([run_views(session, arrays[row], views)[0] for row in rows])

    with TemporaryDirectory() as scratch:
        knee = Path(scratch)
        export_onnx(objective, sample[:2], objective.outputs, knee / NETWORK_FILE)
        check_agreement(objective, open_session(knee / NETWORK_FILE), sample)
        precision, served = "fp32", Calibrated.fit(logits_of(knee / NETWORK_FILE), truth)
        if params.of(model.task).int8 and len(val) >= int8.MIN_CASES:
            examples = (arrays[row] for row in train["row"][:: len(train) // CASES_RANGED + 1])
            int8.quantise(knee / NETWORK_FILE, knee / INT8_FILE, examples)
            mixed = int8.as_served(served, logits_of(knee / INT8_FILE))
            keeps, figures = int8.judge(truth, served, mixed)
            if keeps:
                precision, served = "int8", mixed
            else:
                (knee / INT8_FILE).unlink()
            print(f"{figures}. So {precision} is served.")
        stated = served.scores.max(axis=1) if served.threshold is None else served.scores
        sampled = train["row"][:: len(train) // CASES_DESCRIBED + 1]
        seen = [traits(arrays[row]) for row in sampled]
        Reference(
            dict(zip(input_keys(val), stated.round(4).tolist(), strict=True)),
            {key: [case[key] for case in seen] for key in seen[0]},
        ).save(knee)
        Settings(
            task=model.task,
            label=model.label,
            classes=model.classes,
            preprocess=section.preprocess.model_dump() | {"trained_formats": formats},
            scale=served.scale,
            biases=served.biases,
            threshold=served.threshold,
            phantom=About.load(data.about).phantom,
            test_views=views,
            precision=precision,
        ).save(knee)
        if detector := section.preprocess.model_dump().get("detector"):
            shutil.copy(detector_file(detector), knee)
        save_trained_on(train, knee)
        with replacing(files.package) as draft:
            write_package(knee, draft)
    print(f"Packaged {stated_id(files.package)} in {files.package}")


if __name__ == "__main__":
    with without_traceback():
        package(sys.argv[1])
