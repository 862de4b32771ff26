"""Scheduled scoring, with the starter."""

import os

import pandas as pd
import pytest

from kneeml.data.manifest import read_csv, write_csv
from kneeml.pipeline.inbox import _listed, score_new
from tests.helpers import crop, save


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
    assert run_on({name: crop()}).rows[0].startswith(f"{name} R: KL-")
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


def test_drift_is_a_warning_when_nothing_is_new(run_on, workspace):
    run_on({"a.png": crop()})
    (record,) = workspace.root.glob("scores/starter/*.csv")
    write_csv(pd.concat([read_csv(record)] * 20).assign(probability=0.01), record)
    retry = run_on({})
    assert "Nothing new" in retry.lines[0]
    assert "Drift in the probability of the predicted class: " in " ".join(retry.warnings)


@pytest.mark.parametrize(
    ("classes", "prediction", "shown"),
    [("ab", "a", "0.70"), ("ab", "b", "0.30"), ("abcde", "a", "0.30")],
)
def test_a_probability_names_its_class(inbox, classes, prediction, shown):
    row = {"source": "k", "prediction": prediction, "probability": 0.3}
    answers = pd.DataFrame([row | {"reason": "", "warnings": ""}])
    expected = f"k: {prediction} (probability of {prediction}: {shown})."
    assert _listed(answers, inbox, list(classes)) == [expected]
