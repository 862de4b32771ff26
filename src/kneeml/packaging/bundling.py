"""From a trained network to a bundle: ONNX, int8 where it keeps the answers, and a calibration."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from kneeml.data.arrays import Arrays
from kneeml.data.cohort import is_phantom, layouts_of
from kneeml.data.conventions.mri import trained_sequences
from kneeml.data.findings import truth_of
from kneeml.data.readings import is_blind
from kneeml.evaluation.calibration import Calibrated, cross_fit
from kneeml.evaluation.confidence import fit_confidence, is_enough, person_folds
from kneeml.evaluation.drift import image_statistics
from kneeml.models.objective import Objective
from kneeml.packaging import int8
from kneeml.packaging.familiarity import save_familiar
from kneeml.packaging.onnx_export import check_agreement, export_onnx
from kneeml.params.mri import Mri
from kneeml.params.schema import Model
from kneeml.params.xray import Xray
from kneeml.prediction.provenance import Reference, input_keys
from kneeml.runtime.bundle import Bundle
from kneeml.runtime.calibration import Calibration
from kneeml.runtime.confidence import Confidence
from kneeml.runtime.predictor import Predictor
from kneeml.runtime.sessions import open_session
from kneeml.runtime.settings import NETWORK_FILE, Settings, int8_file
from kneeml.runtime.texture import texture_of
from kneeml.runtime.views import run_views
from kneeml.workspace import Workspace

CASES_COMPARED, CASES_RANGED, CASES_DESCRIBED = 5, 32, 300


def begin_bundle(
    folder: Path, workspace: Workspace, model: Model, section: Xray | Mri, train: pd.DataFrame
) -> Settings:
    """Copy in the user's own detector. Gives settings that still lack their calibration."""
    if isinstance(section, Xray) and section.preprocess.detector:
        shutil.copy(workspace.detector_file(section.preprocess.detector), folder)
    phantom = is_phantom(workspace, model)
    formats = sorted(set(" ".join(train.get("format", [])).split()))
    preprocess = section.preprocess.model_dump()
    preprocess |= {"trained_formats": formats, "screens": not phantom}
    if isinstance(section, Mri):
        is_mrnet = "MRNet" in layouts_of(workspace, model) and not phantom
        preprocess["trained_sequences"] = trained_sequences(train, is_mrnet)
    unfitted = Calibration(1.0, [], None, median=section.recipe.is_ordinal())
    settings = Settings(model.task, model.label, model.classes, preprocess, unfitted, phantom)
    return replace(settings, also=dict.fromkeys(model.also, unfitted))


def write_bundle(
    folder: Path,
    objective: Objective,
    settings: Settings,
    arrays: Arrays,
    train: pd.DataFrame,
    val: pd.DataFrame,
    is_unseen: "pd.Series[bool] | None" = None,
) -> tuple[Bundle, Calibrated]:
    """The bundle, and its answers for `val`.

    The calibration in `settings` is replaced, and its precision is only tried. `is_unseen` marks
    the user's own cases in `val` that the weights never learnt from. Only they earn `confident`.
    """
    exact, quick = folder / NETWORK_FILE, folder / int8_file(NETWORK_FILE)
    write_network(exact, objective, arrays, val)

    def outputs_of(network: Path) -> list[NDArray[np.float64]]:
        session, views = open_session(network), settings.test_views
        each = [run_views(session, arrays[row], views) for row in val["row"]]
        return [np.array(output) for output in zip(*each, strict=True)]

    truth, (logits, *further) = val["truth"].to_numpy(), outputs_of(exact)
    precision, served = "fp32", Calibrated.fit(logits, truth, settings.calibration.median)
    also = {}
    for label, its in zip(settings.also, further, strict=False):
        own = np.asarray(truth_of(val, label), np.int64)
        also[label] = Calibrated.fit(its[own >= 0], own[own >= 0]).calibration
    if settings.precision == "int8" and len(val) >= int8.MIN_CASES:
        int8.quantise(exact, quick, (arrays[row] for row in _spread(train, CASES_RANGED)))
        mixed = int8.as_served(served, outputs_of(quick)[0])
        keeps, figures = int8.judge(truth, served, mixed)
        if keeps:
            precision, served = "int8", mixed
        else:
            quick.unlink()
        print(f"{figures}. So {precision} is served.")

    describe(arrays, train, val, served).save(folder)
    confidence = None
    if is_unseen is not None and not settings.phantom:
        counts = (is_unseen & is_blind(val)).to_numpy(bool)
        confidence = _confidence(served.applied_to(served.logits[counts]), arrays, val[counts])
    settings = replace(settings, calibration=served.calibration, confidence=confidence)
    settings = replace(settings, precision=precision, also=also)
    return finish_bundle(folder, settings, arrays, train, val), served


def _confidence(served: Calibrated, arrays: Arrays, cases: pd.DataFrame) -> Confidence | None:
    truth, people = cases["truth"].to_numpy(), cases["person"].to_numpy(str)
    if not is_enough(people):
        return None
    # These cases fitted the calibration, so each is judged under one that was fitted without it.
    probabilities = served.calibration.probabilities(served.logits)
    held_out = cross_fit(probabilities, truth, person_folds(people))
    textures = np.array([texture_of(arrays[row]) for row in cases["row"]])
    return fit_confidence(held_out, served.calibration.decide(held_out), truth, people, textures)


def finish_bundle(
    folder: Path, settings: Settings, arrays: Arrays, train: pd.DataFrame, val: pd.DataFrame
) -> Bundle:
    """Seal it. An MRI model first learns what the views of these cases look like."""
    if settings.task == "mri":
        some = ((arrays[row] for row in _spread(cases, CASES_DESCRIBED)) for cases in (train, val))
        save_familiar(folder, settings.preprocess["views"], *some)
    return Bundle.seal(folder, settings)


def write_network(file: Path, objective: Objective, arrays: Arrays, cases: pd.DataFrame) -> None:
    rows = np.resize(cases["row"], CASES_COMPARED)
    sample = torch.tensor(np.stack([arrays[row] for row in rows]))
    export_onnx(objective, sample[:2], objective.outputs, file)
    check_agreement(objective, open_session(file), sample)


def network_logits(bundle: Bundle, arrays: Arrays, cases: pd.DataFrame) -> NDArray[np.float64]:
    predictor = Predictor(bundle)
    return np.array([predictor.run(arrays[row])["logits"] for row in cases["row"]])


def describe(
    arrays: Arrays, train: pd.DataFrame, val: pd.DataFrame, served: Calibrated
) -> Reference:
    """`served` holds the network's logits of `val`."""
    stated = served.scores
    if stated.ndim == 2:
        stated = stated[np.arange(len(val)), served.called]
    seen = [image_statistics(arrays[row]) for row in _spread(train, CASES_DESCRIBED)]
    return Reference(
        dict(zip(input_keys(val), stated.round(4).tolist(), strict=True)),
        {key: [case[key] for case in seen] for key in seen[0]},
    )


def _spread(cases: pd.DataFrame, count: int) -> "pd.Series[int]":
    """The rows of about so many cases, evenly spaced."""
    return cases["row"][:: len(cases) // count + 1]
