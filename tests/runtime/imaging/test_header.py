import io

import numpy as np
import pydicom
import pytest
from pydicom import uid

from kneeml.errors import Irrelevant
from kneeml.runtime.imaging.dicom import numbers
from kneeml.runtime.imaging.radiograph import read_radiograph
from tests.films import as_dicom, item, table
from tests.pictures import deep_png

PIXELS = np.arange(4096, dtype=np.uint16).reshape(64, 64)


def read(pixels=PIXELS, bits=12, **tags):
    return read_radiograph(as_dicom(pixels, bits, **tags))


@pytest.mark.parametrize(
    "tags",
    [
        *({"ViewPosition": view} for view in ("ML", "LM", "RLO", "LLO", "LLD", "RLD", "AXIAL")),
        *({"SeriesDescription": f"Knee {view}"} for view in ("oblique", "Merchant", "AP obl.")),
        {"ViewPosition": "AP", "SeriesDescription": "Knee sunrise"},
        {"ViewCodeSequence": item(CodeValue="399260004", CodeMeaning="seitlich")},
        {"ViewCodeSequence": item(CodeValue="R-10208")},
        {"ViewCodeSequence": item(CodeValue="7", CodeMeaning="tangential")},
        {"ProjectionEponymousNameCodeSequence": item(CodeValue="399284007")},
        {"PatientOrientation": ["A", "F"]},
    ],
    ids=str,
)
def test_other_views_are_refused(tags):
    with pytest.raises(Irrelevant, match="not a frontal view"):
        read(**tags)


def test_a_coded_body_part_counts():
    with pytest.raises(Irrelevant, match="not a knee"):
        read(AnatomicRegionSequence=item(CodeValue="85562004", CodeMeaning="Mano"))


@pytest.mark.parametrize(
    "tags",
    [
        {"SeriesDescription": "Bilateral PA Fixed Flexion Knee"},
        {"SeriesDescription": "Knee AP/LAT/OBL"},
        {"SeriesDescription": "Knee PA axial (Rosenberg)"},
        {"ViewCodeSequence": item(CodeValue="399348003"), "ViewPosition": "AP"},
        {"PatientAge": "018Y"},
        {"PatientAge": "000Y"},
        {"PatientBirthDate": "20200101", "StudyDate": "20200101"},
        {"PresentationIntentType": "FOR PRESENTATION"},
    ],
    ids=str,
)
def test_an_ordinary_header_draws_no_warning(tags):
    assert not read(**tags).warnings


@pytest.mark.parametrize(
    ("tags", "warning"),
    [
        ({"PresentationIntentType": "FOR PROCESSING"}, "for processing"),
        ({"SOPClassUID": uid.DigitalXRayImageStorageForProcessing}, "for processing"),
        ({"PatientAge": "017Y"}, "no adult"),
        ({"PatientAge": "030M"}, "no adult"),
        ({"PatientBirthDate": "20020602", "StudyDate": "20200601"}, "no adult"),
        ({"ViewPosition": "AP", "SeriesDescription": "Knee lateral"}, "contradicts"),
        ({"ViewPosition": "AP", "SeriesDescription": "Knee 3 views with sunrise"}, "contradicts"),
    ],
)
def test_doubts_are_warnings_that_quote_nothing(tags, warning):
    (said,) = read(**tags).warnings
    assert warning in said
    assert not any(map(str.isdigit, said))


def test_decimal_commas_in_spacing_and_positions():
    data = as_dicom(PIXELS, 12, PixelSpacing=[0.5, 0.25], ImagePositionPatient=[-1.5, 2, 3.5])
    data = data.replace(b"0.5\\0.25", b"0,5\\0,25").replace(b"-1.5\\2.0\\3.5", b"-1,5\\2,0\\3,5")
    assert (read_radiograph(data).aspect, read_radiograph(data).millimetres) == (2, 0.25)
    assert numbers(pydicom.dcmread(io.BytesIO(data)), "ImagePositionPatient", 3) == [-1.5, 2, 3.5]


