import numpy as np
import pytest

from kneeml.runtime.imaging.pixels import pad_edges


@pytest.mark.parametrize("widths", [(0, 0, 0, 0), (1, 2, 3, 4), (9, 0, 0, 9)])
def test_padding_is_numpys(widths):
    pixels = np.arange(12, dtype=np.float32).reshape(3, 4)
    wanted = np.pad(pixels, np.reshape(widths, (2, 2)), "edge")
    np.testing.assert_array_equal(pad_edges(pixels, *widths), wanted, strict=True)
