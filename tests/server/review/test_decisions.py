import io
import os
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import kneeml
from kneeml.data.external import read_external
from kneeml.errors import KneemlError
from kneeml.prediction.scoring import score
from kneeml.server.review.records import Decision, Item
from kneeml.server.review.store import Store
from tests.films import HUNG, as_dicom, film
from tests.helpers import crop, save
from tests.server.tiny import tiny_model
from tests.stages import command


def exported(page):
    return pd.read_csv(io.BytesIO(page.get("export").content), dtype={"side": str})


def test_the_answers_are_those_of_predict_with_the_refused_and_least_sure_first(review, films):
    page, rows = review(films, models=["starter"]), kneeml.load_model("starter").predict(films)
    assert {entry["state"] for entry in page.get("worklist").json()} == {"waiting"}
    for path, its in rows[rows["status"] == "ok"].groupby("source"):
        knees = page.case(path.rpartition("/")[2])["knees"]
        assert [k["answer"]["probabilities"]["KL-2"] for k in knees] == list(
            its["probability_KL-2"]
        )
    assert page.case("text.png")["knees"][0]["reason"] == rows["reason"].iloc[-1]
    lowest = rows["probability"].astype(float).fillna(0).groupby(rows["source"]).min()
    listed = [str(films / entry["name"]) for entry in page.get("worklist").json()]
    assert listed[0].endswith("text.png")
    assert listed == list(lowest.sort_values().index)
    assert {entry["state"] for entry in page.get("worklist").json()} == {"refused", "scored"}
    assert page.case("crop.png")["model"]["note"].startswith("No answer is confident until")


@pytest.mark.parametrize("hung", ["L\\F", "F\\R", "R\\H"])
def test_the_export_gives_the_very_knee_that_the_reader_boxed(review, tmp_path, hung):
    pixels, frames = film(seed=1)
    stored = np.ascontiguousarray(HUNG[hung](pixels))
    page = review(save(tmp_path / "a.dcm", as_dicom(stored, PatientOrientation=hung)))
    (image,) = page.planes("a.dcm")
    assert np.corrcoef(image["pixels"].ravel(), pixels.ravel())[0, 1] > 0.9999
    before = page.case("a.dcm")["knees"][0]
    assert np.abs(np.subtract(before["box"], frames["R"])).max() < 0.15 * frames["R"].width

    box = [edge + 9 for edge in before["box"]]
    after = page.decide("a.dcm", "R", box=box, side="L", label=3)
    assert (after["box"], after["side"], after["corrected"]) == (box, "L", True)
    assert after["answer"]["probabilities"] != before["answer"]["probabilities"]
    table, predictor = (
        save(tmp_path / "t.csv", page.get("export").content),
        page.session.grader(1).predictor,
    )
    cases, *_ = read_external(page.session.workspace, table, table, predictor.settings)
    (row,) = score(predictor, cases).to_dict("records")
    assert (list(cases["truth"]), row["side"]) == ([3], "L")
    assert row["probability_KL-1"] == after["answer"]["probabilities"]["KL-1"]
    assert page.decide("a.dcm", "R", box=[], side="R")["answer"] == before["answer"]


def test_the_export_accounts_for_each_decision_and_joins_a_persons_knees(review, films, tmp_path):
    page = review(films)
    for name, knee, label in [
        ("both 1.dcm", "R", 1),
        ("both 1.dcm", "R", 2),
        ("both 2.dcm", "L", 4),
    ]:
        page.decide(name, knee, label=label)
    page.decide("crop.png", "R", label=0)
    page.decide("both 1.dcm", "L", label=1, dropped=True)
    review(films, reader="=two").decide("both 1.dcm", "R", label=0)
    assert {e["name"] for e in page.get("worklist").json() if e["done"]} == {
        "both 1.dcm",
        "crop.png",
    }

    table = exported(page)
    assert list(table["label"]) == [2, 4, 0]
    assert list(table["person"].fillna("")) == ["Secret 7", "Secret 7", ""]
    assert set(table["model_id"]) == {kneeml.load_model(tiny_model()).id}
    note = page.get("export").headers["X-Note"]
    assert note.startswith("Exported 3 knees, 2 of them of 1 person. 1 case names no person")
    assert note.endswith(" Left out 1 dropped.")
    assert b"Secret" not in (tmp_path / "kept/review.db").read_bytes()
    words = ["review", "--folder", "kept", "--export", "labels.csv", "--reader"]
    command(tmp_path, *words, "=two")
    assert ",'=two," in (tmp_path / "labels.csv").read_text()
    save(tmp_path / "theirs.csv", "theirs")
    assert "is kept" in command(
        tmp_path, *words[:4], "theirs.csv", "--reader", "one", succeeds=False
    )
    assert "are =two, one" in command(tmp_path, *words, "three", succeeds=False)


