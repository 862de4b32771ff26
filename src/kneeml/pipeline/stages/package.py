"""Export a trained model to ONNX, calibrate it, and write it with the code that it needs."""

import logging
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from safetensors.torch import load_file

from kneeml.data.cohort import is_phantom, learnable, load_arrays, load_cohort, prepared_part
from kneeml.files import replacing
from kneeml.models.create import create_objective
from kneeml.packaging.bundling import write_bundle
from kneeml.packaging.package import write_package
from kneeml.params.xray import Xray
from kneeml.prediction.packages import settings_of, stated_id
from kneeml.prediction.provenance import save_trained_on
from kneeml.runtime.calibration import Calibration
from kneeml.runtime.settings import Settings
from kneeml.tracking.lookup import find_package
from kneeml.training.record import RunRecord
from kneeml.workspace import Workspace


def package(workspace: Workspace, name: str) -> None:
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    params, files = workspace.params(), workspace.model(name)
    model, serving = params.models[name], params.section_for(name)
    trained = RunRecord.load(files.run).checked_section(model.task)
    objective = create_objective(trained, list(model.classes.values()), pretrained=False).eval()
    objective.load_state_dict(load_file(files.weights))

    cohort = load_cohort(workspace, model)
    train = (learnable if trained.recipe.learns_every_label() else prepared_part)(cohort, "train")
    formats = sorted(set(" ".join(train.get("format", [])).split()))
    phantom, preprocess = is_phantom(workspace, model), trained.preprocess.model_dump()
    settings = Settings(
        task=model.task,
        label=model.label,
        classes=model.classes,
        preprocess=preprocess | {"trained_formats": formats, "screens": not phantom},
        calibration=Calibration(1.0, [], None),
        phantom=phantom,
        test_views=serving.test_views,
        precision="int8" if serving.int8 else "fp32",
    )
    with TemporaryDirectory() as scratch, replacing(files.package) as draft:
        folder = Path(scratch)
        if isinstance(trained, Xray) and trained.preprocess.detector:
            shutil.copy(workspace.detector_file(trained.preprocess.detector), folder)
        start = find_package(workspace, model.start_from) if model.start_from else None
        save_trained_on(train, folder, start)
        arrays, val = load_arrays(workspace, model), prepared_part(cohort, "val")
        write_package(write_bundle(folder, objective, settings, arrays, train, val), draft)
    print(f"Packaged {stated_id(files.package)}, in {settings_of(files.package).precision}.")
