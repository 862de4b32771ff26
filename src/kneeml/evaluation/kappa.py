"""Cohen's kappa with quadratic weights. The review page uses it, so it needs only NumPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def quadratic_kappa(confusion: NDArray[Any]) -> NDArray[np.float64]:
    """Of each table of counts in the last two axes. NaN where chance gives no disagreement."""
    observed = (confusion * _costs(confusion)).sum(axis=(-2, -1))
    with np.errstate(invalid="ignore"):
        return np.asarray(1 - observed / disagreement_by_chance(confusion))


def disagreement_by_chance(confusion: NDArray[Any]) -> NDArray[np.float64]:
    rows, columns = confusion.sum(axis=-1), confusion.sum(axis=-2)
    expected = np.einsum("...i,ij,...j->...", rows, _costs(confusion), columns)
    return np.asarray(expected / rows.sum(axis=-1).clip(1))


def _costs(confusion: NDArray[Any]) -> NDArray[np.int64]:
    classes = np.arange(confusion.shape[-1])
    return np.subtract.outer(classes, classes) ** 2