@pytest.mark.parametrize(
    ("in_header", "in_table", "person"),
    [("007 aB", "", "007 aB"), ("ANONYMOUS", "", ""), ("7", "0", "0"), ("7", "n/a", "7")],
)
def test_a_person_is_the_same_from_any_review_folder(review, tmp_path, in_header, in_table, person):
    path = save(tmp_path / "a.dcm", as_dicom(crop(), PatientID=in_header))
    for folder in ("one", "two"):
        page = review(folder=folder)
        page.session.open(
            [Item("xray", "listed", {"image": str(path)}, dataset="d", person=in_table)]
        )
        page.session.scored(1)
        page = review(path, folder=folder)
        page.decide("a.dcm", "R", label=1)
        assert list(page.exported()["person"]) == [person]


def test_an_anonymisers_constant_is_exported_as_nobody(review, tmp_path):
    for n in range(3):
        save(tmp_path / f"in/{n}", as_dicom(crop(n), PatientID="K", PatientBirthDate=f"195{n}0101"))
    page = review(tmp_path / "in")
    for n in range(3):
        page.decide(str(n), "R", label=1)
    assert list(page.exported()["person"]) == [""] * 3
    assert "anonymiser's constant" in page.get("export").headers["X-Note"]


def test_any_file_name_goes_from_the_worklist_to_evaluate(review, tmp_path):
    names = [os.fsdecode("café.png".encode("latin-1")), "a\r=6+6.png"]
    for seed, name in enumerate(names):
        save(tmp_path / "in" / name, crop(seed))
    page = review(tmp_path / "in")
    for label, name in enumerate(names):
        assert page.decide(name, "R", blind=True, label=label)["answer"]
        page.decide(name, "R", label=4)
        assert page.planes(name)
    command(tmp_path, "review", "--folder", "kept", "--export", "t.csv", "--reader", "one")
    table = tmp_path / "t.csv"
    assert table.read_bytes() == page.get("export").content
    predictor = page.session.grader(1).predictor
    cases, *_ = read_external(page.session.workspace, table, table, predictor.settings)
    assert list(cases["file_image"]) == [str(tmp_path / "in" / name) for name in names]
    assert list(cases["truth"]) == [0, 1]


def test_a_label_follows_a_file_that_moves_and_leaves_one_that_changes(review, films):
    page = review(films)
    page.decide("crop.png", "R", label=4)
    page.decide("both 1.dcm", "R", label=1)
    stale = {"content": page.case("crop.png")["content"], "knee": "R", "labels": {"grade": 2}}
    save(films / "crop.png", crop(seed=5))
    assert "1 whose file has changed" in page.get("export").headers["X-Note"]
    assert page.client.post(f"/api/cases/{page.number('crop.png')}", json=stale).status_code == 400
    assert page.case("crop.png")["knees"][0]["labels"] == {}

    page = review(moved := films.rename(films.with_name("moved")))
    assert page.case("both 1.dcm")["knees"][0]["labels"] == {"grade": 1}
    assert list(exported(page)["path"]) == [str(moved / "both 1.dcm")]


def test_a_reader_boxes_both_knees_of_a_refused_film_and_no_label_changes_knee(review, tmp_path):
    pixels, frames = film(seed=1)
    page = review(save(tmp_path / "a.png", pixels[::-1]))
    assert page.case("a.png")["can_add"]
    page.decide("a.png", "added", side="L", box=list(frames["L"]), label=1)
    assert "a box first" in page.decide("a.png", "", 400, side="L")
    page.decide("a.png", "", side="L", box=list(frames["R"]), label=3)
    assert exported(page)[["side", "label"]].to_numpy().tolist() == [["R", 1], ["L", 3]]
    page.decide("a.png", "", side="R")
    assert exported(page)[["side", "label"]].to_numpy().tolist() == [["L", 1], ["R", 3]]


