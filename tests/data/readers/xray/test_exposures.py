from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from pydicom import uid

from kneeml.data.readers.xray.exposures import mark_repeats, without_repeats
from kneeml.runtime.xray import repeats
from kneeml.runtime.xray.repeats import find_repeats
from tests.films import as_dicom, film
from tests.helpers import encode, save

PIXELS, OTHER = film()[0], film(seed=1)[0]
IMAGE = Image.fromarray(PIXELS)


def repeats_in(folder, files):
    paths = [save(folder / name, data) for name, data in files.items()]
    return {path.name: best.name for path, best in find_repeats(paths).items()}


def test_a_film_goes_before_its_pictures(tmp_path):
    previews = {
        "full.png": IMAGE,
        "small.jpg": IMAGE.resize((256, 197)),
        "darker.jpg": IMAGE.resize((390, 300)).point(lambda level: 255 * (level / 255) ** 1.5),
        "square.jpg": ImageOps.pad(IMAGE, (256, 256)),
    }
    files = {
        name: encode(np.array(image), "PNG" if "png" in name else "JPEG")
        for name, image in previews.items()
    }
    files |= {"IM1": as_dicom(PIXELS), "other.png": encode(OTHER), "broken.png": b"hello"}
    assert repeats_in(tmp_path, files) == dict.fromkeys(previews, "IM1")


def test_a_picture_goes_before_its_preview_and_its_other_format(tmp_path):
    files = {"thumb.png": encode(np.array(IMAGE.reduce(2))), "a.jpg": encode(PIXELS, "JPEG")}
    files |= {"a.png": encode(PIXELS), "another patient.png": encode(PIXELS)}
    assert repeats_in(tmp_path, files) == {"thumb.png": "a.png", "a.jpg": "a.png"}


def test_dicom_files_are_one_exposure_only_for_one_patient_and_image(tmp_path):
    one = {"SOPInstanceUID": "1.2.3", "StudyInstanceUID": "1.2", "PatientID": "7"}
    files = {
        "raw": as_dicom(
            PIXELS, StudyInstanceUID="1.2", PatientID="7", PresentationIntentType="FOR PROCESSING"
        ),
        "film": as_dicom(PIXELS, **one),
        "again": as_dicom(PIXELS, **one),
        "compressed": as_dicom(PIXELS, syntax=uid.RLELossless, **one),
        "corrected": as_dicom(PIXELS, **one | {"PatientID": "8"}),
        "same UID": as_dicom(OTHER, **one),
    }
    assert repeats_in(tmp_path, files) == dict.fromkeys(["raw", "again", "compressed"], "film")


def test_a_repeat_keeps_its_row_and_names_what_counts(tmp_path):
    best = str(save(tmp_path / "a", as_dicom(PIXELS)))
    files = [str(save(tmp_path / "b.png", PIXELS)), best, encode(PIXELS)]
    first, *others = mark_repeats(pd.DataFrame({"file_image": files}))["refusal"]
    assert first.startswith(f"the same exposure as {best}")
    assert others == ["", ""]


def test_a_data_set_keeps_one_form_of_each_knee_and_none_whose_labels_differ(tmp_path):
    files = [save(tmp_path / "a", as_dicom(PIXELS)), save(tmp_path / "b.png", PIXELS)]
    cases = pd.DataFrame({"file_image": np.repeat(files, 2), "case": list("wxyz")}, dtype=str)
    cases = cases.assign(side=list("RLRL"), label_grade=list("0102"), reason="")
    clash = "copies with different labels: x, z"
    assert list(without_repeats(cases)["reason"]) == ["", clash, "duplicate: of w", clash]


def test_repeats_are_found_across_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("kneeml.runtime.xray.repeats.BLOCK", 2)
    films = {save(tmp_path / f"{n}.dcm", as_dicom(film(seed=n)[0])): n for n in range(3)}
    pictures = {save(tmp_path / f"{n}.png", film(seed=n)[0]): path for path, n in films.items()}
    assert find_repeats([*pictures, *films]) == pictures


@pytest.mark.parametrize("is_dicom", [True, False])
def test_sketches_find_the_pairs_that_comparing_all_with_all_finds(monkeypatch, is_dicom):
    details = np.random.default_rng(1).normal(size=(500, 2 * repeats.SIZE**2))
    details[1::2] = 0.76 * details[::2] + (1 - 0.76**2) ** 0.5 * details[1::2]
    details /= np.linalg.norm(details, axis=1, keepdims=True)
    monkeypatch.setattr(repeats, "_detail", lambda form: details[form.size])
    forms = [repeats.Form(Path(), n, is_dicom, keys=frozenset([(n // 2,)])) for n in range(500)]
    pairs = np.argwhere(np.tril(details @ details.T > repeats.ALIKE, -1)).tolist()
    assert 50 < len(pairs) < 200
    assert [[one.size, other.size] for one, other in repeats._alike(forms)] == pairs
