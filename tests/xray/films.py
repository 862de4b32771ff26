"""Phantom films, and DICOM files of them."""

import io

import gdcm
import numpy as np
from pydicom import Dataset, encaps, uid

from kneeml.xray.data.film_phantom import draw_film
from tests.helpers import encode


def film(sides="RL", seed=0):
    """8-bit pixels, and the frames by side."""
    pixels, frames = draw_film(dict.fromkeys(sides, 2), np.random.default_rng(seed))
    return np.rint(255 * pixels).astype(np.uint8), frames


def as_dicom(pixels, bits=8, photometric="MONOCHROME2", syntax=None, preamble=True, **tags):
    dataset = Dataset()
    dataset.SOPClassUID, dataset.Modality = uid.DigitalXRayImageStorageForPresentation, "DX"
    dataset.PatientName = "Secret^Name"
    dataset.set_pixel_data(pixels, photometric, bits)
    dataset.update(tags)
    if syntax == uid.JPEGBaseline8Bit or syntax == uid.JPEGExtended12Bit:
        dataset.PixelData = encaps.encapsulate(
            [encode(pixels.astype(np.uint8), "JPEG", quality=98)]
        )
        dataset.file_meta.TransferSyntaxUID = syntax
    elif syntax:
        dataset.compress(syntax)
    if not preamble:
        del dataset.file_meta
    dataset.save_as(
        file := io.BytesIO(), enforce_file_format=preamble, implicit_vr=not preamble or None
    )
    return file.getvalue()


def as_jpeg_lossless(data, folder):
    (path := folder / "lossless.dcm").write_bytes(data)
    reader, change, writer = (
        gdcm.ImageReader(),
        gdcm.ImageChangeTransferSyntax(),
        gdcm.ImageWriter(),
    )
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.JPEGLosslessProcess14_1))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    return path.read_bytes()
