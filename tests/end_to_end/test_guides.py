"""The three guides' own commands, in order, on phantoms."""

import json
import re
import shutil
from contextlib import contextmanager

import httpx
import numpy as np
import pandas as pd
import pytest

from kneeml.data.phantoms.films import draw_film, draw_hand
from kneeml.server.review.store import Store
from tests.end_to_end.guide import Guide, first_missing
from tests.end_to_end.shell import INSTALLED, as_text, program, served, stages_run, store
from tests.films import as_dicom
from tests.helpers import crop, encode, save

AUTHOR = {
    f"GIT_{who}_{what}": "ann" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
}


def test_shown_output_must_keep_its_words_counts_and_order():
    printed = "12 scored,   1 refused.\nKappa is 0.812 at 127.0.0.1:80."
    assert first_missing("12 scored, …\n…\nKappa is -0.5 at 127.0.0.1:80.", printed) is None
    for shown in ("13 scored", "12 graded", "Kappa … scored", "at 127.0.0.2:80"):
        assert first_missing(shown, printed)


@pytest.mark.slow
def test_a_cohort_is_graded_and_its_knees_are_followed(tmp_path):
    def save_film(name, brightness, **tags):
        save(tmp_path / "films" / name, as_dicom(np.rint(255 * brightness).astype("u1"), **tags))

    for person in range(1, 4):
        for year, right in ((2021, 1), (2024, 4)):
            grades = {"R": right, "L": 1}
            tags = {"PatientID": f"00{person}", "StudyDate": f"{year}030{person}"}
            pixels, _ = draw_film(grades, np.random.default_rng(person))
            save_film(f"{person}-{year}.dcm", pixels, PatientOrientation="L\\F", **tags)
    save_film("hand.dcm", draw_hand(np.random.default_rng(0)), PatientID="004")
    guide = Guide("grade", tmp_path, **INSTALLED)
    guide.run("kneeml predict")
    guide.run("read_excel")
    guide.run("expected_grade_change")
    assert not guide.steps

    rows = pd.read_excel(guide.folder / "grades.xlsx")
    assert list(rows["status"]) == ["ok"] * 12 + ["refused"]
    change = rows.groupby("side")["expected_grade_change"].mean()
    assert change["R"] > abs(change["L"])
    assert "not for diagnosis" in (guide.folder / "grades.html").read_text()


@contextmanager
def page_of(name, printed):
    link = re.search(rf"^{name} +(http\S+)", printed, re.MULTILINE)[1]
    with httpx.Client(base_url=link.partition("?")[0], trust_env=False, timeout=120) as client:
        client.get(link)
        yield client


def grade_open_cases(page, grade_of):
    """As a reader would, who changes no setting. Gives their number."""
    cases = [entry["id"] for entry in page.get("api/worklist").json() if not entry["done"]]
    for number in cases:
        case = page.get(url := f"api/cases/{number}").json()
        change = {"content": case["content"], "knee": case["knees"][0]["knee"]}
        page.post(url, json=change | {"labels": {"grade": grade_of(number)}}).raise_for_status()
    return len(cases)


def read_and_agree(folder, printed):
    """All see the grade that was drawn, but bob calls KL-1 normal. Gives the disputes' number."""
    review = Store(folder / "kneeml-review")
    drawn = {number: int(item.name[0]) for number, item in review.study_items().items()}
    for reader, sight in (("ann", [0, 1, 2, 3, 4]), ("bob", [0, 0, 2, 3, 4])):
        grades = {slot.place: sight[drawn[slot.item]] for slot in review.slots(reader)}
        with page_of(reader, printed) as page:
            grade_open_cases(page, grades.get)
    with page_of("consensus", printed) as page:
        page.post("api/close").raise_for_status()
        return grade_open_cases(page, drawn.get)


@pytest.mark.slow
def test_two_readers_validate_the_starter_and_its_adaptation_is_served(tmp_path):
    for seed in range(55):
        folder = "films" if seed < 40 else "more-films"
        knee = as_dicom(crop(seed, grade=seed % 5), PatientID=f"P{seed}", ImageLaterality="R")
        save(tmp_path / folder / f"{seed % 5} {seed}.dcm", knee)
    guide = Guide("validate", tmp_path, **INSTALLED)
    guide.run("cd ~/site")
    with guide.serving("--readers") as printed:
        assert read_and_agree(guide.folder, printed) == 8
    guide.run("--export labels.csv")
    guide.run("kneeml evaluate")
    guide.run("kneeml adapt")
    with guide.serving("~/more-films") as printed:
        assert read_and_agree(guide.folder, printed) == 3
    compared = guide.run("kneeml compare")
    assert not guide.steps

    # Two readers read 55 knees and 11 repeats, and then agree on 11.
    assert "Exported 143 readings of 55 knees" in compared
    assert "Blind labels: 143 of 143." in compared
    assert "15 knees" in compared
    # The reference is the consensus, and so the grade that was drawn.
    scored = pd.read_csv(guide.folder / "evaluation/predictions.csv")
    assert scored["truth"].value_counts().to_dict() == {f"KL-{grade}": 8 for grade in range(5)}
    assert (guide.folder / "evaluation/agreement.csv").exists()

    adapted = guide.folder / "adaptations/knee-oa-site"
    model_id = json.loads((adapted / "metrics.json").read_text())["model_id"]
    assert re.search(f"<h2>Methods.*{model_id}", (adapted / "report.html").read_text(), re.DOTALL)
    with served(guide.folder, "models:/knee-oa-site/1", **INSTALLED) as post:
        (row,) = post({"image": as_text(encode(crop()))})
    assert (row["status"], row["model_id"]) == ("ok", model_id)


@pytest.mark.slow
def test_a_trained_model_is_promoted_served_and_passed_on(lab, tmp_path):
    program("curl")
    shutil.copytree(lab.with_name("drawn"), tmp_path / "drawn")
    save(tmp_path / "films/knee.png", crop(grade=2))
    guide = Guide("train", tmp_path, **AUTHOR)
    guide.steps[0] = tuple(part.replace("~/knees", "~/drawn") for part in guide.steps[0])
    guide.run("kneeml data add")
    # Training takes minutes. `lab` has done it for this very plan, and takes the workspace's place.
    assert (guide.folder / "params.yaml").read_text() == (lab / "params.yaml").read_text()
    shutil.rmtree(guide.folder)
    shutil.copytree(lab, guide.folder, symlinks=True)
    guide.run("dvc repro")
    guide.run("kneeml models")
    assert stages_run(guide.run("dvc exp run")) == {"check", "package", "promote"}
    registry = store(guide.folder)
    assert registry.get_registered_model("knee-oa").aliases == {"champion": 1}
    guide.run("kneeml promote")
    assert registry.get_registered_model("knee-oa").aliases["champion"] == 2
    guide.run("kneeml rollback")
    champion = registry.get_model_version_by_alias("knee-oa", "champion")
    with guide.serving("mlflow models serve"):
        (row,) = json.loads(guide.run("curl"))["predictions"]
    guide.run("kneeml export")
    assert not guide.steps

    (graded,) = pd.read_csv(guide.folder / "grades.csv").to_dict("records")
    assert champion.version == 1
    assert row["model_id"] == graded["model_id"] == champion.tags["model_id"]
    assert row["probability"] == pytest.approx(graded["probability"], abs=1e-4)
