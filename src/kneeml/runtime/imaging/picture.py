"""Pictures, such as PNG and JPEG files, to grey pixels as Pillow reads them."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from ..errors import Refusal
from .grey_alpha import GreyAlphaTiff

MAX_PIXELS = 80_000_000
FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "JPEG2000", "WEBP", "GIF", "PPM", "AVIF")
SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".jp2", ".j2k", ".j2c"),
    *(".jpx", ".webp", ".gif", ".pgm", ".ppm", ".pnm", ".avif"),
}
_TOO_LARGE = f"the image has over {MAX_PIXELS:,} pixels; reduce it"

# MAX_PIXELS is the limit, and it refuses where Pillow would only warn.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@contextmanager
def decoding() -> Iterator[None]:
    """For calls into Pillow, whose decoders raise many kinds of error on damaged data."""
    try:
        yield
    except Image.DecompressionBombError:
        raise Refusal(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise Refusal(
            "not a DICOM file, nor a picture that can be read; export it as DICOM or PNG"
        ) from None
    except Exception:
        raise Refusal("the image is damaged or cut short; export it again") from None


def is_picture(start: bytes) -> bool:
    """By a file's first 16 bytes, as Pillow tells its formats apart."""
    Image.init()
    tests = (Image.OPEN[name][1] for name in FORMATS if name not in ("BMP", "PPM"))
    # These two start with plain letters, as a note might, so more of them is looked at.
    is_bmp = start[:2] == b"BM" and start[6:10] == bytes(4)
    is_ppm = start[:3] in (b"P5\n", b"P6\n")
    return is_bmp or is_ppm or any(test and test(start) is True for test in tests)


def open_picture(data: bytes) -> ImageFile.ImageFile:
    """Its header alone: the pixels are decoded when they are asked for."""
    with decoding():
        image = _open(data)
    if image.width * image.height > MAX_PIXELS:
        raise Refusal(_TOO_LARGE)
    return image


def _open(data: bytes) -> ImageFile.ImageFile:
    try:
        return Image.open(io.BytesIO(data), formats=FORMATS)
    except UnidentifiedImageError:
        with suppress(SyntaxError):  # This is how Pillow says that a file is of another kind.
            return GreyAlphaTiff(io.BytesIO(data))
        raise


def read_picture(data: bytes) -> NDArray[np.float32]:
    """Grey at full depth, and colour at 8 bits."""
    image = open_picture(data)
    # A smaller second image is a thumbnail, and a JPEG file's is a camera's preview.
    if image.format != "MPO" and _second_width(image, data) > image.width / 2:
        raise Refusal(f"the {image.format} file holds several images; export one to a file")
    with decoding():
        if isinstance(image, GreyAlphaTiff):
            return image.channels()[..., 0].astype(np.float32)
        upright = ImageOps.exif_transpose(image)
        # Converting deep grey to "L" would clip it to white.
        deep = upright.mode.startswith(("I", "F"))
        return np.asarray(upright if deep else upright.convert("L"), dtype=np.float32)


def _second_width(image: Image.Image, data: bytes) -> int:
    with decoding():
        if not getattr(image, "is_animated", False):
            return 0
        if image.format != "TIFF":
            return image.width
        pages = _open(data)
        pages.seek(1)
        return pages.width
