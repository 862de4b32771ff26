"""The check that an input is like the knees on which `confident` was shown."""

import numpy as np
import pytest

from kneeml.evaluation.confidence import fit_textures
from kneeml.runtime.case import Case, Prepared
from kneeml.runtime.confidence import texture_of
from kneeml.runtime.errors import Refusal
from kneeml.runtime.xray.prepare import prepare


def textures_of(files):
    parts = []
    for file in files:
        try:
            parts += prepare(Case({"image": file.read_bytes()}), {"size": 224})
        except Refusal:
            continue
    return np.array([texture_of(part.array) for part in parts if isinstance(part, Prepared)])


def test_each_hospital_accepts_its_own_knees_and_not_the_others(real_data):
    oai = textures_of(sorted(real_data.glob("kneeKL224/val/*/*"))[::5])
    other = textures_of(sorted(real_data.glob("other-hospital/*/*")))
    for home, away in ((oai, other), (other, oai)):
        known = fit_textures(home[::2], np.arange(len(home[::2])).astype(str))[0]
        assert (known.distance(home[1::2]) <= known.limit).mean() >= 0.85
        assert (known.distance(away) <= known.limit).mean() <= 0.05


@pytest.mark.parametrize("shape", [(224, 224), (33, 33), (3, 8, 16, 16)])
def test_a_blank_crop_or_exam_of_any_size_has_a_texture(shape):
    assert np.isfinite(texture_of(np.zeros(shape, np.uint8))).all()
