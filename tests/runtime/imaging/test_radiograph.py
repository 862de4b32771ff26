import io
import tarfile

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate, get_frame

from kneeml.errors import Refusal
from kneeml.runtime.imaging.pixels import window
from kneeml.runtime.imaging.radiograph import read_radiograph
from tests.films import as_dicom, as_jpeg, film, table
from tests.helpers import encode

PIXELS, _ = film()
DEEP = PIXELS.astype(np.uint16) * 16


FORMS = {
    "8-bit": lambda: as_dicom(PIXELS),
    "10-bit": lambda: as_dicom(DEEP // 4, 10),
    "signed": lambda: as_dicom(DEEP.astype(np.int16) - 2048, 12),
    "MONOCHROME1": lambda: as_dicom(4095 - DEEP, 12, "MONOCHROME1"),
    "negative slope": lambda: as_dicom(255 - PIXELS, RescaleSlope=-10, RescaleIntercept=3000),
    "window, then inversion": lambda: as_dicom(
        4095 - DEEP, 12, "MONOCHROME1", WindowCenter=[2048, 9], WindowWidth=[4096, 9]
    ),
    "empty window": lambda: as_dicom(PIXELS, WindowCenter=None, WindowWidth=None),
    "VOI table": lambda: as_dicom(255 - PIXELS, VOILUTSequence=table(list(range(255, -1, -1)))),
    "RGB": lambda: as_dicom(np.dstack([PIXELS] * 3), photometric="RGB"),
    "no preamble": lambda: as_dicom(DEEP, 12, preamble=False),
    "RLE": lambda: as_dicom(DEEP, 12, syntax=uid.RLELossless),
    "JPEG-LS": lambda: as_dicom(DEEP, 12, syntax=uid.JPEGLSLossless),
    "JPEG 2000": lambda: as_dicom(DEEP, 12, syntax=uid.JPEG2000Lossless),
    "16-bit PNG": lambda: encode(DEEP),
    "16-bit TIFF": lambda: encode(DEEP, "TIFF"),
}


def distance(data):
    read = read_radiograph(data)
    return np.abs(window(read.to_grey(read.stored)).astype(int) - window(PIXELS))


@pytest.mark.parametrize("form", FORMS)
def test_one_picture_in_every_form(form):
    assert distance(FORMS[form]()).max() <= 1


def test_lossy_jpeg_stays_close():
    assert distance(as_dicom(PIXELS, syntax=uid.JPEGBaseline8Bit)).mean() < 2


def test_jpeg_lossless_is_decoded_apart_and_damage_is_survived(tmp_path):
    data = as_jpeg(as_dicom(DEEP, 12), tmp_path)
    assert distance(data).max() <= 1
    with pytest.raises(Refusal, match="damaged"):
        read_radiograph(data.replace(b"\xff\xc3", b"\xff\x01", 1))


def test_12_bit_lossy_jpeg_stays_close(tmp_path):
    data = as_jpeg(as_dicom(DEEP, 12), tmp_path, lossy=True)
    assert pydicom.dcmread(io.BytesIO(data)).file_meta.TransferSyntaxUID == uid.JPEGExtended12Bit
    assert distance(data).mean() < 1


def test_a_decoder_that_cannot_start_is_our_fault(tmp_path, monkeypatch):
    monkeypatch.setattr("kneeml.runtime.imaging.dicom._GDCM_SCRIPT", "import no_such_decoder")
    with pytest.raises(RuntimeError, match="did not start"):
        read_radiograph(as_jpeg(as_dicom(DEEP, 12), tmp_path))


def test_spacing_and_side_come_from_the_header():
    read = read_radiograph(as_dicom(PIXELS, ImagerPixelSpacing=[0.2, 0.1], Laterality="L"))
    assert (read.aspect, read.millimetres, read.side) == (2, 0.1, "L")
    read = read_radiograph(as_dicom(PIXELS, PixelSpacing=[0, 0], Laterality=""))
    assert (read.aspect, read.millimetres, read.side) == (1, None, "")


@pytest.mark.parametrize(
    ("tags", "reason"),
    [
        ({"Modality": "MR"}, "not a radiograph"),
        ({"BodyPartExamined": "HAND"}, "not a knee"),
        ({"SeriesDescription": "AP Pelvis"}, "not a knee"),
        ({"ViewPosition": "LL"}, "not a frontal view"),
        ({"SeriesDescription": "Knee lat."}, "not a frontal view"),
        ({"NumberOfFrames": 2}, "several frames"),
        ({"Rows": 60_000, "Columns": 60_000}, "over 80,000,000 pixels"),
        ({"Rows": 900}, "damaged"),
        ({"Rows": len(DEEP) // 2}, "more pixels than its header"),
        ({"Columns": DEEP.shape[1] * 9 // 10}, "more pixels than its header"),
    ],
)
def test_refusals_name_the_cause_and_not_the_patient(tags, reason):
    with pytest.raises(Refusal, match=reason) as caught:
        read_radiograph(as_dicom(DEEP, 12, **tags))
    assert "Secret" not in str(caught.value)


def test_bilateral_is_not_lateral():
    assert read_radiograph(as_dicom(PIXELS, SeriesDescription="Bilateral Knees")).stored.any()


def test_a_second_compressed_frame_that_the_header_omits_is_refused():
    dataset = pydicom.dcmread(io.BytesIO(as_dicom(DEEP, 12, syntax=uid.RLELossless)))
    dataset.PixelData = encapsulate(2 * [get_frame(dataset.PixelData, 0)])
    dataset.save_as(file := io.BytesIO())
    with pytest.raises(Refusal, match="more pixels than its header"):
        read_radiograph(file.getvalue())


def test_a_second_film_is_not_missed_deep_in_an_archive():
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        for number, data in enumerate([as_dicom(PIXELS), *[b"a note"] * 99, as_dicom(DEEP, 12)]):
            (member := tarfile.TarInfo(str(number))).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    with pytest.raises(Refusal, match="over 100 files"):
        read_radiograph(file.getvalue())
