"""From the spool to the results, with no network."""

import numpy as np
import pytest
from pydicom import uid

import kneeml
from kneeml.errors import KneemlError
from kneeml.server.node.peers import Network
from kneeml.server.node.spool import Spool
from kneeml.server.node.worker import MAX_TRIES, Worker
from kneeml.server.review.commands import open_review
from kneeml.server.review.export import label_table
from kneeml.server.review.grading import Change
from kneeml.workspace import Workspace
from tests.films import as_dicom, film
from tests.helpers import crop
from tests.runtime.mri.hospital import Scanner
from tests.server.node.rig import UIDS, Node, calls, groups
from tests.server.tiny import tiny_model


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_the_report_holds_what_predict_says_and_joins_the_patients_study(tmp_path):
    node, pixels = Node(tmp_path), film(seed=1)[0]
    patient = {"PatientName": "Müller^Jörg", "PatientID": "7", "PatientBirthDate": "1950"}
    spacing = {"ImagerPixelSpacing": [0.5, 0.5]}
    node.film(pixels, SpecificCharacterSet="ISO_IR 100", **patient, **spacing)
    report, capture = node.results()
    rows = kneeml.load_model(tiny_model()).predict(as_dicom(pixels, **spacing)).to_dict("records")
    for group, row in zip(groups(report), rows, strict=True):
        assert calls(group)[0] == row["prediction"]
        assert group.finding_sites[0].laterality.meaning[0] == row["side"]
        assert [*group.roi.value[0], *group.roi.value[2]] == [
            row[e] for e in ("x1", "y1", "x2", "y2")
        ]
        numbers = group.get_measurements()
        chances = {number.name.meaning[-4:]: number.value for number in numbers[:5]}
        widths = {number.name.value.lower(): number.value for number in numbers[5:]}
        assert len(widths) == 4
        assert "detector" in numbers[-1].method.meaning
        assert widths == pytest.approx({name: row[name] for name in widths}, rel=0.005)
        wanted = {f"KL-{n}": row[f"probability_KL-{n}"] for n in range(5)}
        assert chances == pytest.approx(wanted, abs=1e-6)
        assert row["model_id"] in str(group[0])
    for result in (report, capture):
        assert {key: result.get(key) for key in patient} == patient
        assert (result.StudyInstanceUID, result.AccessionNumber) == ("1.2.3", "")
        assert "research, not for diagnosis" in result.SeriesDescription
    assert "kneeml wrote" in kneeml.load_model(tiny_model()).predict(capture)["reason"][0]


def test_a_refusal_comes_back_with_its_reason(tmp_path):
    node = Node(tmp_path)
    node.film(crop(), BodyPartExamined="HAND")
    for number in "12":
        node.spool.receive("other", "1.2.3", number, as_dicom(crop(), Modality="CT", **UIDS))
    hand, _, scan, _ = node.results()
    assert calls(groups(hand)[0]) == ["Refused"]
    assert "not a knee" in hand.to_json()
    assert "neither a radiograph nor MRI" in scan.to_json()


def test_a_resent_image_makes_no_second_result_even_once_it_is_deleted(tmp_path):
    node = Node(tmp_path)
    assert node.film(crop())
    assert not node.film(crop())
    node.worker.work()
    node.worker.expire(0)
    assert list(tmp_path.rglob("*.dcm"))  # Its results have not gone out.
    assert len(node.results()) == 2
    node.worker.expire(60)
    assert list(tmp_path.rglob("*.dcm"))
    node.worker.expire(0)
    assert not node.store.stored_items()
    assert not [p for p in tmp_path.rglob("*") if p.is_file() and b"Secret" in p.read_bytes()]
    assert not Node(tmp_path).film(crop())
    assert not node.results()


