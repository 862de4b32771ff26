"""Volumes, and the one orientation that each plane is brought into."""

import gzip
import io
import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from nibabel.nifti1 import Nifti1Image
from nibabel.nifti2 import Nifti2Image
from numpy.lib import format as npy
from numpy.typing import NDArray

from ..errors import Refusal, refusing
from .archive import is_gzip

MAX_VOXELS, MAX_ALONG_AN_AXIS, MAX_HEADER_BYTES = 2**27, 4096, 2**24
MAX_TILT = 30
"""In degrees. Slices along the cruciate ligament are tilted by about half of this."""
LEFT, POSTERIOR, SUPERIOR = np.eye(3)
DISPLAY = {
    "axial": np.array([-SUPERIOR, POSTERIOR, LEFT]),
    "coronal": np.array([POSTERIOR, -SUPERIOR, LEFT]),
    "sagittal": np.array([LEFT, -SUPERIOR, POSTERIOR]),
}
"""By plane: the direction in the patient in which slices, rows and columns are counted."""


@dataclass(frozen=True)
class Volume:
    voxels: NDArray[Any]
    format: str
    steps: NDArray[np.float64] | None = None
    """For each axis, a voxel's step to the left, posterior and superior; None if unknown."""
    plane: str | None = None
    """In which it was acquired; None if that is unknown or the voxels are cubes."""
    in_millimetres: bool = False
    """Whether the steps are. Otherwise they give only directions."""
    numbers: list[int] | None = None
    """What the source calls each slice along the first axis, unless it counts them from 1."""
    doubts: tuple[str, ...] = ()

    @property
    def spacing(self) -> NDArray[np.float64] | None:
        """Along each axis, in millimetres."""
        if self.steps is None or not self.in_millimetres:
            return None
        return np.asarray(np.linalg.norm(self.steps, axis=1))

    def number_of(self, place: int) -> int:
        return int(self.numbers[place] if self.numbers else place + 1)

    def displayed(self, plane: str) -> "Volume":
        """As radiologists display this plane. Oblique slices are not resampled."""
        if self.steps is None:
            return self
        cosines = DISPLAY[plane] @ (self.steps.T / np.linalg.norm(self.steps, axis=1))
        order = max(itertools.permutations(range(3)), key=lambda o: abs(cosines[:, o]).trace())
        along = cosines[:, order].diagonal()
        voxels = np.flip(self.voxels.transpose(order), tuple(np.flatnonzero(along < 0)))
        numbers = (not order[0] and self.numbers) or list(range(1, len(voxels) + 1))
        tilt = math.degrees(math.acos(min(abs(along).min(), 1)))
        doubts = [f"it is tilted by {tilt:.0f} degrees"] if tilt > MAX_TILT else []
        return replace(
            self,
            voxels=voxels,
            steps=self.steps[[*order]] * np.c_[np.sign(along)],
            numbers=numbers[::-1] if along[0] < 0 else numbers,
            doubts=(*self.doubts, *doubts),
        )


def plane_across(normal: NDArray[np.float64]) -> str:
    return max(DISPLAY, key=lambda plane: abs(DISPLAY[plane][0] @ normal))


@refusing("the NPY file is damaged, or holds no plain array")
def read_npy(data: bytes) -> Volume:
    is_first_version = npy.read_magic(file := io.BytesIO(data)) == (1, 0)
    header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, kind = header(file)
    refuse_unfit(tuple(count for count in shape if count != 1), kind)
    return Volume(np.load(io.BytesIO(data), allow_pickle=False).squeeze(), "NPY")


@refusing("the NIfTI file is damaged or cut short; export it again")
def read_nifti(data: bytes) -> Volume:
    stream = gzip.GzipFile(fileobj=io.BytesIO(data)) if is_gzip(data) else io.BytesIO(data)
    start = stream.read(MAX_HEADER_BYTES)
    if start[4:7] != b"n+2" and start[344:347] != b"n+1":
        raise Refusal("not an NPY or NIfTI file, or a zip of DICOM slices")
    version = Nifti2Image if start[4:7] == b"n+2" else Nifti1Image
    stated = version.from_bytes(start)
    shape = stated.shape[:3] + tuple(count for count in stated.shape[3:] if count > 1)
    refuse_unfit(shape, kind := stated.get_data_dtype())
    image = version.from_bytes(start + stream.read(math.prod(shape) * kind.itemsize))
    voxels = image.get_fdata(dtype=np.float32).reshape(shape)
    # NIfTI counts to the right and anterior, where DICOM counts to the left and posterior.
    steps = image.affine[:3, :3].T * [-1, -1, 1]
    is_stated = image.header["sform_code"] or image.header["qform_code"]
    if not (is_stated and np.isfinite(image.affine).all() and np.linalg.det(steps)):
        raise Refusal("the NIfTI file states no orientation; convert it again from DICOM")
    if (np.abs(image.affine) == np.eye(4)).all():
        raise Refusal(
            "the NIfTI file's affine is the identity, so its geometry is lost; convert it again "
            "from DICOM"
        )
    thickness, counts = np.linalg.norm(steps, axis=1), np.array(voxels.shape)
    plane = None
    if thickness.max() > 1.5 * np.median(thickness):
        plane = plane_across(steps[thickness.argmax()])
    elif counts.min() <= np.median(counts) / 2:
        plane = plane_across(steps[counts.argmin()])
    return Volume(voxels, "NIfTI", steps, plane, in_millimetres=True, doubts=_doubts(image))


def _doubts(image: Nifti1Image) -> tuple[str, ...]:
    (qform, _), affine = image.get_qform(coded=True), image.affine
    doubts = {
        "its affine has no origin and no rotation, so its geometry may be lost": (
            np.count_nonzero(affine) == np.count_nonzero(affine.diagonal())
        ),
        "its qform contradicts its sform, which was used": qform is not None
        and np.abs(qform - affine)[:3, :3].max() > 0.1 * np.abs(affine[:3, :3]).max(),
    }
    return tuple(doubt for doubt, holds in doubts.items() if holds)


def refuse_unfit(shape: tuple[int, ...], kind: np.dtype[Any]) -> None:
    if len(shape) != 3 or min(shape) < 1 or kind.kind not in "uif":
        raise Refusal(f"not one volume of grey values: it is {kind.name} of shape {shape}")
    if math.prod(shape) > MAX_VOXELS or max(shape) > MAX_ALONG_AN_AXIS:
        raise Refusal(
            f"the volume has over {MAX_VOXELS:,} voxels, or over {MAX_ALONG_AN_AXIS:,} slices, "
            "rows or columns; reduce it"
        )
