"""Scheduled scoring, with the starter."""

import os

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from kneeml.data.manifest import read_csv, write_csv
from kneeml.pipeline.inbox import _listed, score_new
from tests.helpers import crop, encode, save


@pytest.fixture
def inbox(tmp_path):
    return tmp_path / "in"


@pytest.fixture
def run_on(workspace, inbox):
    def run(files):
        for name, content in files.items():
            os.utime(save(inbox / name, content), (0, 0))
        return score_new(workspace, "starter", inbox)

    return run


def test_a_name_that_is_not_utf8_is_scored_once(run_on):
    name = os.fsdecode(b"caf\xe9.png")
    assert run_on({name: crop()}).rows[0].startswith("Row 2: KL-")
    assert "Nothing new" in run_on({}).lines[0]


def test_many_refusals_are_a_warning_until_their_files_are_gone(run_on, inbox):
    (warning,) = run_on({f"{n}.png": f"no image {n}" for n in range(6)}).warnings
    assert warning.startswith("6 of 6 were refused")
    assert run_on({}).warnings == [warning]
    (inbox / "0.png").rename(inbox / "renamed.png")
    assert run_on({"knee.png": crop()}).warnings[0].startswith("6 of 7 were refused")
    for name in ("1.png", "2.png"):
        (inbox / name).unlink()
    assert not run_on({}).warnings


def test_what_goes_to_prefect_names_no_file_and_a_preview_is_no_refusal_to_warn_of(run_on):
    preview = encode(np.array(Image.fromarray(crop()).resize((150, 150))), "JPEG")
    files = {f"Doe{n}.jpg": preview + bytes(n) for n in range(5)}
    scored = run_on(files | {"Doe.png": crop(), "Doe broken.png": "no image"})
    assert "1 answers and 6 refusals" in scored.lines[0]
    assert not scored.warnings
    assert sum(row.endswith("refused. same_exposure") for row in scored.rows) == 5
    assert "Doe" not in str(scored)
    assert "Doe" not in str(run_on({f"Doe {n}.png": f"none {n}" for n in range(6)}))


def test_drift_is_a_warning_when_nothing_is_new(run_on, workspace):
    run_on({"a.png": crop()})
    (record,) = workspace.root.glob("scores/starter/*.csv")
    write_csv(pd.concat([read_csv(record)] * 20).assign(probability=0.01), record)
    retry = run_on({})
    assert "Nothing new" in retry.lines[0]
    assert "Drift in the probability of the predicted class: " in " ".join(retry.drift)
    assert not retry.faults


def test_a_copy_points_to_its_answer(run_on, workspace):
    run_on({"a.png": crop(1), "b.png": crop(2)})
    scored = run_on({"Doe.png": crop(2)})
    assert run_on({}) == scored
    (pointers,) = workspace.root.glob("scores/starter/copies/*.csv")
    assert f"{pointers} says where" in " ".join(scored.lines)
    (copy,) = read_csv(pointers).to_dict("records")
    answer = read_csv(pointers.parents[1] / copy["answers"]).iloc[int(copy["row"]) - 2]
    assert (copy["source"][-7:], answer["source"][-5:]) == ("Doe.png", "b.png")
    assert "Doe" not in str(scored)


def test_the_answers_that_most_need_a_look_come_first():
    answers = pd.DataFrame(
        {"prediction": ["a", "a", "a", None], "probability": [0.9, 0.4, 0.95, 0]}
    )
    answers = answers.astype(object).where(answers.notna(), None)
    answers = answers.assign(codes=["", "", "metal", "bad_input"], confident=[True, *[False] * 3])
    rows = _listed(answers, list("abc"))
    assert [row[:5] for row in rows] == ["Row 5", "Row 4", "Row 3", "Row 2"]
    assert rows[-1].endswith("Confident.")


@pytest.mark.parametrize(
    ("classes", "prediction", "shown"),
    [("ab", "a", "0.70"), ("ab", "b", "0.30"), ("abcde", "a", "0.30")],
)
def test_a_probability_names_its_class(classes, prediction, shown):
    row = {"source": "k", "prediction": prediction, "probability": 0.3}
    answers = pd.DataFrame([row | {"codes": "phantom", "confident": False}])
    expected = (
        f"Row 2: {prediction} (probability of {prediction}: {shown}). A reader must check it."
    )
    assert _listed(answers, list(classes)) == [expected]
