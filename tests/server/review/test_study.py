"""Several readers, apart and blind, and their consensus."""

import re
from collections import Counter
from dataclasses import replace
from random import Random

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

import kneeml
from kneeml.data.external import read_external
from kneeml.data.manifest import used
from kneeml.errors import KneemlError
from kneeml.server.review.records import Item
from kneeml.server.review.store import Store
from kneeml.server.review.study import arrange, enrol
from tests.films import as_dicom, film
from tests.helpers import crop, save
from tests.server.tiny import tiny_model
from tests.stages import command


def crops(folder, count, first=0):
    for seed in range(first, first + count):
        save(folder / f"{seed}.dcm", as_dicom(crop(seed), PatientID=f"P{seed}"))
    return folder


def slots(page):
    """Each case's name on the page, with what the page is not told: its file and its kind."""
    listed = page.session.store.slots(page.get("start").json()["reader"])
    return [(f"Case {t.place}", page.session.item(t.item).name, t.kind) for t in listed]


def done(page):
    return [entry["done"] for entry in page.get("worklist").json()]


@pytest.mark.parametrize(("count", "twice"), [(1, 0), (2, 1), (7, 7), (30, 3), (101, 40)])
def test_each_case_comes_once_and_a_repeat_a_third_of_the_list_later(count, twice):
    gaps = set()
    for seed in range(30):
        order = arrange(list(range(count)), range(twice), Random(seed))
        expected = [(n, "first") for n in range(count)] + [(n, "repeat") for n in range(twice)]
        assert sorted(order) == sorted(expected)
        gaps |= {order.index((n, "repeat")) - order.index((n, "first")) for n in range(twice)}
    assert all(gap >= len(order) / 3 for gap in gaps)
    assert len(gaps) > 1 or twice < 2


def read_all(page, grade):
    """Every call that a reader's link can make, with Blind unticked. Gives what came back."""
    page.received.clear()
    for name, *_ in slots(page):
        (knee,), number = page.case(name)["knees"], page.number(name)
        page.decide(name, knee["knee"], labels={"grade": grade, "jsn_medial": 0})
        page.decide(name, knee["knee"], box=[edge + 2 for edge in knee["box"]])
        page.decide(name, knee["knee"], 400, lines={"medial": [[9, 9], [9, 20]]})
        page.post("undo")
        page.get(f"cases/{number}/heat", 404, knee=knee["knee"])
        page.planes(name)
    for path in ("summary", "export", "agreement", "progress", "cases/99", "cases/99/images"):
        page.get(path, 404)
    for path in ("close", "uploads/0123456789abcdef"):
        page.post(path, 404)
    assert page.client.put("/api/uploads/0123456789abcdef?name=a").status_code == 404
    assert page.client.delete("/api/cases/1").status_code == 404
    page.get("worklist")
    return [re.sub(rb'"time": "[^"]*"', b"", response.read()) for response in page.received]


def test_nothing_that_a_reader_is_sent_depends_on_the_answers_or_on_another_reader(study, tmp_path):
    """One study is read twice from its start, beside two models and two other readers."""
    folder, models = crops(tmp_path / "in", 3), [tiny_model("jsn_medial")]
    study(folder, models=models, repeat=0.4)
    start, received = (database := tmp_path / "kept/review.db").read_bytes(), []
    for bias, other_grade in [(0, 0), (4, 4)]:
        database.write_bytes(start)
        ann, bob, _ = study(models=[tiny_model("jsn_medial", favours=bias)])
        for name, *_ in slots(bob):
            bob.decide(name, "R", label=other_grade, side="LR"[bias > 0], dropped=bias > 0)
        assert ann.session.scored(1).answers[0].prediction == f"KL-{bias}"
        received.append(read_all(ann, 2))
    assert received[0] == received[1]
    text = b"".join(body for body in received[0] if body[:1] in b"[{").decode()
    assert not re.search("bob|dcm|repeat|first|probabilit|prediction|margins|sentences", text)


