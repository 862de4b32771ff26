import numpy as np
import pytest

from kneeml.runtime.views import views_of


@pytest.mark.parametrize("count", [1, 3, 5, 7, 9])
def test_views_spread_over_a_patch_and_include_the_array(count):
    array = np.zeros((2, 224, 224), np.uint8)
    array[:, 100, 50] = 1
    views = views_of(array, count)
    shifts = np.argwhere(views[:, 1])[:, 1:] - [100, 50]
    assert (views[count // 2] == array).all()
    assert np.abs(shifts).max() < 7
    assert all(len(set(axis)) == count and axis.sum() == 0 for axis in shifts.T)
