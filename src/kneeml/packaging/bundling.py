"""From a trained network to a bundle: ONNX, int8 where it keeps the answers, and a calibration."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from kneeml.data.arrays import Arrays
from kneeml.evaluation.calibration import Calibrated
from kneeml.evaluation.drift import image_statistics
from kneeml.models.objective import Objective
from kneeml.packaging import int8
from kneeml.packaging.onnx_export import check_agreement, export_onnx
from kneeml.prediction.provenance import Reference, input_keys
from kneeml.runtime.bundle import Bundle
from kneeml.runtime.sessions import open_session
from kneeml.runtime.settings import NETWORK_FILE, Settings, int8_file
from kneeml.runtime.views import run_views

CASES_COMPARED, CASES_RANGED, CASES_DESCRIBED = 5, 32, 300


def write_bundle(
    folder: Path,
    objective: Objective,
    settings: Settings,
    arrays: Arrays,
    train: pd.DataFrame,
    val: pd.DataFrame,
) -> Bundle:
    """The calibration in `settings` is replaced, and its precision is only tried."""
    exact, quick = folder / NETWORK_FILE, folder / int8_file(NETWORK_FILE)
    sample = torch.tensor(np.stack([arrays[row] for row in np.resize(val["row"], CASES_COMPARED)]))
    export_onnx(objective, sample[:2], objective.outputs, exact)
    check_agreement(objective, open_session(exact), sample)

    def logits_of(network: Path) -> NDArray[np.float64]:
        session, views = open_session(network), settings.test_views
        return np.array([run_views(session, arrays[row], views)[0] for row in val["row"]])

    truth = val["truth"].to_numpy()
    precision, served = "fp32", Calibrated.fit(logits_of(exact), truth)
    if settings.precision == "int8" and len(val) >= int8.MIN_CASES:
        int8.quantise(exact, quick, (arrays[row] for row in _spread(train, CASES_RANGED)))
        mixed = int8.as_served(served, logits_of(quick))
        keeps, figures = int8.judge(truth, served, mixed)
        if keeps:
            precision, served = "int8", mixed
        else:
            quick.unlink()
        print(f"{figures}. So {precision} is served.")

    stated = served.scores.max(axis=1) if served.scores.ndim == 2 else served.scores
    seen = [image_statistics(arrays[row]) for row in _spread(train, CASES_DESCRIBED)]
    Reference(
        dict(zip(input_keys(val), stated.round(4).tolist(), strict=True)),
        {key: [case[key] for case in seen] for key in seen[0]},
    ).save(folder)
    return Bundle.seal(
        folder, replace(settings, calibration=served.calibration, precision=precision)
    )


def _spread(cases: pd.DataFrame, count: int) -> "pd.Series[int]":
    """The rows of about so many cases, evenly spaced."""
    return cases["row"][:: len(cases) // count + 1]
