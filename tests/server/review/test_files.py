"""What the page is given, and whom it gives it to."""

import errno
from dataclasses import replace

import numpy as np
import pytest
from fastapi import FastAPI
from starlette.testclient import TestClient

from kneeml.data.external import read_external
from kneeml.server.review.discovery import find_items
from kneeml.server.review.guard import guard, link_of
from kneeml.server.review.images import heat_over
from tests.films import as_dicom, film
from tests.helpers import crop, encode, save, snapshot
from tests.runtime.mri.hospital import KNEE, Scanner
from tests.scanner import PLANES, as_npy, displayed, zipped
from tests.server.review.conftest import TOKEN

BATCH = "0123456789abcdef"


def write_study(folder, sides="R"):
    scanner = Scanner(np.random.default_rng(0))
    for number, side in enumerate(sides):
        scanner.exam(10 * number + 1, Laterality=side, shift=200 * number - 100)
    for number, data in enumerate(files := scanner.export()):
        save(folder / f"IM{number}", data)
    return files


def test_films_and_exams_are_told_apart_in_one_folder(tmp_path):
    for name in ("a.dcm", "person/x-ray/b"):
        save(tmp_path / name, as_dicom(crop()))
    save(tmp_path / "scanned/c.dcm", as_dicom(crop(), Modality="OT"))
    save(tmp_path / "d.zip", zipped(write_study(tmp_path / "person/mri")))
    save(tmp_path / "arrays/axial.npy", as_npy(displayed(KNEE, "axial")))
    save(tmp_path / "notes.txt", "")
    save(tmp_path / "kept/uploads/e.png", crop())
    items, notes = find_items(tmp_path, list(PLANES), without=tmp_path / "kept")
    assert {item.name: [*item.files] for item in items} == {
        **{name: ["image"] for name in ("a.dcm", "person/x-ray/b", "scanned/c.dcm")},
        **{"d.zip": ["study"], "person/mri": ["study"], "arrays": ["axial"]},
    }
    assert notes == ["1 file is not part of a case, and is not used (1 .txt)."]


def test_each_knee_of_a_study_has_its_slices_its_heat_and_its_label(review, tmp_path, mri_model):
    write_study(tmp_path / "study", "RL")
    page = review(tmp_path / "study", models=[mri_model])
    images = page.planes("study")
    assert [(i["knee"], i["view"]) for i in images] == [(s, v) for s in "RL" for v in PLANES]
    assert images[0]["shape"] == [10, 96, 96]
    assert images[0]["numbers"] == list(range(10, 0, -1))
    assert "from 0 to 1" in page.decide("study", "L", 400, label=2)
    assert "Only a film" in page.decide("study", "L", 400, box=[0, 0, 50, 50])
    answer = page.case("study")["knees"][1]["answer"]
    assert page.decide("study", "L", side="R")["answer"] == answer
    page.decide("study", "L", label=1)
    page.decide("study", "R", label=0)
    table = save(tmp_path / "t.csv", page.get("export", task="mri").content)
    cases, *_ = read_external(
        page.session.workspace, table, table, page.session.grader(1).predictor.settings
    )
    assert cases[["side", "truth"]].to_numpy().tolist() == [["L", 1], ["R", 0]]
    assert list(page.exported(task="mri")["side_by_reader"]) == ["R", "L"]

    # With the network's own input as the heat, it must cover the same anatomy.
    case, grader = page.session.case(1), page.session.grader(1)
    answer = grader.answer(case)[0]
    heats = heat_over(case, grader, answer, answer.array.astype(np.float32), ())
    for (heat, facts), image in zip(heats, images[:3], strict=True):
        x1, y1, x2, y2 = facts["box"]
        centres = (np.arange(size := heat.shape[1]) + 0.5) / size
        rows, columns = (
            (y1 + centres * (y2 - y1)).astype(int),
            (x1 + centres * (x2 - x1)).astype(int),
        )
        under, over = (
            image["pixels"][4][np.ix_(rows, columns)],
            heat[facts["slices"][4]],
        )
        assert np.corrcoef(under.ravel(), over.ravel())[0, 1] > 0.85


def test_an_exam_read_beside_two_models_is_exported_with_the_call_for_its_finding(review, tmp_path):
    write_study(tmp_path / "study")
    page = review(tmp_path / "study")
    page.decide("study", "R", label=1)
    store = page.session.store
    (given,) = store.history("one")
    store.decide(
        replace(given, model_id="a", calls={"acl": "tear"}),
        replace(given, model_id="m", calls={"meniscus": "intact"}),
    )
    store.note_shown(given)
    table = page.exported(task="mri")
    assert table[["model_id", "model_said"]].to_numpy().tolist() == [["a", "tear"]]


