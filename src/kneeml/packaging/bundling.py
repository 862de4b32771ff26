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
    write_network(folder, objective, arrays, val)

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

    describe(arrays, train, val, served).save(folder)
    return Bundle.seal(
        folder, replace(settings, calibration=served.calibration, precision=precision)
    )


def write_network(folder: Path, objective: Objective, arrays: Arrays, cases: pd.DataFrame) -> None:
    rows = np.resize(cases["row"], CASES_COMPARED)
    sample = torch.tensor(np.stack([arrays[row] for row in rows]))
    export_onnx(objective, sample[:2], objective.outputs, folder / NETWORK_FILE)
    check_agreement(objective, open_session(folder / NETWORK_FILE), sample)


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