def test_a_repeat_is_a_new_case_and_a_reader_can_stop_and_go_on(study, tmp_path):
    ann, bob, _ = study(crops(tmp_path / "in", 8), repeat=0.25)
    order = slots(ann)
    assert Counter(kind for *_, kind in order) == {"first": 8, "repeat": 2}
    assert order != slots(bob)
    assert sorted(case[1:] for case in order) == sorted(case[1:] for case in slots(bob))
    assert ann.get("worklist").json() == bob.get("worklist").json()
    contents = set()
    for place, (name, *_) in enumerate(order[:-1], 1):
        case = ann.case(name)
        contents.add(case["content"])
        assert [case["knees"][0][key] for key in ("labels", "time", "seen")] == [{}, "", False]
        ann.decide(name, "R", label=1)
        assert done(ann) == [True] * place + [False] * (10 - place)
    assert len(contents) == 9

    # The films move, more come, the model changes, and a third reader joins.
    moved = crops((tmp_path / "in").rename(tmp_path / "moved"), 4, first=8)
    ann, bob, cy, _ = study(moved, models=[tiny_model("jsn_medial")], readers=["BOB", "cy", "Ann"])
    assert (slots(ann)[:10], done(ann)) == (order, [True] * 9 + [False] * 6)
    assert ann.case("Case 1")["knees"][0]["labels"] == {"grade": 1}
    assert sorted(case[1:] for case in slots(ann)) == sorted(case[1:] for case in slots(cy))
    assert done(bob) == [False] * 15


def test_a_mistaken_command_changes_no_study(study, review, tmp_path):
    with pytest.raises(KneemlError, match="needs cases"):
        study()
    ann, *_ = study(crops(tmp_path / "in", 2))
    ann.decide("Case 1", "R", label=1)
    for words, cause in [
        (["--readers", "bob,anne"], "ann has read in the study"),
        (["--readers", "ann,Ann"], "different names"),
        (["--readers", "ann,Consensus"], "different names"),
        (["--readers", "ann,"], "different names"),
        ([str(crops(tmp_path / "other", 3, 5))], "lacks 3 of these cases"),
        (["--repeat", "0.5"], "their order is fixed"),
        (["--reader", "ANN"], "would show them the model's answers"),
        (["--reader", "ann", "--export", "a.csv"], "would show them the model's answers"),
        (["--reader", "cy", "--readers", "ann,bob"], "not both"),
        (["--folder", "new", "--repeat", "0.5"], "There is no study"),
    ]:
        assert cause in command(tmp_path, "review", "--folder", "kept", *words, succeeds=False)
    assert ann.session.store.study().readers == ["ann", "bob"]
    assert review(tmp_path / "in", reader="cy").case("0.dcm")["knees"][0]["labels"] == {}
    # Its own cases need no --readers, wherever they are now.
    assert done(study(tmp_path / "in", readers=())[0]) == [True, False]
    assert done(study((tmp_path / "in").rename(tmp_path / "moved"), readers=())[0]) == [True, False]


def test_from_the_readings_through_the_consensus_to_the_figures(study, tmp_path):
    ann, bob, chair = study(folder := crops(tmp_path / "in", 12), repeat=0.25)
    grades = {"ann": np.arange(12) % 5, "bob": np.arange(12) % 5}
    grades["bob"][[0, 1, 2]] = [1, 3, 4]
    for page, given in [(ann, grades["ann"]), (bob, grades["bob"])]:
        for name, file, kind in slots(page):
            page.decide(name, "R", label=int(given[int(file[:-4])] if kind == "first" else 0))
    assert chair.get("progress").json()["readers"][1] == {"name": "bob", "done": 15, "of": 15}
    assert chair.get("worklist").json() == []
    for path in ("cases/1", "cases/1/images", "summary", "export", "agreement"):
        assert "once the reading has been closed" in chair.get(path, 400).text

    chair.post("close")
    assert "has been closed" in bob.decide("Case 1", "R", 400, label=4)
    assert "has been closed" in bob.post("undo", 400)["detail"]
    assert {entry["name"] for entry in chair.get("worklist").json()} == {"0.dcm", "1.dcm", "2.dcm"}
    (knee,) = chair.case("1.dcm")["knees"]
    firsts = [(one["reader"], one["labels"]) for one in knee["readings"] if one["kind"] == "first"]
    assert firsts == [("ann", {"grade": 1}), ("bob", {"grade": 3})]
    for name, label in [("0.dcm", 1), ("1.dcm", 2), ("2.dcm", 2)]:
        for path in ("summary", "export", "agreement"):
            assert "once the consensus is complete" in chair.get(path, 400).text
        assert chair.decide(name, "R", label=label)["answer"] is None
    page = chair.get("agreement").text
    assert "the consensus" in page
    assert chair.decide("2.dcm", "R", label=0)["blind_labels"] == {"grade": 2}

    note = command(tmp_path, "review", "--folder", "kept", "--export", "labels.csv")
    assert note.startswith("Exported 33 readings of 12 knees of 12 people. Blind labels: 33 of 33.")
    path = tmp_path / "labels.csv"
    assert path.read_bytes() == chair.get("export").content
    assert (tmp_path / "labels-agreement.html").read_text(encoding="utf-8") == page
    table = chair.exported()
    assert Counter(table["kind"]) == {"first": 24, "repeat": 6, "consensus": 3}
    calls = kneeml.load_model(tiny_model()).predict(folder).set_index("source")["prediction"]
    assert list(table["model_said"]) == list(calls[table["path"]])
    figures = pd.read_csv(tmp_path / "labels-agreement.csv").set_index(["comparison", "figure"])
    assert figures["value"].to_dict()["between", "quadratic_kappa"] == pytest.approx(
        cohen_kappa_score(*grades.values(), weights="quadratic"), abs=1e-3
    )
    settings = chair.session.grader(1).predictor.settings
    cases = used(read_external(chair.session.workspace, path, path, settings)[0])
    reference = dict(zip(cases["person"], cases["truth"], strict=True))
    assert (len(cases), reference) == (
        12,
        {f"P{n}": grade for n, grade in enumerate([1, 2, 2, *grades["ann"][3:]])},
    )


