"""The page on a workspace's data set."""

import io
import os

import pandas as pd
import pytest

from kneeml.data.manifest import read_csv
from kneeml.pipeline.datasets import add
from tests.films import film
from tests.helpers import crop, save
from tests.stages import prepare_data

HEADER = "case;side;x1;y1;x2;y2;drop;Note\n"


@pytest.fixture
def knees(workspace, tmp_path):
    save(tmp_path / "in/both, 1.png", film(seed=1)[0])
    for seed, name in enumerate(["=a.png", "007.png", "b.png"]):
        save(tmp_path / "in" / name, crop(seed))
    rows = ["both, 1.png;R;0", "both, 1.png;L;2", "=a.png;;0", "007.png;;2", "b.png;;0"]
    add(workspace, save(tmp_path / "in/t.csv", "\n".join(["path;side;label", *rows])), "own")
    prepare_data(workspace, "own")
    return workspace.dataset("own")


def prepared(workspace):
    prepare_data(workspace, "own")
    table = read_csv(workspace.dataset("own").prepared)
    return table.set_index((table["name"] + " " + table["side"]).str.strip())


def test_the_pipeline_does_what_the_reader_decided(review, workspace, knees):
    page = review("own", workspace=workspace)
    box = [edge - 12 for edge in page.case("both, 1.png L")["knees"][0]["box"]]
    page.decide("both, 1.png L", "L", box=box)
    page.decide("=a.png", "R", side="L")
    page.decide("007.png", "R", dropped=True)
    for dropped in (True, False):
        page.decide("b.png", "R", dropped=dropped, label=1)
    assert "states this knee's side" in page.decide("both, 1.png R", "R", 400, side="L")

    found = prepared(workspace)
    assert [int(found.loc["both, 1.png L", f"found_{e}"]) for e in ("x1", "y1", "x2", "y2")] == box
    assert found.loc["=a.png", "found_side"] == "L"
    assert list(found.index[found["refusal"] != ""]) == ["007.png"]
    lines = knees.corrections.read_text().splitlines()
    assert (len(lines), lines[2]) == (4, "[=a.png],L,,,,,")


def test_lines_written_by_hand_are_shown_and_kept(review, workspace, knees):
    own = HEADER + "both, 1.png;;;;;;x;blurred\nb.png;R;-4;-4;220;220;;too tight\n"
    save(knees.corrections, own)
    page = review(workspace.root / "data/own", workspace=workspace)
    assert page.case("b.png")["knees"][0]["box"] == [-4, -4, 220, 220]
    assert page.case("both, 1.png R")["knees"][0]["dropped"]
    page.decide("both, 1.png R", "R", dropped=False)
    page.decide("007.png", "R", dropped=True)

    found = prepared(workspace)
    assert set(found.index[found["refusal"] != ""]) == {"both, 1.png L", "007.png"}
    assert found.loc["b.png", "found_x1"] == "-4"
    assert all(note in knees.corrections.read_text() for note in ("blurred", "too tight"))
    assert [path.read_text() for path in knees.corrections.parent.glob("*.bak")] == [own]


def test_a_carriage_return_in_a_note_stays_in_its_cell(review, workspace, knees):
    save(knees.corrections, (HEADER + 'b.png;;;;;;x;"a\rb"\n').encode())
    review("own", workspace=workspace).decide("007.png", "R", dropped=True)
    assert list(read_csv(knees.corrections)["case"]) == ["b.png", "[007.png]"]


def test_a_case_whose_name_is_not_utf_8_can_be_dropped(review, workspace, tmp_path):
    name = os.fsdecode("café.png".encode("latin-1"))
    for seed, path in enumerate([f"0/{name}", "2/b.png"]):
        save(tmp_path / "in" / path, crop(seed))
    add(workspace, tmp_path / "in", "own")
    prepare_data(workspace, "own")
    assert review("own", workspace=workspace).decide(name, "R", dropped=True)["dropped"]
    prepare_data(workspace, "own")
    table = read_csv(workspace.dataset("own").prepared)
    assert list(table["name"][table["dropped"] == "yes"]) == [name]


def test_each_knee_keeps_its_own_label_and_anothers_drop_counts(review, workspace, knees):
    save(workspace.root / "data/own/both, 1.png", "The model refuses both.")
    page = review("own", workspace=workspace)
    for side, label in [("R", 4), ("L", 0)]:
        page.decide(f"both, 1.png {side}", side, label=label)
    page.decide("b.png", "R", label=1)
    review("own", workspace=workspace, reader="two").decide("b.png", "R", dropped=True)
    table = pd.read_csv(io.BytesIO(page.get("export").content))
    assert table[["side", "label"]].to_numpy().tolist() == [["R", 4], ["L", 0]]


def test_a_study_starts_from_the_corrections_and_shares_no_readers(review, study, workspace, knees):
    save(knees.corrections, own := HEADER + "007.png;;;;;;x;\nb.png;L;-4;-4;220;220;;\n")
    assert review("own", workspace=workspace).case("b.png")["split"] in ("train", "val", "test")
    ann, bob, _ = study("own", workspace=workspace)
    boxes = []
    for entry in ann.get("worklist").json():
        (knee,) = ann.case(entry["name"])["knees"]
        boxes.append((knee["side"], knee["box"]))
        ann.decide(entry["name"], knee["knee"], dropped=True)
    assert (len(boxes), ("L", [-4, -4, 220, 220]) in boxes) == (4, True)
    assert not any(bob.case(e["name"])["knees"][0]["dropped"] for e in bob.get("worklist").json())
    assert knees.corrections.read_text() == own
