import pandas as pd
import pytest

from kneeml.data.corrections import read_corrections
from kneeml.data.readers.xray.boxes import read_source
from kneeml.data.sheets.xray import corrected_options
from kneeml.errors import KneemlError
from kneeml.pipeline.datasets import add
from kneeml.training.detector.examples import read_examples
from tests.films import film
from tests.helpers import save
from tests.stages import prepare_data

HEADER = "case,side,x1,y1,x2,y2,drop\n"
CASES = pd.DataFrame({"name": ["007", "007", "b.png"], "side": ["R", "L", ""]})


@pytest.mark.parametrize(
    ("box", "fault"),
    [("0,50,90,50", "y2 must exceed y1"), ("90,0,10,80", "x2 must exceed x1"), ("1,2,,4", "a box")],
)
def test_a_faulty_box_names_its_file_and_row(tmp_path, box, fault):
    save(tmp_path / "boxes.csv", f"image,x1,y1,x2,y2\na.png,0,0,99,99\na.png,{box}\n")
    with pytest.raises(KneemlError, match=f"boxes.csv, row 3: {fault}"):
        read_source(tmp_path)


def test_yolo_files_of_two_classes_give_boxes_in_pixels(tmp_path):
    save(tmp_path / "images/train/a.png", film()[0])
    save(tmp_path / "labels/train/a.txt", "0 0.25 0.5 0.4 0.5\n1 0.75 0.5 0.4 0.5\n")
    ((_, frames),) = read_examples(read_source(tmp_path).cases, as_shares=True)
    assert [[round(edge) for edge in f] for f in frames] == [
        [26, 100, 234, 300],
        [286, 100, 494, 300],
    ]


def test_corrections_reach_the_named_knee_only(tmp_path):
    path = save(tmp_path / "c.csv", HEADER + "7,left,0,0,50,50\nb.png,R,,,,,\n007,R,,,,,Yes\n")
    assert read_corrections(path, CASES, corrected_options).to_dict("list") == {
        "corrected_box": ["", "0 0 50 50", ""],
        "corrected_side": ["R", "L", "R"],
        "dropped": ["yes", "", ""],
    }


@pytest.mark.parametrize(
    ("rows", "fault"),
    [
        ("c.png,,,,,,yes", "no case has this name"),
        ("007,,0,0,50,50,", "two knees"),
        ("b.png,,,,,,maybe", "under `drop`"),
        ("b.png,,,,,,yes\nb.png,L,,,,,", "an earlier row"),
    ],
)
def test_unclear_corrections_are_refused(tmp_path, rows, fault):
    with pytest.raises(KneemlError, match=f"c.csv, row .: .*{fault}"):
        read_corrections(save(tmp_path / "c.csv", HEADER + rows), CASES, corrected_options)


def test_a_set_with_no_knee_at_all_stops_with_the_cause(workspace, tmp_path):
    for number in range(3):
        save(tmp_path / f"films/0/{number}.png", film(seed=number)[0][::-1].copy())
    add(workspace, tmp_path / "films")
    with pytest.raises(KneemlError, match="3: refused, no upright frontal knee"):
        prepare_data(workspace, "films")
