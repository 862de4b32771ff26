"""The preprocessed arrays of one or more data sets, which stay on disk."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray


class Arrays:
    """Rows are counted on from one file to the next."""

    def __init__(self, *paths: Path) -> None:
        self.paths = paths
        shapes = [np.load(path, mmap_mode="r").shape for path in paths]
        self.shapes = {shape[1:] for shape in shapes}
        self._starts = np.cumsum([0, *(shape[0] for shape in shapes)])

    def __getitem__(self, row: int) -> NDArray[np.uint8]:
        file = int(np.searchsorted(self._starts, row, side="right")) - 1
        # Mapping the file anew lets go of the pages that earlier cases touched.
        return np.array(np.load(self.paths[file], mmap_mode="r")[row - self._starts[file]])
