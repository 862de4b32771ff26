"""PNG, JPEG, TIFF and BMP bytes to grey pixels, at full depth."""

import io
import warnings
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

from kneeml.errors import Refusal

MAX_PIXELS = 80_000_000
FORMATS = ("PNG", "JPEG", "TIFF", "BMP")
SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp"}

# MAX_PIXELS is the limit, and it refuses where Pillow would only warn.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def read_picture(data: bytes) -> NDArray[np.float32]:
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if image.format == "TIFF":
                # A smaller second page is a thumbnail.
                first, *rest = (page.width for page in islice(ImageSequence.Iterator(image), 2))
                if rest and rest[0] > first / 2:
                    raise Refusal("the TIFF file holds several images; export one to a file")
                image.seek(0)
            upright = ImageOps.exif_transpose(image)
            # Converting deep grey to "L" would clip it to white.
            deep = upright.mode.startswith(("I", "F"))
            return np.asarray(upright if deep else upright.convert("L"), dtype=np.float32)
    except Refusal:
        raise
    except Image.DecompressionBombError:
        raise Refusal(f"the image has over {MAX_PIXELS:,} pixels; reduce it") from None
    except UnidentifiedImageError:
        raise Refusal("not a PNG, JPEG, TIFF or BMP image") from None
    except Exception:  # Pillow's decoders raise many kinds of error on damaged data.
        raise Refusal("the image is damaged or cut short; export it again") from None
