"""The one maker of bundles: ONNX, a calibration, and int8 where it keeps the answers."""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from kneeml.data.arrays import Arrays
from kneeml.data.cohort import is_phantom, layouts_of
from kneeml.data.conventions.mri import trained_sequences
from kneeml.data.manifest import truth_of
from kneeml.data.readings import is_blind
from kneeml.evaluation.calibration import Calibrated, cross_fit
from kneeml.evaluation.confidence import fit_confidence, is_enough, person_folds
from kneeml.evaluation.drift import image_statistics
from kneeml.evaluation.predictions import Predictions
from kneeml.models.objective import Objective
from kneeml.prediction.provenance import input_keys
from kneeml.prediction.reference import Reference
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
MOST_INT8_TARGETS = 3
"""A close call for any target is run again in fp32. With more targets, most cases would be."""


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
    targets = []
    for target in model.targets():
        biases, threshold = [0.0] * len(target.classes), 0.5 if target.kind == "binary" else None
        unfitted = Calibration(1.0, biases, threshold, median=section.recipe.is_ordinal())
        targets.append(CalibratedTarget.of(target, unfitted))
    return Settings(model.task, targets, preprocess, phantom)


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
    measured: Predictions | None = None,
) -> tuple[Bundle, Predictions]:
    """The bundle, and its answers for `val`. Without objectives, the folder's networks stay.

    `val` calibrates it. `is_unseen` marks the user's own cases there that the weights never learnt
    from, which alone earn `confident`. A cross-validated model gives its `held_out` probabilities
    instead, and keeps the calibration and the confidence in `settings`. An adapted one gives the
    answers that its report `measured` too.
    """
    if objectives is not None:
        _export_networks([folder / name for name in settings.networks], objectives, arrays, val)
        settings = replace(settings, precision="fp32")
        if settings.task == "mri":
            exams = (_sample(arrays, cases, CASES_DESCRIBED) for cases in (train, val))
            save_familiar(folder, settings.preprocess["views"], *exams)
    logits = _predict(folder, settings, arrays, val)
    labels = [val["truth"], *(truth_of(val, target.name) for target in settings.targets[1:])]
    truths = [np.asarray(column, np.int64) for column in labels]
    if held_out is None:
        settings = _calibrated(settings, logits, truths)
    served = list(map(Calibrated, logits, [target.calibration for target in settings.targets]))

    try_int8 = try_int8 and len(truths) <= MOST_INT8_TARGETS
    if try_int8 and min((truth >= 0).sum() for truth in truths) >= int8.MIN_CASES:
        quick = replace(settings, networks=list(map(int8_file, settings.networks)))
        for source, file in zip(settings.networks, quick.networks, strict=True):
            int8.quantise(folder / source, folder / file, _sample(arrays, train, CASES_RANGED))
        mixed = int8.as_served(served, _predict(folder, quick, arrays, val))
        # The first target whose answers it does not keep decides, or else the main one.
        keeps, figures = min(map(int8.judge, truths, served, mixed), key=lambda judged: judged[0])
        if keeps:
            settings, served = replace(settings, precision="int8"), mixed
        else:
            for name in quick.networks:
                (folder / name).unlink()
        print(f"{figures}. So {settings.precision} is served.")

    classes, calibration = settings.target.class_names, settings.target.calibration
    y_prob = calibration.probabilities(served[0].logits)
    answers = Predictions.decided(val, classes, y_prob, calibration)
    if is_unseen is not None and not settings.phantom:
        blind = answers.subset(is_unseen & is_blind(val))
        settings = replace(settings, confidence=_confidence(blind, calibration, arrays))
    stated = answers.confidence if classes[2:] else answers.y_score
    traits = pd.DataFrame(map(image_statistics, _sample(arrays, train, CASES_DESCRIBED)))
    Reference(
        dict(zip(input_keys(val), stated.round(4).tolist(), strict=True)),
        {name: traits[name].tolist() for name in traits.columns},
        held_out or {},
        _main_figure(answers if held_out is None else measured),
    ).save(folder)
    return Bundle.seal(folder, settings), answers


def _main_figure(predictions: Predictions | None) -> dict[str, float]:
    if not (predictions and predictions.has_two_classes):
        return {}
    key = "kappa" if predictions.classes[2:] else "auc"
    limits = predictions.estimates[key].named(key)
    return {"cases": len(predictions)} | {name: round(value, 3) for name, value in limits.items()}


def earned_confidence(held_out: Predictions, arrays: Arrays) -> Confidence | None:
    """From answers that owe nothing to these cases' labels, all of which are blind."""
    textures = np.array([texture_of(arrays[row]) for row in held_out.cases["row"]])
    people = held_out.people.astype(str)
    return fit_confidence(held_out.y_prob, held_out.y_pred, held_out.y_true, people, textures)


def _export_networks(
    files: list[Path], objectives: Iterable[Objective], arrays: Arrays, cases: pd.DataFrame
) -> None:
    rows = np.resize(cases["row"], CASES_COMPARED)
    inputs = torch.tensor(np.stack([arrays[row] for row in rows]))
    for objective, file in zip(objectives, files, strict=True):
        export_onnx(objective, inputs[:2], objective.outputs, file)
        check_agreement(objective, open_session(file), inputs)


def _predict(folder: Path, settings: Settings, arrays: Arrays, cases: pd.DataFrame) -> list[Floats]:
    """Each target's logits, with a row for each case."""
    predictor = Predictor(Bundle(folder, settings, id=""))
    each = [predictor.run(arrays[row]) for row in cases["row"]]
    names = map(settings.logits_name, settings.targets)
    return [np.array([outputs[name] for outputs in each]) for name in names]


def _calibrated(
    settings: Settings, logits: list[Floats], truths: list[NDArray[np.int64]]
) -> Settings:
    main, *further = settings.targets
    fitted = Calibrated.fit(logits[0], truths[0], main.calibration.median)
    targets = [replace(main, calibration=fitted.calibration)]
    for target, scores, truth in zip(further, logits[1:], truths[1:], strict=True):
        if len(set(truth[truth >= 0])) > 1:
            fitted = Calibrated.fit_further(scores[truth >= 0], truth[truth >= 0])
            targets.append(replace(target, calibration=fitted.calibration))
        else:
            print(f"Validation lacks two classes of {target.name}, so it is not calibrated.")
            targets.append(target)
    return replace(settings, targets=targets)


def _confidence(blind: Predictions, calibration: Calibration, arrays: Arrays) -> Confidence | None:
    if not is_enough(people := blind.people.astype(str)):
        return None
    # These cases fitted the calibration, so each is judged under one that was fitted without it.
    y_prob = cross_fit(blind.y_prob, blind.y_true, person_folds(people))
    return earned_confidence(
        replace(blind, y_prob=y_prob, y_pred=calibration.decide(y_prob)), arrays
    )


def _sample(arrays: Arrays, cases: pd.DataFrame, count: int) -> Iterator[NDArray[np.uint8]]:
    """The arrays of about so many cases, evenly spaced."""
    return (arrays[row] for row in cases["row"][:: len(cases) // count + 1])
