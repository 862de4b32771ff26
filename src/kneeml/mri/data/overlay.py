"""A heat map over each view's hottest slice."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from kneeml.case import Case, Prepared
from kneeml.data.heat import side_by_side, tinted


def overlay(case: Case | None, prepared: Prepared, heat: NDArray[np.float32]) -> Image.Image:
    """The views share one scale. Of slices that are equally hot, the middle one is shown."""
    panels = []
    for view, its_heat in zip(prepared.array, heat, strict=True):
        totals = its_heat.sum(axis=(1, 2))
        hottest = np.flatnonzero(totals >= 0.999 * totals.max())
        shown = hottest[len(hottest) // 2]
        panels.append(tinted(view[shown], its_heat[shown], heat.max()))
    return side_by_side(panels)
