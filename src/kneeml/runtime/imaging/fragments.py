"""The frames of a compressed DICOM file, found as viewers find them: by how each begins."""

import re

from pydicom import Dataset
from pydicom.encaps import encapsulate, generate_fragments

# JPEG and JPEG-LS; JPEG 2000, bare and in its box; and the header of RLE.
_FRAME_START = re.compile(rb"\xff\xd8\xff|\xff\x4f\xff\x51|\0\0\0\x0cjP|[\1-\x0f]\0\0\0\x40\0\0\0")


def split_frames(pixel_data: bytes) -> list[bytes]:
    """The table of offsets, which comes first, is passed over, since it is often wrong."""
    frames: list[list[bytes]] = []
    for fragment in generate_fragments(pixel_data):
        if _FRAME_START.match(fragment):
            frames.append([])
        if frames:
            frames[-1].append(fragment)
    return [b"".join(fragments) for fragments in frames]


def set_frames(dataset: Dataset, frames: list[bytes]) -> None:
    """With a true table of offsets, and no other."""
    dataset["PixelData"].value = encapsulate(frames)
    for keyword in ("ExtendedOffsetTable", "ExtendedOffsetTableLengths"):
        dataset.pop(keyword, None)