def test_readers_meet_on_the_same_knee_whatever_they_call_it(study, tmp_path):
    pixels, frames = film(seed=1)
    save(tmp_path / "in/refused.png", pixels[::-1])
    save(tmp_path / "in/both.png", pixels)
    crops(tmp_path / "in", 2)
    ann, bob, chair = study(tmp_path / "in", models=[tiny_model("jsn_medial")])
    for page, first, second in [(ann, "R", "L"), (bob, "L", "R")]:
        names = {file: name for name, file, _ in slots(page)}
        for knee, side in [("", first), ("added", second)]:
            label = "RL".index(side)
            page.decide(names["refused.png"], knee, side=side, box=list(frames[side]), label=label)
        page.decide(names["both.png"], "R", side=first, label=2)
        page.decide(names["both.png"], "L", label=4)
        page.decide(names["0.dcm"], "R", labels={"grade": 3, "jsn_medial": int(page is bob)})
        page.decide(names["1.dcm"], "R", label=3, dropped=page is bob)
    note = command(tmp_path, "review", "--folder", "kept", "--export", "early.csv")
    assert "Left out 4 of knees whose side the readers differ on" in note
    assert "The reading is still open" in note

    chair.post("close")
    assert {
        entry["name"]: [knee["differences"] for knee in chair.case(entry["name"])["knees"]]
        for entry in chair.get("worklist").json()
    } == {"both.png": [["side"], ["side"]], "0.dcm": [["jsn_medial"]], "1.dcm": [["use"]]}
    chair.decide("both.png", "R", side="L", label=2)
    chair.decide("both.png", "L", label=4)
    assert not chair.decide("0.dcm", "R", label=3)["settled"]
    note = command(tmp_path, "review", "--folder", "kept", "--export", "early.csv")
    assert "Left out 1 of a consensus that still lacks a label" in note
    assert chair.decide("0.dcm", "R", labels={"jsn_medial": 1})["settled"]
    chair.decide("1.dcm", "R", dropped=True)
    table = chair.exported()
    table["name"] = table["path"].str.extract(r"(\w+)\.\w+$")
    assert table.groupby(["name", "side"])["label"].agg("".join).to_dict() == {
        ("0", "R"): "333",
        ("both", "L"): "222",
        ("both", "R"): "444",
        ("refused", "L"): "11",
        ("refused", "R"): "00",
    }
    assert list(table["jsn_medial"][table["name"] == "0"]) == ["0", "1", "1"]


def test_a_side_that_the_consensus_changes_moves_the_undisputed_knee_too(study, tmp_path):
    ann, bob, chair = study(save(tmp_path / "both.png", film(seed=1)[0]))
    for page, label in [(ann, 1), (bob, 2)]:
        page.decide("Case 1", "R", label=label)
        page.decide("Case 1", "L", label=4)
    chair.post("close")
    for side, other in ["LR", "RL"]:
        knee = chair.decide("both.png", "R", side=side, label=2)
        assert knee["moves_other_to"] == {"L": "R", "R": ""}[side]
        assert chair.case("both.png")["knees"] == [knee]
        labels = chair.exported().groupby("side")["label"].agg("".join)
        assert labels.to_dict() == {side: "122", other: "44"}


