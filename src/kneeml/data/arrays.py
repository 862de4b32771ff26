"""The preprocessed arrays of one or more data sets, which stay on disk."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray


class Arrays:
    """Rows are counted on from one file to the next."""

    def __init__(self, *paths: Path) -> None:
        self.paths = paths
        maps = [np.load(path, mmap_mode="r") for path in paths]
        self.shapes = {array.shape[1:] for array in maps}
        self._starts = np.cumsum([0, *map(len, maps)])
        self._layouts = [(array.offset, np.dtype((array.dtype, array.shape[1:]))) for array in maps]

    def __getitem__(self, row: int) -> NDArray[np.uint8]:
        file = int(np.searchsorted(self._starts, row, side="right")) - 1
        header, case = self._layouts[file]
        offset = header + int(row - self._starts[file]) * case.itemsize
        # Read, and not mapped: a map would keep every page that earlier cases touched.
        array: NDArray[np.uint8] = np.fromfile(self.paths[file], case, 1, offset=offset)[0]
        return array
