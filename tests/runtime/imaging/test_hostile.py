"""Damaged files, and small ones that claim or unpack to any size."""

import gzip
import io
import struct
import tarfile
import zipfile
import zlib
from collections import Counter
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid

from kneeml.errors import Refusal
from kneeml.runtime.case import Case
from kneeml.runtime.imaging.picture import FORMATS
from kneeml.runtime.mri import prepare as mri
from kneeml.runtime.xray import prepare as xray
from tests.films import as_dicom, table
from tests.helpers import capped, crop, damaged, encode
from tests.pictures import deep_png, deep_tiff
from tests.scanner import as_nifti, as_npy, as_slices, zipped

KNEE, DEEP = crop(), crop().astype(np.uint16) * 16
CUBE = np.random.default_rng(0).integers(255, size=(32, 32, 32)).astype(np.int16)
PATIENT = {"PatientName": "Secret^Name", "PatientBirthDate": "19310704"}
SETTINGS = {"size": 32, "views": ["axial"], "slices": 4, "field": 1.0}


def prepare(task, data):
    return task.prepare(Case({"image" if task is xray else "axial": data}), SETTINGS)


def packed(data):
    member = tarfile.TarInfo("001")
    member.size = len(data)
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        archive.addfile(member, io.BytesIO(data))
    return gzip.compress(file.getvalue(), mtime=0)


def deflated(data):
    dataset = pydicom.dcmread(io.BytesIO(data))
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    dataset.save_as(file := io.BytesIO())
    return file.getvalue()


def zeros(bits):
    """2 GiB of them, deflated: one block of 16 MiB, over and over."""
    packer = zlib.compressobj(wbits=bits)
    first, more = (packer.compress(bytes(2**24)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in "12")
    return first + more * 127


def read_damaged_copies():
    tags = {**PATIENT, "PixelSpacing": [0.5, 0.5], "WindowCenter": 2048, "WindowWidth": 4096}
    syntaxes = [None, uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless]
    films = [as_dicom(DEEP, 12, syntax=syntax, **tags) for syntax in syntaxes]
    films += [as_dicom(KNEE, syntax=uid.JPEGBaseline8Bit), packed(films[0]), deflated(films[0])]
    films += [encode(KNEE, kind) for kind in FORMATS]
    films += [deep_png(np.dstack([DEEP] * 3)), deep_tiff(DEEP), gzip.compress(films[0], mtime=0)]
    tabled = {"VOILUTSequence": table(range(4096), packed="<u2"), "PixelPaddingValue": 0}
    films.append(as_dicom(DEEP, 12, PatientOrientation=["R", "F"], **tabled))
    nifti, slices = as_nifti(CUBE, "axial"), as_slices(CUBE, "axial", **PATIENT)
    exams = [as_npy(CUBE), nifti, gzip.compress(nifti, mtime=0), zipped(slices)]
    copies = [(mri, zipped([copy, *slices[1:]])) for copy in damaged(slices[0], 150)]
    for task, files in {xray: films, mri: exams}.items():
        assert all(prepare(task, data) for data in files)
        copies += [(task, copy) for data in files for copy in damaged(data, 100)]
    ends = Counter()
    for task, copy in copies:
        try:
            ends["answered"] += bool(prepare(task, copy))
        except Refusal as refusal:
            ends[str(refusal)] += 1
    print(ends)
    assert 0 < ends["answered"] < len(copies)


@pytest.mark.slow
def test_damaged_copies_end_in_an_answer_or_a_refusal_that_names_no_patient():
    said = capped(read_damaged_copies).lower()
    assert "damaged" in said
    assert "secret" not in said
    assert "19310704" not in said


def oversized():
    png = bytearray(encode(KNEE))
    png[16:24] = struct.pack(">II", 12_000, 12_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    yield xray, bytes(png), "over 80,000,000 pixels"
    yield xray, gzip.compress(png), "over 80,000,000 pixels"
    yield xray, b"P5\n12000 12000\n255\n", "over 80,000,000 pixels"
    coded = encode(KNEE, "JPEG2000", no_jp2=True)
    yield xray, coded.replace(struct.pack(">II", 224, 224), b"\0\0\x7f\0" * 2), "over 80,000,000"
    yield xray, as_dicom(DEEP, 12, Rows=60_000, Columns=60_000), "over 80,000,000 pixels"
    coded = as_dicom(DEEP, 12, syntax=uid.JPEG2000Lossless)
    yield xray, coded.replace(struct.pack(">II", 224, 224), b"\0\0\x7f\0" * 2), "damaged"
    coded = as_dicom(DEEP, 12, syntax=uid.JPEGLSLossless)
    yield xray, coded.replace(struct.pack(">HH", 224, 224), b"\x50\0" * 2, 1), "damaged"
    small = deflated(as_dicom(KNEE))
    header = 144 + struct.unpack_from("<I", small, 140)[0]
    yield xray, small[:header] + zeros(-15), "unpacks to over"
    yield xray, zeros(31) + struct.pack("<II", 0, 2**31), "too large"
    for shape in [(4000, 4000, 4000), (5000, 16, 16)]:
        stated = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file := io.BytesIO(), stated)
        yield mri, file.getvalue(), "over 134,217,728 voxels, or over 4,096 slices"
    nifti = nibabel.Nifti1Image(CUBE, np.eye(4)).header
    nifti.set_data_shape((4000, 4000, 4000))
    yield mri, gzip.compress(nifti.binaryblock + bytes(4)) + zeros(31), "over 134,217,728 voxels"
    yield mri, zipped([b""] * 5001), "over 5000 files"
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("slice", bytes(100))
    yield mri, file.getvalue(), "another method"


def refuse_oversized_files():
    for task, data, reason in oversized():
        with pytest.raises(Refusal, match=reason):
            prepare(task, data)
    print(Path("/proc/self/status").read_text().partition("VmHWM:")[2])


def test_oversized_files_are_refused_before_the_memory_is_spent():
    assert int(capped(refuse_oversized_files).split()[0]) < 400_000


def test_a_pickle_is_never_loaded(tmp_path):
    class Touches:
        def __reduce__(self):
            return (tmp_path / "touched").touch, ()

    with pytest.raises(Refusal, match="not one volume"):
        prepare(mri, as_npy(np.full((4, 16, 16), Touches())))
    assert not (tmp_path / "touched").exists()


def test_a_tiff_may_have_a_thumbnail_and_no_second_image():
    def tiff(second):
        return encode(KNEE, "TIFF", save_all=True, append_images=[Image.fromarray(second)])

    assert (
        prepare(xray, tiff(KNEE[::4, ::4]))[0].array == prepare(xray, encode(KNEE))[0].array
    ).all()
    with pytest.raises(Refusal, match="several images"):
        prepare(xray, tiff(crop(1)))
