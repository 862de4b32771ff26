import html
import os
import re

import pytest

from kneeml.data.manifest import read_csv
from kneeml.errors import KneemlError
from kneeml.pipeline.datasets import add
from kneeml.pipeline.stages.check import check
from kneeml.pipeline.stages.index import index
from tests.helpers import crop, save
from tests.stages import prepare_data


@pytest.fixture(autouse=True)
def data(workspace, tmp_path):
    names = ["0/a", "0/e\u0301", "0/007", "2/7", "2/08", "0/twice", "2/twice", "2/9000001L"]
    for number, name in enumerate(names):
        save(tmp_path / "own" / f"{name}.png", crop(number))
    add(workspace, tmp_path / "own")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("case,side,exclude\na.png,,yes", "exclude would be ignored"),
        ("case,label\na.png,2", "label would be ignored"),
        ("case,xmin,ymin,xmax,ymax\na.png,1,1,99,99", "xmin, ymin, xmax, ymax would be"),
        ("case,side,\na.png,L,yes", "column C would be"),
        (b"case,drop\n\xe9.png,yes", "line 2: it is not UTF-8. Save"),
        ("case,drop\n,yes", "row 2: it names no case"),
        ("case,drop\n007.png,yes", "row 2: 2 cases have this name"),
        ("case,drop\n8.png,yes", "row 2: no case has this name"),
        ("case,drop\nb.png 0123abcd,yes", "row 2: no case has this name"),
        ("case,drop\na.png,", "row 2: this line changes nothing"),
        ("case,side\n9000001L.png,L", "row 2: this line changes nothing"),
    ],
)
def test_a_wrong_line_is_refused_before_anything_runs(workspace, text, message):
    save(workspace.dataset("own").corrections, text)
    with pytest.raises(KneemlError, match=message):
        check(workspace)


def test_right_lines_pass_with_no_index_and_with_a_stale_one(workspace):
    rows = "a.png,L,,odd\né.png,,y\n[007.png],,yes\n08.png,,1.0\ntwice.png 0123abcd,,x\n"
    save(workspace.dataset("own").corrections, "case,side,drop,comment\n" + rows)
    check(workspace)
    save(workspace.dataset("own").inputs, "name\nother.png\n")
    check(workspace)


def test_a_name_of_two_images_needs_its_code(workspace):
    index(workspace, "own")
    save(workspace.dataset("own").corrections, "case,drop\ntwice.png,yes\n")
    with pytest.raises(KneemlError, match="2 cases have this name"):
        check(workspace)


def test_yes_after_a_line_of_the_contact_sheet_drops_its_case(workspace, tmp_path):
    for number, name in enumerate(["0/a, b", "0/007", "2/7", "2/=c"]):
        save(tmp_path / "odd" / f"{name}.png", 255 - crop(number) if number else crop()[:, :40])
    save(tmp_path / "odd/2/plain.png", crop())
    add(workspace, tmp_path / "odd")
    prepare_data(workspace, "odd")
    files = workspace.dataset("odd")
    lines = re.findall("</strong>([^<\n]*)", (files.sheet / "1.html").read_text())
    with files.corrections.open("a") as file:
        file.writelines(f"{html.unescape(line)}yes\n" for line in lines)
    prepare_data(workspace, "odd")
    assert (read_csv(files.prepared)["refusal"] == "dropped in the corrections").sum() == 4


@pytest.mark.parametrize("name", [os.fsdecode(b"caf\xe9"), "a\r=6+6"], ids=["latin-1", "return"])
def test_an_odd_name_is_prepared_shown_and_corrected(workspace, tmp_path, name):
    save(tmp_path / f"odd/0/{name}.png", 255 - crop())
    save(tmp_path / "odd/2/plain.png", crop(1))
    add(workspace, tmp_path / "odd")
    prepare_data(workspace, "odd")
    files = workspace.dataset("odd")
    assert f"0/{name}.png" in set(read_csv(files.manifest)["case"])
    # Like a browser, read_text turns a carriage return into a line feed.
    (line,) = re.findall("</strong>([^<]*,)[\n<]", (files.sheet / "1.html").read_text())
    with files.corrections.open("a") as file:
        file.write(f"{html.unescape(line)}yes\n")
    check(workspace)
    prepare_data(workspace, "odd")
    refusals = read_csv(files.prepared).set_index("name")["refusal"]
    assert refusals.to_dict() == {f"{name}.png": "dropped in the corrections", "plain.png": ""}
