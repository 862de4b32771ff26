"""A film in any form that viewers open gets the answer of its clean twin."""

import gzip
import io
import struct

import numpy as np
import openjpeg
import pydicom
import pytest
from PIL import Image
from pydicom import encaps, uid

from kneeml.errors import Refusal
from kneeml.runtime.case import Case
from kneeml.runtime.imaging.radiograph import read_radiograph
from kneeml.runtime.xray.files import image_files
from kneeml.runtime.xray.prepare import prepare
from tests.films import HUNG, as_dicom, as_jpeg, film, item, table
from tests.helpers import encode, save
from tests.pictures import deep_png, deep_tiff

PIXELS = film()[0].copy()
PIXELS[:, :6] = 0
DEEP = PIXELS.astype(np.uint16) * 16
SIGNED = DEEP.astype(np.int16) - 2048
OPAQUE = np.full_like(DEEP, 65535)
RAMP, BORDER = np.arange(4096), np.indices(PIXELS.shape)[1] < 6
OVERLAY = (np.indices(DEEP.shape)[0] % 40 == 0).astype(np.uint16) << 15


def knees(data):
    return prepare(Case({"image": data}), {"size": 112})


TWIN = knees(as_dicom(DEEP, 12))


def assert_twins(found):
    assert [knee.fields["side"] for knee in found] == ["R", "L"]
    for knee, twin in zip(found, TWIN, strict=True):
        assert np.abs(knee.array.astype(int) - twin.array).max() <= 1


def commas(data, *values):
    for value in values:
        assert value in data
        data = data.replace(value, value.replace(b".", b","))
    return data


def without(data, *keywords):
    dataset = pydicom.dcmread(io.BytesIO(data))
    for keyword in keywords:
        delattr(dataset, keyword)
    dataset.save_as(file := io.BytesIO())
    return file.getvalue()


def white_is_zero():
    black = b"\x06\x01\x03\0\x01\0\0\0\x01"
    return encode(4095 - DEEP, "TIFF").replace(black, black[:-1] + b"\0")


def deep(pixels=DEEP, bits=12, *more, **tags):
    return lambda: as_dicom(pixels, bits, *more, **tags)


