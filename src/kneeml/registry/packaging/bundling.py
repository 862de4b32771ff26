"""The one maker of bundles: ONNX, a calibration, and int8 where it keeps the answers."""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from kneeml.core.target import MRI_TARGETS, Target
from kneeml.data.arrays import Arrays
from kneeml.data.cohort import is_phantom, layouts_of
from kneeml.data.conventions.mri import trained_sequences
from kneeml.data.findings import truth_of
from kneeml.data.readings import is_blind
from kneeml.evaluation.calibration import Calibrated, cross_fit
from kneeml.evaluation.confidence import fit_confidence, is_enough, person_folds
from kneeml.evaluation.drift import image_statistics
from kneeml.models.objective import Objective
from kneeml.prediction.provenance import Reference, input_keys
from kneeml.registry.packaging import int8
from kneeml.registry.packaging.familiarity import save_familiar
from kneeml.registry.packaging.onnx_export import check_agreement, export_onnx
from kneeml.runtime.bundle import Bundle
from kneeml.runtime.calibration import Calibration, Floats
from kneeml.runtime.confidence import Confidence, texture_of
from kneeml.runtime.predictor import Predictor
from kneeml.runtime.sessions import open_session
from kneeml.runtime.settings import CalibratedTarget, Settings, int8_file
from kneeml.workspace import Workspace
from kneeml.workspace.params.mri import Mri
from kneeml.workspace.params.schema import Model
from kneeml.workspace.params.xray import Xray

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
    targets = [Target(model.label, model.classes), *(MRI_TARGETS[name] for name in model.also)]
    return Settings(
        model.task, [CalibratedTarget.of(one, unfitted) for one in targets], preprocess, phantom
    )


def make_bundle(
    folder: Path,
    settings: Settings,
    objectives: Iterable[Objective] | None,
    arrays: Arrays,
    train: pd.DataFrame,
    val: pd.DataFrame,
    *,
    try_int8: bool = False,
    is_unseen: "pd.Series[bool] | None" = None,
    held_out: dict[str, list[float]] | None = None,
) -> tuple[Bundle, Calibrated]:
    """The bundle, and its answers for `val`. Without objectives, the folder's networks stay.

    `val` calibrates it. `is_unseen` marks the user's own cases there that the weights never learnt
    from, which alone earn `confident`. A cross-validated model gives its `held_out` probabilities
    instead, and keeps the calibration and the confidence in `settings`.
    """
    if objectives is not None:
        _export_networks([folder / name for name in settings.networks], objectives, arrays, val)
        settings = replace(settings, precision="fp32")
        if settings.task == "mri":
            exams = (_sample(arrays, cases, CASES_DESCRIBED) for cases in (train, val))
            save_familiar(folder, settings.preprocess["views"], *exams)
    outputs = _predict(folder, settings, arrays, val)
    if held_out is None:
        settings = _calibrate(settings, outputs, val)
    served = Calibrated(outputs["logits"], settings.target.calibration)

    if try_int8 and len(val) >= int8.MIN_CASES:
        quick = replace(settings, networks=list(map(int8_file, settings.networks)))
        for source, target in zip(settings.networks, quick.networks, strict=True):
            int8.quantise(folder / source, folder / target, _sample(arrays, train, CASES_RANGED))
        mixed = int8.as_served(served, _predict(folder, quick, arrays, val)["logits"])
        keeps, figures = int8.judge(val["truth"].to_numpy(), served, mixed)
        if keeps:
            settings, served = replace(settings, precision="int8"), mixed
        else:
            for name in quick.networks:
                (folder / name).unlink()
        print(f"{figures}. So {settings.precision} is served.")

    if is_unseen is not None and not settings.phantom:
        counts = (is_unseen & is_blind(val)).to_numpy(bool)
        confidence = _confidence(served.applied_to(served.logits[counts]), arrays, val[counts])
        settings = replace(settings, confidence=confidence)
    replace(_reference(arrays, train, val, served), held_out=held_out or {}).save(folder)
    return Bundle.seal(folder, settings), served


def _export_networks(
    files: list[Path], objectives: Iterable[Objective], arrays: Arrays, cases: pd.DataFrame
) -> None:
    rows = np.resize(cases["row"], CASES_COMPARED)
    inputs = torch.tensor(np.stack([arrays[row] for row in rows]))
    for objective, file in zip(objectives, files, strict=True):
        export_onnx(objective, inputs[:2], objective.outputs, file)
        check_agreement(objective, open_session(file), inputs)


def _predict(
    folder: Path, settings: Settings, arrays: Arrays, cases: pd.DataFrame
) -> dict[str, Floats]:
    """The networks' outputs by name, with a row for each case."""
    predictor = Predictor(Bundle(folder, settings, id=""))
    each = [predictor.run(arrays[row]) for row in cases["row"]]
    return {name: np.array([outputs[name] for outputs in each]) for name in each[0]}


def _calibrate(settings: Settings, outputs: dict[str, Floats], val: pd.DataFrame) -> Settings:
    targets = []
    for target in settings.targets:
        labels = val["truth"] if target is settings.target else truth_of(val, target.name)
        logits, truth = outputs[settings.logits_name(target)], np.asarray(labels, np.int64)
        fitted = Calibrated.fit(logits[truth >= 0], truth[truth >= 0], target.calibration.median)
        targets.append(replace(target, calibration=fitted.calibration))
    return replace(settings, targets=targets)


def _confidence(served: Calibrated, arrays: Arrays, cases: pd.DataFrame) -> Confidence | None:
    truth, people = cases["truth"].to_numpy(), cases["person"].to_numpy(str)
    if not is_enough(people):
        return None
    # These cases fitted the calibration, so each is judged under one that was fitted without it.
    probabilities = served.calibration.probabilities(served.logits)
    held_out = cross_fit(probabilities, truth, person_folds(people))
    textures = np.array([texture_of(arrays[row]) for row in cases["row"]])
    return fit_confidence(held_out, served.calibration.decide(held_out), truth, people, textures)


def _reference(
    arrays: Arrays, train: pd.DataFrame, val: pd.DataFrame, served: Calibrated
) -> Reference:
    stated = served.scores
    if stated.ndim == 2:
        stated = stated[np.arange(len(val)), served.called]
    traits = list(map(image_statistics, _sample(arrays, train, CASES_DESCRIBED)))
    return Reference(
        dict(zip(input_keys(val), stated.round(4).tolist(), strict=True)),
        {key: [case[key] for case in traits] for key in traits[0]},
    )


def _sample(arrays: Arrays, cases: pd.DataFrame, count: int) -> Iterator[NDArray[np.uint8]]:
    """The arrays of about so many cases, evenly spaced."""
    return (arrays[row] for row in cases["row"][:: len(cases) // count + 1])