def test_an_exam_can_be_labelled_with_no_model(review, tmp_path):
    write_study(tmp_path / "study")
    page = review(tmp_path / "study")
    assert "no MRI model" in page.decide("study", "R", label=1)["reason"]
    save(tmp_path / "study/report.txt", "This is no part of the study.")
    assert len(page.planes("study")) == 3
    page.decide("study", "R", labels={"meniscus": 0})
    assert page.get("export", task="mri").text.startswith("exam,acl,meniscus,study,side,person,")
    assert page.get("export", task="mri").headers["X-Note"].startswith("Exported 1 exam")
    assert page.get("agreement", task="mri").text


def test_uploads_outlast_a_restart_and_opened_files_do_not(review, tmp_path):
    page = review(save(tmp_path / "given.png", crop()))
    given, data = page.number("given.png"), as_dicom(film()[0])
    assert page.client.put(
        f"/api/uploads/{BATCH}", params={"name": "ü/<b>"}, content=data
    ).is_success
    assert len(page.client.post(f"/api/uploads/{BATCH}").json()["added"]) == 1
    (tmp_path / "kept").rename(tmp_path / "moved")
    (tmp_path / "kept").symlink_to("moved")
    assert (
        str(tmp_path / "kept").encode() + b"/uploads"
        not in (tmp_path / "moved/review.db").read_bytes()
    )
    page = review()
    assert [len(page.case(e["name"])["knees"]) for e in page.get("worklist").json()] == [2]
    for route in ("", "/images", "/heat"):
        page.get(f"cases/{given}{route}", 404)


def test_a_film_is_listed_once_and_can_be_removed_until_it_is_graded(review, tmp_path):
    page, uploads = review(save(tmp_path / "given.png", crop(9))), tmp_path / "kept/uploads"

    def upload(batch, name, seed):
        url = f"/api/uploads/{batch * 16}"
        page.client.put(url, params={"name": name}, content=encode(crop(seed)))
        return page.post(f"uploads/{batch * 16}")

    (first,), (second,) = upload("a", "a.png", 1)["added"], upload("b", "b.png", 2)["added"]
    assert upload("c", "again.png", 1) == {"added": [], "again": [first], "notes": []}
    page.decide("a.png", "R", label=1)
    for number, status in [(page.number("given.png"), 400), (first, 400), (second, 200)]:
        assert page.client.delete(f"/api/cases/{number}").status_code == status
    assert {entry["name"] for entry in page.get("worklist").json()} == {"given.png", "a.png"}
    assert [path.name for path in uploads.rglob("*.png")] == ["a.png"]


@pytest.mark.parametrize(
    "name",
    ["../a", "..\\a", "{}/a", "/{}/a", "a/../../../b", "", "a\0", "a" * 300, "a/" * 20, "one"],
)
def test_an_upload_stays_in_its_folder_and_replaces_nothing(review, tmp_path, name):
    client, url = review().client, f"/api/uploads/{BATCH}"
    assert client.put(url, params={"name": "one"}, content=b"first").is_success
    before, name = snapshot(tmp_path), name.format(tmp_path)
    assert client.put(url, params={"name": name}, content=b"second").status_code == 400
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ({"Host": "knees.example"}, 400),
        ({"Host": "127.0.0.1.knees.example"}, 400),
        ({"Origin": "http://127.0.0.1:5000"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Content-Length": str(2**29 + 1)}, 413),
    ],
)
def test_only_the_page_itself_may_call(review, headers, status):
    headers = headers | {"Cookie": f"kneeml-review={TOKEN}"}
    response = review().client.put(f"/api/uploads/{BATCH}", params={"name": "a"}, headers=headers)
    assert response.status_code == status
    assert response.headers["Content-Security-Policy"].startswith("default-src 'self'")


def test_only_an_upload_may_be_large_whether_or_not_its_length_is_stated(review):
    client, large, url = review().client, b" " * 2**15, f"/api/uploads/{BATCH}"
    for number, body in enumerate([lambda: large, lambda: iter([large])]):
        assert client.post("/api/cases/1", content=body()).status_code == 413
        assert client.put(url, params={"name": number}, content=body()).is_success


@pytest.mark.parametrize(("number", "status"), [(errno.EIO, 500), (errno.ENOSPC, 507)])
def test_a_fault_is_told_and_logged_without_its_message(caplog, number, status):
    guard(app := FastAPI(), {TOKEN: "one"})

    @app.get("/{folder}/")
    def fail():
        raise OSError(number, name)

    name = "Doe^Jane"
    response = TestClient(app, "http://localhost").get(link_of(TOKEN))
    assert response.status_code == status
    assert name not in response.text + caplog.text