FORMS = {
    "half a window": deep(WindowCenter=1023, WindowWidth=2047),
    "a window that misses": deep(DEEP + 12000, 16, WindowCenter=3174, WindowWidth=2426),
    "several windows": deep(WindowCenter=[900, 2048], WindowWidth=[0, 4096]),
    "sigmoid": deep(WindowCenter=1500, WindowWidth=900, VOILUTFunction="SIGMOID"),
    "empty function": deep(WindowCenter=2048, WindowWidth=4096, VOILUTFunction=""),
    "a centre alone": deep(WindowCenter=2048),
    "empty rescale": deep(RescaleSlope=None, RescaleIntercept=None),
    "zero slope": deep(RescaleSlope=0, RescaleIntercept=0),
    "decimal commas": lambda: commas(
        as_dicom(4095 - DEEP, 12, RescaleSlope="-1.50", RescaleIntercept="7.25"), b"-1.50", b"7.25"
    ),
    "12-bit modality table": deep(4095 - DEEP, ModalityLUTSequence=table(RAMP[::-1], 12, 0, "<u2")),
    "signed modality table": deep(SIGNED, ModalityLUTSequence=table(RAMP, 16, -2048)),
    "8-bit VOI table in words": deep(VOILUTSequence=table(RAMP // 16, 8, 0, "<u2")),
    "8-bit VOI table in bytes": deep(VOILUTSequence=table(RAMP // 16, 8, 0, "u1")),
    "empty tables": deep(VOILUTSequence=[], ModalityLUTSequence=item()),
    "bright padding": deep(np.where(BORDER, 65535, DEEP), 16, PixelPaddingValue=65535),
    "a range of padding": deep(
        np.where(BORDER, 60000 + OVERLAY // 999, DEEP),
        16,
        PixelPaddingValue=60000,
        PixelPaddingRangeLimit=61000,
    ),
    "aspect 0 by 0": deep(PixelAspectRatio=[0, 0]),
    "inverse shape": deep(4095 - DEEP, PresentationLUTShape="INVERSE"),
    "one inversion": deep(4095 - DEEP, 12, "MONOCHROME1", PresentationLUTShape="INVERSE"),
    "big endian": deep(syntax=uid.ExplicitVRBigEndian),
    "sign not repeated": deep(SIGNED & 4095),
    "high bit 15": deep(DEEP << 4, HighBit=15),
    "missing tags": lambda: without(
        as_dicom(DEEP, 12), "PhotometricInterpretation", "SamplesPerPixel", "BitsStored"
    ),
    "planar RGB": deep(
        np.dstack([PIXELS] * 3), 8, "RGB", PlanarConfiguration=1, PixelData=PIXELS.tobytes() * 3
    ),
    "YBR": deep(np.dstack([PIXELS, *[np.full_like(PIXELS, 128)] * 2]), 8, "YBR_FULL"),
    "enhanced": deep(
        (4095 - DEEP)[:, ::-1].copy(),
        NumberOfFrames=1,
        SharedFunctionalGroupsSequence=item(
            PixelValueTransformationSequence=item(RescaleSlope=-1, RescaleIntercept=0)
        ),
        PerFrameFunctionalGroupsSequence=item(
            PatientOrientationInFrameSequence=item(PatientOrientation=["R", "F"])
        ),
    ),
    "gzipped DICOM": lambda: gzip.compress(as_dicom(DEEP, 12)),
    "gzipped PNG": lambda: gzip.compress(encode(DEEP)),
    "deep RGB PNG": lambda: deep_png(np.dstack([DEEP] * 3)),
    "deep RGBA PNG": lambda: deep_png(np.dstack([DEEP, DEEP, DEEP, OPAQUE])),
    "deep grey and alpha PNG": lambda: deep_png(np.dstack([DEEP, OPAQUE])),
    "deep RGB TIFF": lambda: deep_tiff(DEEP),
    "deep big-endian TIFF": lambda: deep_tiff(DEEP, ">"),
    "deep deflated TIFF": lambda: deep_tiff(DEEP, ">", deflate=True),
    "deep planar TIFF": lambda: deep_tiff(DEEP, planar=True),
    "TIFF with alpha": lambda: deep_tiff(DEEP, alpha=OPAQUE),
    "big-endian TIFF with alpha": lambda: deep_tiff(DEEP, ">", alpha=OPAQUE),
    "deflated TIFF with alpha": lambda: deep_tiff(DEEP, ">", deflate=True, alpha=OPAQUE),
    "planar TIFF with alpha": lambda: deep_tiff(DEEP, planar=True, alpha=OPAQUE),
    "deflated planar TIFF with alpha": lambda: deep_tiff(DEEP, ">", True, True, OPAQUE),
    "deep RGB JPEG 2000": lambda: openjpeg.encode(np.dstack([DEEP] * 3), 16, 1, codec_format=1),
    "deep PPM": lambda: b"P6\n520 400\n65535\n" + np.dstack([DEEP] * 3).astype(">u2").tobytes(),
    "white is zero": white_is_zero,
    "JPEG 2000": lambda: encode(DEEP, "JPEG2000"),
    "PGM": lambda: encode(DEEP, "PPM"),
    "GIF": lambda: encode(PIXELS, "GIF"),
    "WebP": lambda: encode(PIXELS, "WEBP", lossless=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gets_its_twins_answer(form):
    found = knees(FORMS[form]())
    assert_twins(found)
    assert [knee.warnings for knee in found] == [knee.warnings for knee in TWIN]


@pytest.mark.parametrize(
    ("form", "warning"),
    [
        (deep(DEEP | OVERLAY), "more bits"),
        (deep(DEEP * 16), "more bits"),
        (deep(DEEP, 10), "more bits"),
        (deep(VOILUTSequence=table(RAMP[:2048])), "set aside"),
    ],
    ids=["an overlay", "16 bits called 12", "12 bits called 10", "half a VOI table"],
)
def test_a_header_that_does_not_fit_its_pixels_is_pointed_out(form, warning):
    assert_twins(found := knees(form()))
    assert warning in found[0].warnings[0]


def test_a_window_that_holds_the_image_cuts_off_a_glaring_border():
    glaring = np.where(np.arange(520) < 40, 65535, DEEP).astype(np.uint16)
    read = read_radiograph(as_dicom(glaring, 16, WindowCenter=2048, WindowWidth=4096))
    assert read.to_grey(read.stored).max() == 4096


def test_metal_that_has_the_padding_value_stays_bright():
    pixels = np.where(BORDER, 4095, DEEP).astype(np.uint16)
    pixels[200:210, 100:110], pixels[0, 9] = 4095, 4094
    stored = read_radiograph(as_dicom(pixels, 12, PixelPaddingValue=4095)).stored
    assert (stored[0, 0], stored[205, 105]) == (0, 4095)


def test_what_lies_under_transparent_pixels_is_not_seen():
    clear = np.zeros_like(BORDER)
    clear[:, :3] = True
    pixels = np.dstack([np.where(clear, 255, PIXELS), np.where(clear, 0, 255)]).astype(np.uint8)
    assert (read_radiograph(encode(pixels)).stored == PIXELS).all()
    tiff = deep_tiff(np.where(clear, 4095, DEEP), alpha=np.where(clear, 0, OPAQUE))
    assert (read_radiograph(tiff).stored == DEEP).all()


def with_offsets(data, offsets, frames=1, fragments=1, **tags):
    dataset = pydicom.dcmread(io.BytesIO(data))
    (frame,) = encaps.generate_frames(dataset.PixelData, number_of_frames=1)
    items = encaps.encapsulate([frame] * frames, fragments, has_bot=False)[8:]
    table = encaps.itemize_fragment(struct.pack(f"<{len(offsets)}I", *offsets))
    dataset.update({"PixelData": table + items, **tags})
    dataset.save_as(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "syntax", [uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.JPEGLosslessSV1]
)
def test_a_wrong_table_of_offsets_does_not_hide_a_whole_frame(syntax, tmp_path):
    part = DEEP[:64, :64].copy()
    if syntax == uid.JPEGLosslessSV1:
        data, tables = as_jpeg(as_dicom(part, 12), tmp_path), []
    else:
        data, tables = as_dicom(part, 12, syntax=syntax), [[8], [2**31], [0, 0]]
    extended = {"ExtendedOffsetTable": b"\x08" + bytes(7), "ExtendedOffsetTableLengths": bytes(8)}
    files = [with_offsets(data, offsets) for offsets in tables]
    files += [with_offsets(data, [0, 100, 200], fragments=3, **extended)]
    assert all((read_radiograph(file).stored == part).all() for file in files)
    with pytest.raises(Refusal, match="more pixels than its header"):
        read_radiograph(with_offsets(data, [0], frames=2))


def test_a_picture_with_few_grey_levels_is_pointed_out():
    assert "grey levels" in knees(encode(PIXELS // 16))[0].warnings[0]


def test_an_animation_is_refused():
    data = encode(PIXELS, "GIF", save_all=True, append_images=[Image.fromarray(255 - PIXELS)])
    with pytest.raises(Refusal, match="several images"):
        read_radiograph(data)


@pytest.mark.parametrize("seed", range(60))
def test_traits_in_any_combination(seed):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    orientation = pick(*HUNG)
    pixels, tags = HUNG[orientation](DEEP).astype(np.int32), {"PatientOrientation": orientation}
    photometric, shape = pick(("2", "IDENTITY"), ("2", "INVERSE"), ("1", "INVERSE"), ("1", ""))
    slope = pick(1, 2.5, -1.5)
    if (slope < 0) != (photometric == "1" or shape == "INVERSE"):
        pixels = 4095 - pixels
    start, kind = pick((0, np.uint16), (9000, np.uint16), (-2048, np.int16))
    pixels += start
    tags |= {"RescaleSlope": f"{slope:.3f}", "RescaleIntercept": pick(0, -1024, None)}
    if slope == 1 and pick(True, False):
        tags["ModalityLUTSequence"] = table(RAMP, pick(12, 16), start)
    if pick(True, False):
        pixels[HUNG[orientation](BORDER)] = tags["PixelPaddingValue"] = 30000
    tags |= pick({}, {"WindowCenter": [1023, 5], "WindowWidth": [2047, 9]}, {"WindowWidth": 0})
    tags |= pick({}, {"VOILUTFunction": "SIGMOID"}, {"VOILUTFunction": ""})
    tags |= pick({}, {"PixelAspectRatio": [0, 0]}, {"ImagerPixelSpacing": [0.6, 0.6]})
    syntax = pick(None, uid.ExplicitVRBigEndian, uid.RLELossless, uid.JPEGLSLossless)
    if start >= 0:
        syntax = pick(syntax, syntax, uid.ImplicitVRLittleEndian)
    tags |= {"syntax": syntax, "PresentationLUTShape": shape}
    data = as_dicom(pixels.astype(kind, order="C"), 16, f"MONOCHROME{photometric}", **tags)
    data = pick(data, commas(data, tags["RescaleSlope"].encode()))
    found = knees(pick(data, gzip.compress(data, 1)))
    assert_twins(found)
    assert not found[0].warnings


def test_a_folder_yields_all_that_can_be_read(tmp_path):
    dicom, png = as_dicom(PIXELS), encode(PIXELS)
    images = {"a.JFIF": b"", "b.jp2": b"", "c.webp": b"", "d.DCM.GZ": b"", "e.png.gz": b""}
    images |= {"IM1": dicom, "IM2.gz": gzip.compress(dicom), "scan": png, "scan.1": png}
    others = {"notes.txt": b"BMI of 30", "t.csv.gz": gzip.compress(b"a,b"), "DICOMDIR": dicom}
    for name, data in (images | others).items():
        save(tmp_path / name, data)
    assert {path.name for path in image_files(tmp_path)} == set(images)
