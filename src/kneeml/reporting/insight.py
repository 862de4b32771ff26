"""What a trained network looks at, from its own weights."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image

from kneeml.models.attribution import attribute
from kneeml.models.objective import Objective
from kneeml.progress import progress_bar
from kneeml.reporting.overlays import call_with_probability, over_array
from kneeml.reporting.results import Results

ERRORS_SHOWN = 8
FEWEST, MOST, SAMPLE_SHARE = 30, 300, 0.1
"""Of the cases that are looked into. A heat map takes several times as long as an answer."""


@dataclass(frozen=True)
class Insight:
    features: NDArray[np.float32]
    """Of a random sample of the cases."""
    truth: NDArray[np.int64]
    """Of that sample."""
    errors: list[tuple[Image.Image, str]]
    """Those with the highest probability, each with its caption."""
    key_share: float | None
    """Of the attribution, on average over the sample, inside the key regions."""
    key_area: float | None


def look_into(
    objective: Objective, results: Results, array_of: Callable[[int], NDArray[np.uint8]]
) -> Insight:
    """`array_of` gives a scored case's array, by its place among those."""
    predictions = results.predictions
    y_true, y_pred, confidence = predictions.y_true, predictions.y_pred, predictions.confidence
    count, lines = len(predictions), np.flatnonzero(results.scored) + 2
    size = np.clip(round(SAMPLE_SHARE * count), FEWEST, MOST)
    sample = np.sort(np.random.default_rng(0).permutation(count)[:size])
    wrong = pd.Series(confidence)[y_pred != y_true]
    worst = wrong.sort_values(ascending=False, kind="stable").index[:ERRORS_SHOWN]
    features, shares, errors, area = [], [], {}, None
    numbers = sorted({*sample, *worst})
    with progress_bar("Drawing heat maps", len(numbers), "case") as bar:
        for number in numbers:
            inputs = torch.tensor((array := array_of(number))[None])
            heat, vector = attribute(objective, inputs, torch.tensor(y_pred[[number]]))
            if number in sample:
                features.append(vector[0].numpy().copy())  # A view would keep all its tokens.
                if (area := objective.key_area(inputs.shape)) is not None and heat.any():
                    shares.append(float(heat[0][area].sum() / heat.sum()))
            if number in worst:
                true, called = (results.classes[c[number]] for c in (y_true, y_pred))
                call = call_with_probability(called, confidence[number])
                caption = f"Line {lines[number]}: labelled {true}, called {call}"
                errors[number] = over_array(array, heat[0].numpy(), objective.views), caption
            bar.update()
    return Insight(
        np.array(features),
        y_true[sample],
        [errors[number] for number in worst],
        float(np.mean(shares)) if shares else None,
        None if area is None else float(area.float().mean()),
    )
