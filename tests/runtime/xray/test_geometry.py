import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kneeml.runtime.imaging.radiograph import Radiograph
from kneeml.runtime.xray.cropping import cut
from kneeml.runtime.xray.geometry import Box, frame_of, joint_of, parse_box

SQUARES = st.builds(
    lambda x, y, side: Box(x, y, x + side, y + side), *[st.integers(0, 60)] * 2, st.integers(16, 60)
)


@given(SQUARES, SQUARES)
def test_overlap_is_a_count_of_pixels(first, second):
    masks = np.zeros((2, 120, 120), bool)
    for mask, box in zip(masks, (first, second), strict=True):
        mask[box.y1 : box.y2, box.x1 : box.x2] = True
    assert first.iou(second) == pytest.approx(masks.all(axis=0).sum() / masks.any(axis=0).sum())


@given(SQUARES)
def test_a_frame_survives_the_detectors_box_and_decimal_commas(frame):
    assert frame_of(joint_of(frame)) == pytest.approx(frame, abs=1e-9)
    assert parse_box([f"{edge},5" for edge in frame]) == frame.moved(0.5, 0.5)


@given(SQUARES)
def test_a_crop_is_the_same_wherever_its_knee_lies(frame):
    knee = np.random.default_rng(0).random((frame.height, frame.width), np.float32)
    film = np.pad(knee, [(frame.y1, 9), (frame.x1, 4)])
    alone = cut(Radiograph(knee), frame.moved(-frame.x1, -frame.y1), 32)
    assert (cut(Radiograph(film), frame, 32) == alone).all()
