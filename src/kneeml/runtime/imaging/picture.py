"""Pictures, such as PNG and JPEG files, to grey pixels."""

import io
import warnings
from functools import partial
from typing import Any

import numpy as np
import openjpeg.utils
from numpy.typing import NDArray
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError
from PIL import TiffImagePlugin as tiff

from ..errors import Refusal, refusing
from .pixels import luminance

MAX_PIXELS = 80_000_000
FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "JPEG2000", "WEBP", "GIF", "PPM", "AVIF")
SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".jp2", ".j2k", ".j2c"),
    *(".jpx", ".webp", ".gif", ".pgm", ".ppm", ".pnm", ".avif"),
}
_TOO_LARGE = f"the image has over {MAX_PIXELS:,} pixels; reduce it"
_UNKNOWN = "not a DICOM file, nor a picture that can be read; export it as DICOM or PNG"
decoding = partial(refusing, "the image is damaged or cut short; export it again")

# MAX_PIXELS is the limit, and it refuses where Pillow would only warn.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def is_picture(start: bytes) -> bool:
    """By a file's first 16 bytes, as Pillow tells its formats apart."""
    Image.init()
    tests = (Image.OPEN[name][1] for name in FORMATS if name not in ("BMP", "PPM"))
    # These two start with plain letters, as a note might, so more of them is looked at.
    is_bmp = start[:2] == b"BM" and start[6:10] == bytes(4)
    is_ppm = start[:3] in (b"P5\n", b"P6\n")
    return is_bmp or is_ppm or any(test and test(start) is True for test in tests)


@decoding()
def open_picture(data: bytes) -> ImageFile.ImageFile:
    """Its header alone: the pixels are decoded when they are asked for."""
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
    except Image.DecompressionBombError:
        raise Refusal(_TOO_LARGE) from None
    except UnidentifiedImageError:
        try:
            image = GreyAlphaTiff(io.BytesIO(data))
        except SyntaxError:  # This is how Pillow says that a file is of another kind.
            raise Refusal(_UNKNOWN) from None
    if image.width * image.height > MAX_PIXELS:
        raise Refusal(_TOO_LARGE)
    return image


@decoding()
def read_picture(data: bytes) -> NDArray[np.float32]:
    """As Pillow reads it unaided: grey at full depth, and colour at 8 bits."""
    image = open_picture(data)
    if getattr(image, "is_animated", False) and _has_second_image(open_picture(data)):
        raise Refusal(f"the {image.format} file holds several images; export one to a file")
    if isinstance(image, GreyAlphaTiff):
        return image.channels()[..., 0].astype(np.float32)
    upright = ImageOps.exif_transpose(image)
    # Converting deep grey to "L" would clip it to white.
    deep = upright.mode.startswith(("I", "F"))
    return np.asarray(upright if deep else upright.convert("L"), dtype=np.float32)


def _has_second_image(image: Image.Image) -> bool:
    """A smaller second image is a thumbnail, and a JPEG file's is a camera's preview."""
    if image.format == "MPO":
        return False
    width = image.width
    if image.format == "TIFF":
        image.seek(1)
    return image.width > width / 2


@decoding()
def in_full(data: bytes, grey: NDArray[np.float32]) -> NDArray[np.float32]:
    """With what `read_picture` leaves out of `grey`: deep colour, transparency and white as zero.

    For most pictures, that very array is the answer. AVIF, and compressed colour TIFF in separate
    planes, stay at 8 bits. The alpha of 16-bit grey TIFF in a separate plane is not read.
    """
    image = open_picture(data)
    if isinstance(image, GreyAlphaTiff):
        hidden = (image.channels()[..., 1:] == 0).any(axis=2)
        return _without(hidden, -grey if image.is_white_zero else grey)
    if (colours := _deep_colours(image, data)) is not None:
        grey = luminance(colours) if colours.shape[2] >= 3 else colours[..., 0].astype(np.float32)
    # Pillow inverts white as zero at 8 bits only.
    tags = getattr(image, "tag_v2", {})
    if tags.get(tiff.PHOTOMETRIC_INTERPRETATION) == 0 and image.mode.startswith(("I", "F")):
        grey = -grey
    if image.mode in ("RGBA", "LA"):
        return _without(np.asarray(ImageOps.exif_transpose(image).getchannel("A")) == 0, grey)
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
    elif getattr(image, "tag_v2", {}).get(tiff.BITSPERSAMPLE, [8])[0] == 16:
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
    return np.asarray(ImageOps.exif_transpose(image))


class GreyAlphaTiff(tiff.TiffImageFile):
    """16-bit grey with alpha has no mode, so Pillow is told of four 8-bit channels instead."""

    is_white_zero = has_alpha = False

    def _setup(self) -> None:
        tags = self.tag_v2
        if tags.get(tiff.SAMPLESPERPIXEL) == 2 and set(tags[tiff.BITSPERSAMPLE]) == {16}:
            self.is_white_zero = tags.get(tiff.PHOTOMETRIC_INTERPRETATION) == 0
            self.has_alpha = any(tags.get(tiff.EXTRASAMPLES, ()))
            if tags.get(tiff.PLANAR_CONFIGURATION) == 2:
                self._keep_first_plane()
            else:
                tags[tiff.SAMPLESPERPIXEL], tags[tiff.BITSPERSAMPLE] = 4, (8, 8, 8, 8)
                tags[tiff.PHOTOMETRIC_INTERPRETATION], tags[tiff.EXTRASAMPLES] = 2, (2,)
        super()._setup()

    def _keep_first_plane(self) -> None:
        tags, self.has_alpha = self.tag_v2, False
        tags[tiff.SAMPLESPERPIXEL] = tags[tiff.PLANAR_CONFIGURATION] = 1
        tags[tiff.PHOTOMETRIC_INTERPRETATION] = 1
        tags.pop(tiff.EXTRASAMPLES, None)
        for offsets in {tiff.STRIPOFFSETS, tiff.TILEOFFSETS} & set(tags):
            tags[offsets] = tags[offsets][: len(tags[offsets]) // 2]

    def channels(self) -> NDArray[Any]:
        """Along the last axis: the grey, and the alpha where it can be read."""
        pixels = np.asarray(ImageOps.exif_transpose(self))
        if pixels.ndim == 2:
            return pixels[..., None]
        # libtiff, which reads compressed files, gives this machine's byte order.
        stored = ">u2" if self.tag_v2.prefix == tiff.MM else "<u2"
        pairs = pixels.view(stored if self.info["compression"] == "raw" else "=u2")
        return pairs if self.has_alpha else pairs[..., :1]
