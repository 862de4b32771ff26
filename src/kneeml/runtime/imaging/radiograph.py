"""A radiograph from DICOM or a picture. Only the pixels that are used get converted."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut

from ...core.geometry import SpacingKind
from ..errors import Notice
from .archive import is_gzip, unpack
from .dicom import decoding, is_dicom, numbers, open_dicom, read_uids, stored_pixels, text
from .header import judge, read_spacing, read_turn
from .levels import find_padding, read_levels, stated_bits
from .picture import in_full, read_picture
from .pixels import digest, luminance, sample
from .sides import described_side, tagged_side
from .turn import Turn

Grey = NDArray[np.float32]
MIN_GREY_LEVELS = 24
COARSE = Notice("few_levels", f"the image has under {MIN_GREY_LEVELS} grey levels")


@dataclass(frozen=True)
class Radiograph:
    stored: NDArray[Any]
    to_grey: Callable[[NDArray[Any]], Grey] = np.asarray
    """From any part of the stored values to grey levels."""
    aspect: float = 1.0
    """A pixel's height over its width."""
    millimetres: float | None = None
    """A pixel's width."""
    side: str = ""
    """By a tag or a code of its header."""
    has_both_knees: bool = False
    """By its header."""
    turn: Turn = field(default_factory=Turn)
    warnings: tuple[Notice, ...] = ()
    plain: Callable[[], Grey | None] = lambda: None
    """The image as pydicom or Pillow shows it unaided, if it can."""
    is_mended: bool = False
    """Whether its grey levels hang on something that `plain` does not show."""
    uids: dict[str, str] = field(default_factory=dict)
    described_side: str = ""
    """By its header's descriptions, which may be those of a whole study."""
    is_oriented: bool = False
    """Whether its header says where the patient's right side lies."""
    spacing_kind: SpacingKind = ""

    @property
    def spacing(self) -> tuple[float, float] | None:
        """A pixel's height and width in millimetres."""
        return (self.millimetres * self.aspect, self.millimetres) if self.millimetres else None

    def upright(self) -> "Radiograph":
        """As radiologists hang it: head up, and the patient's right on the image's left."""
        film = replace(self, stored=self.turn.apply(self.stored), turn=Turn())
        if not self.turn.transpose:
            return film
        height = self.spacing[0] if self.spacing else None
        return replace(film, aspect=1 / self.aspect, millimetres=height)

    def fingerprint(self) -> dict[str, str]:
        """`digest` names the image, and `header` is what else its preprocessing hangs on.

        They are apart, so that a copy in another format is still seen as a copy. Stored models
        know images by the digest, so it is taken from the plain reading, which never improves.
        """
        plain = self.plain()
        # Images that are plainly read as blank would all be copies of each other.
        if plain is None or plain.min() == plain.max():
            plain = self.to_grey(self.stored)
        header = [f"{self.aspect:g}", self.side or self.described_side, *self.warnings]
        header += [step for step, is_taken in vars(self.turn).items() if is_taken]
        if self.is_mended:
            header.append(digest(self.to_grey(self.stored)))
        return {"digest": digest(plain), "header": " ".join(filter(None, header))}


def read_radiograph(data: bytes) -> Radiograph:
    if is_gzip(data):
        data = unpack(data)
    if is_dicom(data):
        return _read_dicom(open_dicom(data))
    plain = read_picture(data)
    grey = in_full(data, plain)
    # A few of the pixels nearly always show enough levels.
    is_coarse = all(len(np.unique(sample(grey)[::step])) < MIN_GREY_LEVELS for step in (97, 1))
    warnings = (COARSE,) if is_coarse else ()
    return Radiograph(grey, warnings=warnings, plain=lambda: plain, is_mended=grey is not plain)


def _read_dicom(dataset: Dataset) -> Radiograph:
    doubts = judge(dataset)
    (raw,) = stored_pixels([dataset], all_bits=True)
    stated, of_bits = stated_bits(dataset, raw)
    stored = grey = _one_channel(stated, dataset)
    if (padding := find_padding(dataset, grey)) is None:
        levels, of_levels = read_levels(dataset, grey)
    else:
        image = sample(grey[~padding])
        levels, of_levels = read_levels(dataset, image)
        # Padding is shown as black as the image gets, so that it cannot stretch the range.
        stored = np.where(padding, image[levels(image).argmin()], grey)

    def plain() -> Grey | None:
        if stated is raw and not of_bits:
            return _as_pydicom_shows(grey, dataset)
        return _as_pydicom_shows(_one_channel(stored_pixels([dataset])[0], dataset), dataset)

    aspect, millimetres, spacing_kind = read_spacing(dataset)
    side, turn = tagged_side(dataset), read_turn(dataset)
    is_inverse = levels.inverted and text(dataset, "PhotometricInterpretation") != "MONOCHROME1"
    return Radiograph(
        stored,
        levels,
        aspect,
        millimetres,
        side="" if side == "B" else side,
        has_both_knees=side == "B",
        turn=turn or Turn(),
        warnings=(*doubts, *of_bits, *of_levels),
        plain=plain,
        is_mended=stated is not raw or padding is not None or is_inverse,
        uids=read_uids(dataset),
        described_side="" if side == "B" else described_side(dataset),
        is_oriented=turn is not None,
        spacing_kind=spacing_kind,
    )


def _one_channel(pixels: NDArray[Any], dataset: Dataset) -> NDArray[Any]:
    if text(dataset, "PhotometricInterpretation") == "PALETTE COLOR":
        with decoding():
            pixels = apply_color_lut(pixels, dataset)
    return luminance(pixels) if pixels.ndim == 3 else pixels


def _as_pydicom_shows(stored: NDArray[Any], dataset: Dataset) -> Grey | None:
    """Only digests are taken from this. A change here renames images, and people with no id."""
    photometric = text(dataset, "PhotometricInterpretation")
    (width,) = numbers(dataset, "WindowWidth", 1) or [1]
    # Tables are indexed by whole numbers.
    values = np.rint(stored).astype(np.int32) if "ModalityLUTSequence" in dataset else stored
    try:
        values = apply_modality_lut(values, dataset)
        if photometric.startswith("MONO") and width >= 1:
            tabled = "VOILUTSequence" in dataset
            values = apply_voi_lut(np.rint(values).astype(np.int32) if tabled else values, dataset)
    except Exception:  # pydicom raises many kinds of error on tags that it does not expect.
        return None
    return -values.astype(np.float32) if photometric == "MONOCHROME1" else values.astype(np.float32)
