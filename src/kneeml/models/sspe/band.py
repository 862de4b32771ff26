"""The band across the joint, which any hospital's image holds."""

from torch import Tensor
from torch.nn.functional import pad

from kneeml.models.attribution import enlarge
from kneeml.workspace.params.xray import Network


def rows_seen(params: Network, size: int, stride: int = 1) -> slice:
    """All of a crop's rows, or those between the row cuts, as a whole number of strides."""
    if not params.band:
        return slice(0, size)
    top, bottom = (cut * size for cut in params.row_cuts)
    height = max(round((bottom - top) / stride), 1) * stride
    first = min(max(round((top + bottom - height) / 2), 0), size - height)
    return slice(first, first + height)


def heat_over_crop(heat: Tensor, rows: slice, size: int) -> Tensor:
    """Rows that the network did not see have none."""
    return pad(enlarge(heat, (rows.stop - rows.start, size)), (0, 0, rows.start, size - rows.stop))