@pytest.mark.parametrize("sides", ["RL", "RR"])
def test_readers_who_box_different_knees_of_a_refused_film_differ(study, tmp_path, sides):
    pixels, frames = film(seed=1)
    *readers, chair = study(save(tmp_path / "refused.png", pixels[::-1]))
    for page, side, box in zip(readers, sides, frames.values(), strict=True):
        page.decide("Case 1", "", side=side, box=list(box), label=1)
    chair.post("close")
    assert done(chair) == [False]
    first, second = chair.case("refused.png")["knees"]
    assert first["differences"] == second["differences"] == ["use"]
    chair.decide("refused.png", first["knee"], dropped=True)
    chair.decide("refused.png", second["knee"], label=1)
    assert list(chair.exported()["reader"]) == ["bob", "consensus"]


def test_an_earlier_reading_counts_and_stays_as_blind_as_it_was(study, review, tmp_path):
    alone = review(
        folder := crops(tmp_path / "in", 2), crops(tmp_path / "other", 1, 5), reader="ann"
    )
    for name, blind in [("0.dcm", True), ("1.dcm", False), ("5.dcm", True)]:
        alone.decide(name, "R", blind=blind, label=1)
    ann, _, chair = study(folder)
    assert done(ann) == [True, True]
    chair.post("close")
    assert list(chair.exported()["blind"]) == ["yes", "no"]


def test_the_readings_of_a_changed_file_are_counted_and_come_back_with_it(study, tmp_path):
    ann, _, chair = study(folder := crops(tmp_path / "in", 2))
    names = {file: name for name, file, _ in slots(ann)}
    for name in names.values():
        ann.decide(name, "R", label=1)
    chair.post("close")
    original = (folder / "0.dcm").read_bytes()
    save(folder / "0.dcm", as_dicom(crop(0), PatientID="anonymised again"))
    assert ann.case(names["0.dcm"])["knees"][0]["labels"] == {}
    assert "Left out 1 whose file has changed" in chair.get("export").headers["X-Note"]
    save(folder / "0.dcm", original)
    assert sorted(chair.exported()["person"]) == ["P0", "P1"]


def test_a_case_that_is_opened_while_its_file_is_away_stays_read_and_disputed(study, tmp_path):
    ann, bob, chair = study(folder := crops(tmp_path / "in", 1))
    ann.decide("Case 1", "R", label=1)
    bob.decide("Case 1", "R", label=2)
    chair.post("close")
    away = folder.rename(tmp_path / "away")
    ann.case("Case 1")
    assert (done(ann), done(chair)) == ([True], [False])
    assert "0.dcm is missing" in chair.get("cases/1", 400).text
    away.rename(folder)
    chair.decide("0.dcm", "R", label=2)
    assert list(chair.exported()["label"]) == ["1", "2", "2"]


def test_progress_counts_the_knees_of_the_studys_own_model(study, tmp_path):
    ann, *_ = study(save(tmp_path / "both.png", film(seed=1)[0]))
    ann.decide("Case 1", "R", label=1)
    scored = ann.session.scored(1)
    only = replace(scored.answers[0], model_id="that of an export")
    ann.session.store.save_scored(1, replace(scored, answers=[only]))
    assert done(ann) == [False]


def test_a_knee_that_was_corrected_since_the_study_began_is_not_listed_again(tmp_path, caplog):
    store, files = Store(tmp_path / "kept"), {"image": str(save(tmp_path / "a.png", crop()))}
    for side in "RL":
        enrol(store, [Item("xray", "a", files, options={"side": side})], ["ann"], None, [])
    assert [item.options for item in store.study_items().values()] == [{"side": "R"}]
    assert "another side or box, which it keeps: 1." in caplog.text


def test_the_knees_of_a_nameless_film_are_one_persons_and_are_counted_once(study, tmp_path):
    for seed in range(1, 6):
        save(tmp_path / f"in/{seed}.png", film(seed=seed)[0])
    *readers, chair = study(tmp_path / "in")
    for page in readers:
        for name, *_ in slots(page):
            page.decide(name, "R", label=1)
            page.decide(name, "L", label=3)
    chair.post("close")
    note = command(tmp_path, "review", "--folder", "kept", "--export", "labels.csv")
    assert note.startswith("Exported 20 readings of 10 knees. 10 cases name no person")
    between = pd.read_csv(tmp_path / "labels-agreement.csv").query("comparison == 'between'")
    assert set(between["cases"]) == {10}
    assert between["people"].isna().all()
    # As ten people, they would have a kappa.
    assert between["note"].str.contains("fewer than 10 people").any()
