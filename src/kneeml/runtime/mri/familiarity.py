"""Whether a view looks like those that a model learnt from.

The network's own last features cannot tell: it learns to make little of noise, as of a sound knee.
"""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..calibration import Floats

FILE = "familiar-{view}.npz"
_SCALES, _LAYOUT, _LAYOUT_WEIGHT = ((6, 20, 20), (4, 8, 8)), (3, 5, 5), 0.2


def features_of(view: NDArray[np.uint8]) -> Floats:
    """Its roughness along each axis at three scales, and where it is bright."""
    voxels = (view - view.mean(dtype=np.float32)) / max(view.std(dtype=np.float32), 1)
    scales = [voxels, *(_pooled(voxels, shape) for shape in _SCALES)]
    roughness = [np.abs(np.diff(one, axis=axis)).mean() for one in scales for axis in range(3)]
    layout = _LAYOUT_WEIGHT * _pooled(voxels, _LAYOUT)
    return np.append(np.log(np.add(roughness, 1e-3)), layout).astype(float)


def _pooled(voxels: NDArray[np.float32], shape: tuple[int, ...]) -> NDArray[np.float32]:
    for axis, count in enumerate(shape):
        parts = np.array_split(voxels, min(count, voxels.shape[axis]), axis)
        voxels = np.stack([part.mean(axis) for part in parts], axis)
    return voxels


@dataclass(frozen=True)
class Familiar:
    """A Gaussian of the training features: its main axes, and one variance for all the rest."""

    mean: Floats
    axes: Floats
    variances: Floats
    """Along each of the axes, and last along any other."""
    limit: float = np.inf

    def distance(self, features: Floats) -> Floats:
        """Mahalanobis's, along the last axis."""
        centred = features - self.mean
        along = (centred @ self.axes.T) ** 2
        rest = ((centred**2).sum(axis=-1) - along.sum(axis=-1)).clip(0)
        return np.asarray(np.sqrt(along @ (1 / self.variances[:-1]) + rest / self.variances[-1]))

    def knows(self, view: NDArray[np.uint8]) -> bool:
        return bool(self.distance(features_of(view)) <= self.limit)

    def save(self, folder: Path, view: str) -> None:
        np.savez(folder / FILE.format(view=view), **asdict(self))

    @staticmethod
    def load(folder: Path, view: str) -> "Familiar | None":
        path = folder / FILE.format(view=view)
        if not path.exists():
            return None
        with np.load(path) as stored:
            return Familiar(**stored)
