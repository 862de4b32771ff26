"""A reader moves the lines of a joint space."""

import numpy as np
import pytest

from tests.films import HUNG, as_dicom
from tests.helpers import save
from tests.joint_spaces import draw_joint

NAME = "knee.dcm"


@pytest.fixture
def folder(tmp_path):
    pixels = np.rint(255 * draw_joint(3, 6, 76, (0.25, 0.5), seed=0)).astype(np.uint8)
    tags = {"PatientOrientation": "F\\R", "ImagerPixelSpacing": [0.5, 0.25], "ImageLaterality": "R"}
    save(tmp_path / "in" / NAME, as_dicom(HUNG["F\\R"](pixels).copy(), **tags))
    return tmp_path / "in"


def test_moved_lines_are_kept_and_exported_and_leave_a_grade_blind(review, folder):
    page = review(folder)
    assert page.case(NAME, blind=True)["knees"][0]["widths"] is None
    traced = page.decide(NAME, "R", blind=True, label=2)["widths"]
    assert "reader_jsw_medial_mm" not in page.exported()
    femur, (x, y) = traced["lines"]["medial"]
    assert y - femur[1] == pytest.approx(3 / 0.25, abs=1)

    lines = traced["lines"] | {"medial": [[x, y - 8], [x, y]]}
    moved = page.decide(NAME, "R", lines=lines)["widths"]
    assert moved["sentences"][0].startswith("Medial space: 2.0 mm (at the detector")
    page = review(folder)
    assert page.case(NAME)["knees"][0]["widths"] == moved
    row = page.exported().iloc[0]
    assert (row["reader_jsw_medial_mm"], row["reader_jsw_spacing"]) == ("2.0", "detector")
    assert float(row["reader_jsw_medial_ratio"]) == pytest.approx(2 / 76, abs=2e-4)
    assert (row["label"], row["blind"]) == ("2", "yes")

    page.decide(NAME, "R", side="L")
    assert page.exported()["reader_jsw_lateral_mm"][0] == "2.0"
    assert page.decide(NAME, "R", side="", lines={})["widths"] == traced


def test_lines_that_give_no_width_are_refused(review, folder):
    page = review(folder)
    assert "within the film" in page.decide(NAME, "R", 400, lines={"medial": [[9, 9], [9, -1]]})
    assert "tibia" in page.decide(NAME, "R", 400, lines={"tibia": [[9, 9], [9, 9]]})