def test_digests_stay_as_stored_models_know_them():
    films = {
        "plain": read(),
        "window": read(WindowCenter=1023, WindowWidth=2047),
        "table": read(VOILUTSequence=table(np.arange(4096) // 16, 8)),
        "bits": read(bits=10),
        "colour": read_radiograph(deep_png(np.dstack([PIXELS] * 3))),
    }
    assert {name: film.fingerprint()["digest"] for name, film in films.items()} == {
        "plain": "d912c8ee3f0553ffd9376d740f02fde0",
        "window": "e89f277b2e90c97f0576b3b54d7de0bd",
        "table": "29c3b9d960906cf5346e2d0c56aa37f7",
        "bits": "af9cbb946b0b497168cabff0f1e2c288",
        "colour": "b9f5b01b05678945bbce86be739b61bb",
    }


def test_films_that_their_window_misses_are_not_copies_of_each_other():
    films = [read(pixels, WindowCenter=9000, WindowWidth=9) for pixels in (PIXELS, 4095 - PIXELS)]
    assert films[0].fingerprint()["digest"] != films[1].fingerprint()["digest"]


@pytest.mark.parametrize(
    "tags",
    [
        {"PatientOrientation": ["R", "F"]},
        {"PixelPaddingValue": 4095},
        {"PresentationLUTShape": "INVERSE"},
        {"PatientAge": "012Y"},
    ],
    ids=str,
)
def test_what_changes_preprocessing_changes_the_header_alone(tags):
    usual = {"Laterality": "L", "PatientOrientation": ["L", "F"]}
    ordinary, other = read(**usual).fingerprint(), read(**usual | tags).fingerprint()
    assert ordinary["header"] == "1 L" != other["header"]
    assert ordinary["digest"] == other["digest"]


def modified(code, sequence="AnatomicRegion"):
    modifier = {f"{sequence}ModifierSequence": item(CodeValue=code, CodeMeaning="lato")}
    return {f"{sequence}Sequence": item(CodeValue="72696002", **modifier)}


@pytest.mark.parametrize(
    ("tags", "side"),
    [
        (modified("24028007"), "R"),
        (modified("G-A101"), "L"),
        (modified("7771000", "PrimaryAnatomicStructure"), "L"),
        (modified("51440002") | {"StudyDescription": "KNEE RIGHT"}, ""),
        ({"StudyDescription": "XR KNEE RIGHT"}, "R"),
        ({"ProtocolName": "Knie li. ap"}, "L"),
        ({"SeriesDescription": "Knie re-ap"}, "R"),
        ({"SeriesDescription": "Rodilla derecha"}, "R"),
        ({"SeriesDescription": "KNEE_LT_AP", "StudyDescription": "KNEE RIGHT"}, "L"),
        ({"SeriesDescription": "Bilateral AP", "StudyDescription": "KNEE RIGHT"}, ""),
        ({"StudyDescription": "KNEE LEFT AND RIGHT"}, ""),
        ({"StudyDescription": "KNEE UPRIGHT, R/O FRACTURE, RE-DO"}, ""),
    ],
)
def test_the_side_may_stand_in_a_code_or_in_words(tags, side):
    film = read(**tags)
    assert (film.side or film.described_side) == side
    assert film.fingerprint()["digest"] == read().fingerprint()["digest"]


@pytest.mark.parametrize(
    ("tags", "millimetres"),
    [
        ({"ImagerPixelSpacing": [0.25, 0.25]}, 0.2),
        ({"NominalScannedPixelSpacing": [0.25, 0.25]}, 0.2),
        ({"PixelSpacing": [0.25, 0.25], "ImagerPixelSpacing": [0.25, 0.25]}, 0.2),
        ({"PixelSpacing": [0.21, 0.21], "ImagerPixelSpacing": [0.25, 0.25]}, 0.21),
        ({"PixelSpacing": [0.21, 0.21]}, 0.21),
    ],
)
def test_magnification_is_taken_out_once(tags, millimetres):
    film = read(EstimatedRadiographicMagnificationFactor=1.25, **tags)
    assert film.spacing == pytest.approx((millimetres, millimetres))


@pytest.mark.parametrize(
    ("tags", "kind"),
    [
        ({"PixelAspectRatio": [1, 1]}, ""),
        ({"ImagerPixelSpacing": [0.2, 0.2]}, "detector"),
        ({"ImagerPixelSpacing": [0.2, 0.2], "PixelSpacing": [0.2, 0.2]}, "detector"),
        ({"ImagerPixelSpacing": [0.2, 0.2], "PixelSpacing": [0.18, 0.18]}, "calibrated"),
        (
            {"ImagerPixelSpacing": [0.2, 0.2], "EstimatedRadiographicMagnificationFactor": 1},
            "detector",
        ),
        (
            {"ImagerPixelSpacing": [0.2, 0.2], "EstimatedRadiographicMagnificationFactor": 1.1},
            "calibrated",
        ),
        ({"PixelSpacing": [0.2, 0.2]}, "unknown"),
        ({"PixelSpacing": [0.2, 0.2], "PixelSpacingCalibrationType": "FIDUCIAL"}, "calibrated"),
    ],
)
def test_a_spacing_is_calibrated_only_where_the_header_shows_it(tags, kind):
    assert read(**tags).spacing_kind == kind


def test_a_scanned_films_spacing_counts_and_a_magnification_of_zero_does_not():
    film = read(NominalScannedPixelSpacing=[0.2, 0.1], EstimatedRadiographicMagnificationFactor=0)
    assert film.spacing == pytest.approx((0.2, 0.1))