def test_a_knee_that_an_earlier_model_refused_is_not_asked_for_again(review, films):
    page = review(films)
    case = page.case("crop.png")
    labels = {"grade": 3}
    page.session.store.decide(Decision(case["content"], "xray", "", "one", labels=labels, side="R"))
    (knee,) = page.case("crop.png")["knees"]
    assert (knee["labels"], knee["answer"]) == (labels, case["knees"][0]["answer"])
    assert [entry["name"] for entry in page.get("worklist").json() if entry["done"]] == ["crop.png"]


def test_undo_takes_back_whole_acts_on_any_case_from_the_last_on(review, films):
    page = review(films / "both 1.dcm", save(films / "a.png", film(seed=1)[0][::-1]))

    def state():
        knees = [knee for name in ("both 1.dcm", "a.png") for knee in page.case(name)["knees"]]
        return [[knee[key] for key in ("side", "box", "labels", "dropped")] for knee in knees]

    states = []
    for name, knee, change in [
        ("both 1.dcm", "R", {"label": 1}),
        ("both 1.dcm", "L", {"dropped": True}),
        ("both 1.dcm", "R", {"side": "L"}),
        ("a.png", "added", {"side": "L", "box": [0, 0, 200, 200]}),
        ("both 1.dcm", "R", {"label": 2}),
    ]:
        states.append((state(), name, knee))
        page.decide(name, knee, **change)
    assert [side for side, *_ in state()] == ["L", "R", "", "L"]
    for before, name, knee in reversed(states):
        undone = page.post("undo")
        assert (state(), undone["case"]["name"], undone["knee"]) == (before, name, knee)
    assert "nothing to undo" in page.post("undo", 400)["detail"]
    assert len(page.session.store.history("one")) == 12


def test_an_undo_that_could_not_be_written_is_tried_again_on_the_same_act(review, films):
    page = review(films / "both 1.dcm")
    for knee in "RL":
        page.decide("both 1.dcm", knee, label=1)
    database = page.session.store._db
    database.run("PRAGMA query_only = ON")
    page.post("undo", 500)
    database.run("PRAGMA query_only = OFF")
    assert [page.post("undo")["knee"] for _ in range(2)] == ["L", "R"]


def test_suggestions_take_the_models_grades_in_turn(review, tmp_path):
    for seed in range(12):
        save(tmp_path / f"in/{seed}.png", crop(seed, grade=4 * (seed < 3)))
    page = review(tmp_path / "in", models=["starter"])
    answers = {f"{n}.png": page.case(f"{n}.png")["knees"][0]["answer"] for n in range(12)}
    said = {name: answer["prediction"] for name, answer in answers.items()}
    ranked = [said[e["name"]] for e in sorted(page.get("worklist").json(), key=lambda e: e["turn"])]
    assert len(kinds := set(ranked)) > 1
    assert set(ranked[: len(kinds)]) == kinds


def test_a_left_knees_heat_lies_as_the_knee_does(review, tmp_path):
    path = save(tmp_path / "a.png", crop(grade=3, side="L"))
    page = review(path, models=["starter"])
    (knee,), (heat,) = page.case("a.png")["knees"], page.planes("a.png", "heat", knee="L")
    assert heat["box"] == knee["box"]
    assert np.allclose(
        heat["pixels"] / 65535, kneeml.load_model("starter").explain(path), atol=1e-3
    )


def test_a_database_of_anothers_or_of_a_later_release_is_left_alone(tmp_path):
    Store(tmp_path / "newer")
    for name, statement, cause in [
        ("newer", "PRAGMA user_version = 3", "newer kneeml"),
        ("theirs", "CREATE TABLE mine (a)", "not written by kneeml"),
    ]:
        (tmp_path / name).mkdir(exist_ok=True)
        with closing(sqlite3.connect(path := tmp_path / name / "review.db")) as database:
            database.execute(statement)
        before = path.read_bytes()
        with pytest.raises(KneemlError, match=cause):
            Store(tmp_path / name)
        assert path.read_bytes() == before
