"""`blind` is yes only for a label that no model's answer came before."""

from dataclasses import replace

from kneeml.server.review.records import Item
from tests.films import film
from tests.helpers import crop, save
from tests.server.tiny import tiny_model


def labels(page):
    return page.exported()[["side", "label", "blind", "revised"]].to_numpy().tolist()


def test_a_reader_who_chooses_nothing_is_told_nothing_until_they_have_answered(review, films):
    page = review(films)
    page.client.params = {}
    waiting = page.get("worklist").json()
    knees = [knee for entry in waiting for knee in page.case(entry["name"])["knees"]]
    assert len(knees) == 6
    assert "KL-" not in str(knees)
    page.get(f"cases/{page.number('both 1.dcm')}/heat", 404, knee="R")
    assert "track_record" not in page.case("crop.png")["model"]

    for number in page.session.items():
        scored = page.session.scored(number)
        sure = [replace(answer, confident=True, warnings=()) for answer in scored.answers]
        page.session.store.save_scored(number, replace(scored, answers=sure))
    assert "confident" in {entry["state"] for entry in page.get("worklist", blind=False).json()}
    listed = page.get("worklist").json()
    assert [entry["id"] for entry in listed] == [entry["id"] for entry in waiting]
    assert {(e["state"], e["turn"]) for e in listed} == {("scored", None), ("refused", None)}

    assert page.decide("both 1.dcm", "R", blind=True, label=0)["answer"]
    assert page.case("both 1.dcm")["knees"][1]["answer"] is None
    assert page.case("both 1.dcm")["model"]["track_record"]
    page.decide("both 1.dcm", "L", blind=True, label=1)
    assert labels(page) == [["R", "0", "yes", ""], ["L", "1", "yes", ""]]


def test_a_blind_reading_outlasts_later_grades_and_the_screen_follows_the_export(review, films):
    page = review(films)
    for name, knee, grades in [
        ("both 1.dcm", "R", [2, 4]),
        ("both 1.dcm", "L", [1, 1]),
        ("both 2.dcm", "R", [3, None, 0]),
        ("both 2.dcm", "L", [3, None]),
    ]:
        for label in grades:
            shown = page.decide(name, knee, blind=True, label=label)
        assert shown["blind_labels"] == {"grade": grades[0]}
    # To look first, and then tick the box, is no blind reading.
    page.case("crop.png", blind=False)
    page.decide("crop.png", "R", blind=True, label=3)
    assert labels(page) == [
        ["R", "2", "yes", "4"],
        ["L", "1", "yes", ""],
        ["R", "3", "yes", "0"],
        ["R", "3", "no", ""],
    ]
    note = page.get("export").headers["X-Note"]
    assert "Blind labels: 3 of 4." in note
    assert "can be learnt from, but never count as the reference" in note

    for removed in ("", "both 2.dcm"):
        if removed:
            (films / removed).unlink()
        (summary,), table = page.get("summary").json(), page.exported()
        assert summary["notes"][0] == f"Blind labels: {len(table) - 1} of {len(table)}."
        assert " ".join(summary["notes"]) in page.get("export").headers["X-Note"]
    assert "the model" in page.get("agreement").text


def test_a_grade_can_be_changed_blind_while_the_model_has_shown_nothing(review, tmp_path):
    pixels, frames = film(seed=1)
    page = review(save(tmp_path / "a.png", pixels[::-1]))
    for label in (1, 2):
        assert page.decide("a.png", "", blind=True, label=label)["reason"]
    assert labels(page) == [["", "2", "yes", ""]]
    assert "refused 1 knee that no reader boxed" in page.get("summary").text
    page.decide("a.png", "", blind=True, label=None)
    page.decide("a.png", "", side="R", box=list(frames["R"]))
    page.decide("a.png", "", label=4)
    page.decide("a.png", "added", blind=True, side="L", box=list(frames["L"]), label=1)
    assert labels(page) == [["R", "4", "no", ""], ["L", "1", "yes", ""]]


def test_an_answer_for_a_box_that_was_moved_onto_the_other_knee_counts_as_seen(review, films):
    page = review(films)
    left = page.case("both 1.dcm", blind=True)["knees"][1]
    assert page.decide("both 1.dcm", "R", blind=True, label=0, box=left["box"])["answer"]
    page.decide("both 1.dcm", "R", blind=True, box=[])
    page.decide("both 1.dcm", "L", blind=True, label=1)
    assert labels(page) == [["R", "0", "yes", ""], ["L", "1", "no", ""]]


def test_a_knee_that_was_seen_under_the_other_side_counts_as_seen(review, tmp_path):
    page = review(path := save(tmp_path / "a.png", crop()))
    assert page.case("a.png")["knees"][0]["knee"] == "R"
    page.session.open([Item("xray", "b", {"image": str(path)}, options={"side": "L"})])
    page.decide("b L", "L", blind=True, label=2)
    assert labels(page) == [["L", "2", "no", ""]]


def test_a_folder_that_is_named_after_a_grade_is_not_shown(review, tmp_path):
    for name in ("test/3/1.png", "Mild/b.png", "P 12/c.png"):
        save(tmp_path / "in" / name, crop())
    page = review(tmp_path / "in")
    for name in ("test/…/1.png", "…/b.png", "P 12/c.png"):
        assert page.case(name)["name"] == name


def test_a_page_is_one_readers_alone(review, films):
    review(films, reader="ann").decide("crop.png", "R", label=4)
    page = review(films, reader="bob")
    (knee,) = page.case("crop.png", blind=True, reader="ann")["knees"]
    assert (knee["labels"], knee["answer"]) == ({}, None)
    page.decide("crop.png", "R", blind=True, label=1)
    assert labels(page) == [["R", "1", "yes", ""]]
    assert page.session.store.reader_named("ANN") == "ann"


def test_each_target_is_labelled_before_any_answer_shows_and_outlasts_the_model(review, films):
    page = review(films, models=[tiny_model("jsn_medial")])
    questions = page.case("crop.png", blind=True)["questions"]
    assert [(one["title"], len(one["choices"])) for one in questions] == [
        ("KL grade", 5),
        ("Medial joint-space narrowing", 4),
    ]
    knee = page.decide("crop.png", "R", blind=True, label=3)
    assert (knee["settled"], knee["answer"]) == (True, None)
    assert list(page.exported()["model_said"]) == [""]
    assert "0 to 3" in page.decide("crop.png", "R", 400, True, labels={"jsn_medial": 4})
    assert "no such target" in page.decide("crop.png", "R", 400, True, labels={"acl": 1})
    answer = page.decide("crop.png", "R", blind=True, labels={"jsn_medial": 2})["answer"]
    assert page.decide("crop.png", "R", labels=answer["labels"])["labels"] == answer["labels"]
    row = review(films).exported().iloc[0]
    assert list(row[["label", "jsn_medial", "blind"]]) == ["3", "2", "yes"]
    assert row["model_said_jsn_medial"] == f"OARSI-{row['revised_jsn_medial']}"
