"""What a trained network looks at, from its own weights."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from kneeml.data.sheets.page import Tile
from kneeml.models.attribution import attribute
from kneeml.prediction.answering import read_and_answer
from kneeml.prediction.packages import load_predictor
from kneeml.reporting.overlays import call_with_probability, over_input, without_padding
from kneeml.reporting.results import Results
from kneeml.runtime.progress import progress_bar
from kneeml.training.weights import Trained

ERRORS_SHOWN = 8
FEWEST, MOST, SAMPLE_SHARE = 30, 300, 0.1
"""Of the cases that are looked into. A heat map takes several times as long as an answer."""


@dataclass(frozen=True)
class Insight:
    features: NDArray[np.float32]
    """Of a random sample of the cases."""
    truth: NDArray[np.int64]
    """Of that sample."""
    errors: list[Tile]
    """Those with the highest probability."""
    key_share: float | None
    """Of the attribution, on average over the sample, inside the key regions."""
    key_area: float | None


def look_into(results: Results) -> Insight | None:
    """None for a package that comes without its weights."""
    if not (trained := Trained.find(results.package)):
        return None
    objective, predictor = trained.restore(), load_predictor(results.package)
    predictions, cases = results.main.predictions, results.used
    y_true, y_pred, confidence = predictions.y_true, predictions.y_pred, predictions.confidence
    lines = results.cases.index.get_indexer(cases.index) + 2
    size = np.clip(round(SAMPLE_SHARE * len(cases)), FEWEST, MOST)
    sample = np.sort(np.random.default_rng(0).permutation(len(cases))[:size])
    wrong = pd.Series(confidence)[y_pred != y_true]
    worst = wrong.sort_values(ascending=False, kind="stable").index[:ERRORS_SHOWN]
    features, shares, errors, area = [], [], {}, None
    numbers = sorted({*sample, *worst})
    with progress_bar("Drawing heat maps", len(numbers), "case") as bar:
        for number in numbers:
            # It is prepared again, so that no image stays in memory.
            case, (knee,) = read_and_answer(predictor, cases.iloc[number].to_dict())
            inputs = torch.tensor(knee.array)[None]
            (heat,), (vector,) = attribute(objective, inputs, torch.tensor(y_pred[[number]]))
            if number in sample:
                features.append(vector.numpy().copy())  # A view would keep all its tokens.
                if (area := objective.key_area(inputs.shape)) is not None and heat.any():
                    shares.append(float(heat[area].sum() / heat.sum()))
            if number in worst:
                true, called = (predictions.classes[y[number]] for y in (y_true, y_pred))
                call = call_with_probability(called, confidence[number])
                caption = f"Line {lines[number]}: labelled {true}, called {call}"
                shown = without_padding(case, knee, heat.numpy())
                errors[number] = Tile(over_input(knee, shown, objective.views), caption)
            bar.update()
    return Insight(
        np.array(features),
        y_true[sample],
        [errors[number] for number in worst],
        float(np.mean(shares)) if shares else None,
        None if area is None else float(area.float().mean()),
    )
