"""TIFF files of 16-bit grey with alpha, for which Pillow has no mode."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps
from PIL import TiffImagePlugin as tiff


class GreyAlphaTiff(tiff.TiffImageFile):
    """Pillow is told that a pixel's four bytes are four 8-bit channels, which it can unpack."""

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
