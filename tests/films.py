"""Phantom films, and DICOM files of them."""

import io

import gdcm
import numpy as np
from pydicom import Dataset, encaps, uid

from kneeml.data.phantoms.films import draw_film
from tests.helpers import encode

HUNG = {
    "L\\F": lambda pixels: pixels,
    "RA\\F": np.fliplr,
    "L\\H": np.flipud,
    "R\\H": lambda pixels: np.rot90(pixels, 2),
    "F\\L": np.transpose,
    "F\\R": np.rot90,
    "H\\L": lambda pixels: np.rot90(pixels, -1),
    "H\\R": lambda pixels: np.rot90(pixels, 2).T,
}
"""By `PatientOrientation`: how an upright film is stored."""


def film(sides="RL", seed=0):
    """8-bit pixels, and the frames by side."""
    pixels, frames = draw_film(dict.fromkeys(sides, 2), np.random.default_rng(seed))
    return np.rint(255 * pixels).astype(np.uint8), frames


def as_dicom(pixels, bits=8, photometric="MONOCHROME2", syntax=None, preamble=True, **tags):
    dataset = Dataset()
    dataset.SOPClassUID, dataset.Modality = uid.DigitalXRayImageStorageForPresentation, "DX"
    dataset.PatientName = "Secret^Name"
    # Told fewer bits than the type has, pydicom would refuse values that need more.
    dataset.set_pixel_data(pixels, photometric, 8 * pixels.itemsize)
    dataset.BitsStored, dataset.HighBit = bits, bits - 1
    dataset.update(tags)
    if syntax == uid.JPEGBaseline8Bit:
        dataset.PixelData = encaps.encapsulate(
            [encode(pixels.astype(np.uint8), "JPEG", quality=98)]
        )
        dataset.file_meta.TransferSyntaxUID = syntax
    elif syntax == uid.ExplicitVRBigEndian:
        dataset.PixelData = pixels.byteswap().tobytes()
        dataset.file_meta.TransferSyntaxUID = syntax
    elif syntax in (uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian):
        dataset.file_meta.TransferSyntaxUID = syntax
    elif syntax:
        dataset.compress(syntax)
    if not preamble:
        del dataset.file_meta
    dataset.save_as(
        file := io.BytesIO(), enforce_file_format=preamble, implicit_vr=not preamble or None
    )
    return file.getvalue()


def table(values, depth=16, first=0, packed=None):
    """A LUT sequence. `packed` is the type of its entries where they are given as bytes."""
    lut = Dataset()
    lut.add_new("LUTDescriptor", "US", [len(values) % 2**16, first % 2**16, depth])
    if packed:
        lut.add_new("LUTData", "OW", np.array(values, packed).tobytes())
    else:
        lut.add_new("LUTData", "US", list(map(int, values)))
    return [lut]


def item(**tags):
    """A sequence of one item."""
    (dataset := Dataset()).update(tags)
    return [dataset]


def as_jpeg(data, folder, lossy=False):
    (path := folder / "coded.dcm").write_bytes(data)
    reader, change, writer = (
        gdcm.ImageReader(),
        gdcm.ImageChangeTransferSyntax(),
        gdcm.ImageWriter(),
    )
    reader.SetFileName(str(path))
    assert reader.Read()
    syntax, codec = gdcm.TransferSyntax.JPEGLosslessProcess14_1, gdcm.JPEGCodec()
    if lossy:
        syntax = gdcm.TransferSyntax.JPEGExtendedProcess2_4
        codec.SetLossless(False)
        codec.SetQuality(95)
        change.SetUserCodec(codec)
    change.SetTransferSyntax(gdcm.TransferSyntax(syntax))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    return path.read_bytes()
