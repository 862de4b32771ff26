"""What Pillow's grey leaves out of a picture: deep colour, transparency and white as zero."""

import io
from typing import Any

import numpy as np
import openjpeg.utils
from numpy.typing import NDArray
from PIL import ImageFile, ImageOps
from PIL.TiffImagePlugin import TiffImageFile

from .grey_alpha import GreyAlphaTiff
from .picture import decoding, open_picture
from .pixels import luminance

_BITS, _PHOTOMETRIC = 258, 262  # TIFF tags.


def in_full(data: bytes, grey: NDArray[np.float32]) -> NDArray[np.float32]:
    """`grey` is what `read_picture` gave. For most pictures, that very array is the answer."""
    image = open_picture(data)
    if isinstance(image, GreyAlphaTiff):
        with decoding():
            hidden = (image.channels()[..., 1:] == 0).any(axis=2)
        return _without(hidden, -grey if image.is_white_zero else grey)
    if (colours := _deep_colours(image, data)) is not None:
        grey = luminance(colours) if colours.shape[2] >= 3 else colours[..., 0].astype(np.float32)
    is_white_zero = isinstance(image, TiffImageFile) and image.tag_v2.get(_PHOTOMETRIC) == 0
    # Pillow inverts these at 8 bits only.
    if is_white_zero and image.mode.startswith(("I", "F")):
        grey = -grey
    if image.mode in ("RGBA", "LA"):
        with decoding():
            hidden = np.asarray(ImageOps.exif_transpose(image).getchannel("A")) == 0
        return _without(hidden, grey)
    return grey


def _without(hidden: NDArray[Any], grey: NDArray[np.float32]) -> NDArray[np.float32]:
    """Viewers do not show what lies under a transparent pixel."""
    if hidden.any() and not hidden.all():
        return np.where(hidden, grey[~hidden].min(), grey)
    return grey


def _deep_colours(image: ImageFile.ImageFile, data: bytes) -> NDArray[Any] | None:
    """The channels of a picture that has several of over 8 bits, or None for any other."""
    if image.mode not in ("RGB", "RGBA", "LA"):
        return None
    if image.format == "JPEG2000":
        with decoding():
            if int(openjpeg.utils.get_parameters(io.BytesIO(data))["precision"]) > 8:
                return np.asarray(openjpeg.utils.decode(io.BytesIO(data)))
    elif image.format == "PPM" and image.tile[0].codec_name == "ppm":
        shape, start = (image.height, image.width, 3), image.tile[0].offset
        if len(data) - start >= 2 * np.prod(shape):
            return np.frombuffer(data, ">u2", np.prod(shape), start).reshape(shape)
    elif image.format == "PNG" and image.tile[0].args == "LA;16B":
        return _unpacked(data, "RGBA").view(">u2")
    elif image.format == "PNG" and image.tile[0].args == f"{image.mode};16B":
        return _both_bytes(data, is_big_endian=True)
    elif isinstance(image, TiffImageFile) and image.tag_v2.get(_BITS, [8])[0] == 16:
        # libtiff, which reads compressed files, gives this machine's byte order.
        is_native = image.tile[0].codec_name == "libtiff"
        return _both_bytes(data, not np.little_endian if is_native else data[:2] == b"MM")
    return None


def _both_bytes(data: bytes, is_big_endian: bool) -> NDArray[Any]:
    """Pillow keeps the high byte of each value. Told the other byte order, it keeps the low one."""
    first, second = _unpacked(data, "{};16B"), _unpacked(data, "{};16L")
    high, low = (first, second) if is_big_endian else (second, first)
    return high.astype(np.uint16) << 8 | low


def _unpacked(data: bytes, layout: str) -> NDArray[np.uint8]:
    """Decode with another of Pillow's raw modes. In `layout`, {} stands for the channels."""
    image = open_picture(data)
    for index, tile in enumerate(image.tile):
        stated, *rest = tile.args if isinstance(tile.args, tuple) else [tile.args]
        mode = layout.format(str(stated).partition(";")[0])
        image.tile[index] = tile._replace(args=(mode, *rest) if rest else mode)
    with decoding():
        return np.asarray(ImageOps.exif_transpose(image))