def test_a_mended_image_is_answered_again_and_one_packed_anew_is_not(tmp_path):
    node = Node(tmp_path)
    node.film(crop(), BodyPartExamined="HAND", SeriesInstanceUID=["1.2", "3.4"])
    assert calls(groups(node.results()[0])[0]) == ["Refused"]
    node.film(crop())
    assert "replaces an earlier result" in node.results()[0].to_json()
    node.film(crop(), syntax=uid.RLELossless)
    assert not node.results()


def test_a_study_that_lacks_a_view_waits_longer(tmp_path, mri_model):
    scanner, node = Scanner(np.random.default_rng(0)), Node(tmp_path, mri_model)
    scanner.scan(1, "axial", StudyInstanceUID="1.2.3")
    for number, data in enumerate(scanner.export()):
        node.receive("mri", str(number), data)
    assert Worker(Spool(tmp_path, 60), node.store, node.graders).work()
    assert not node.results()
    assert "coronal view is missing" in Node(tmp_path, mri_model).results()[0].to_json()


def test_a_file_that_kills_the_node_is_given_up(tmp_path):
    Node(tmp_path).film(crop())
    for _ in range(MAX_TRIES):
        assert Spool(tmp_path, 0).take()
    assert "kneeml failed on it" in Node(tmp_path).results()[0].to_json()


def test_a_study_is_scored_once_it_is_quiet(tmp_path, mri_model):
    scanner = Scanner(np.random.default_rng(0)).exam(StudyInstanceUID="1.2.3")
    files, node = scanner.export(), Node(tmp_path, mri_model, quiet=3600)
    for number, data in enumerate(files[1:]):
        node.receive("mri", str(number), data)
    assert not node.results()

    node = Node(tmp_path, mri_model)
    job = node.spool.take()
    node.receive("mri", "late", files[0])
    assert not node.spool.finish(job, "without the last slice", [b""], refused=False)
    report, _ = node.results()
    (row,) = kneeml.load_model(mri_model).predict(node.spool.place(job)).to_dict("records")
    assert groups(report)[0].get_measurements()[1].value == pytest.approx(
        row["probability"], abs=1e-6
    )
    (extra, *_) = Scanner(np.random.default_rng(0)).exam(SeriesDescription="localizer").export()
    node.receive("mri", "changes nothing", extra)
    assert not node.results()


def test_answers_reach_the_review_page_and_the_drift_check(tmp_path):
    grader = (node := Node(tmp_path)).graders["xray"]
    for seed in range(20):
        node.film(crop(seed), str(seed))
    node.results()
    seat = open_review(Workspace(tmp_path), [], [grader.name], tmp_path, "one")
    session, entries = seat.session, seat.worklist(True)
    assert (len(entries), {entry["state"] for entry in entries} & {"waiting", "refused"}) == (
        20,
        set(),
    )
    seat.decide(1, Change(content=session.scored(1).content, knee="R", labels={"grade": 2}), True)
    node.worker.expire(0)
    assert list(session.items()) == [1]
    assert "Exported 1 knee" in label_table(seat.readings("xray"), grader)[1]
    # Phantoms are unlike the real knees that the starter learnt from.
    assert grader.drift(session.store)


@pytest.mark.parametrize(
    ("host", "archive", "allow", "tls", "cause"),
    [
        ("0.0.0.0", "A@127.0.0.1:104", [], None, "Name each caller"),
        ("127.0.0.1", "127.0.0.1:104", [], None, "give AET@HOST:PORT"),
        ("127.0.0.1", "A@127.0.0.1:70000", [], None, "give AET@HOST:PORT"),
        ("127.0.0.1", "A@127.0.0.1:104", ["PACS"], None, "give AET@ADDRESS"),
        ("127.0.0.1", "A@127.0.0.1:104", [], "one.pem", "needs all of"),
    ],
)
def test_a_wrong_address_is_explained(host, archive, allow, tls, cause):
    with pytest.raises(KneemlError, match=cause):
        Network(host, 11112, archive, allow, tls, None, None)
