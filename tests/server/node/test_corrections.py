"""UIDs alone do not make two objects the same."""

import numpy as np
import pytest

from kneeml.server.node.worker import AT_ODDS, REPLACES, SAME_UIDS, TWO_PATIENTS
from tests.films import film
from tests.helpers import crop
from tests.runtime.mri.hospital import Scanner
from tests.server.node.rig import Node, groups


def distinct(results):
    """As an archive counts them."""
    return len({result.SOPInstanceUID for result in results})


def side(report):
    return groups(report)[0].finding_sites[0].laterality.meaning


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_film_with_its_patient_corrected_is_answered_for_that_patient(tmp_path, is_deleted):
    node, results = Node(tmp_path), []
    for patient in "1212":
        assert node.film(crop(), PatientID=patient)
        results += node.results()
        assert len(node.store.stored_items()) == 1
        node.worker.expire(0 if is_deleted else 60)
    assert "".join(result.PatientID for result in results) == "11221122"
    assert distinct(results) == 8
    assert [TWO_PATIENTS in report.to_json() for report in results[:4:2]] == [False, True]


@pytest.mark.parametrize(
    "correction", [{"PatientName": "Other^Name"}, {"AccessionNumber": "A2"}, {"PatientSex": "F"}]
)
def test_any_corrected_detail_gets_a_new_result(tmp_path, correction):
    node = Node(tmp_path)
    node.film(crop(), PatientID="1")
    node.film(crop(), PatientID="1", **correction)
    results = node.results()
    assert distinct(results) == 4
    assert {keyword: results[-1].get(keyword) for keyword in correction} == correction
    assert REPLACES in results[2].to_json()


def test_two_knees_that_wait_under_the_same_uids_are_both_answered(tmp_path):
    node = Node(tmp_path)
    for seed, laterality in enumerate("RL"):
        node.film(crop(seed), ImageLaterality=laterality)
    results = node.results()
    assert (distinct(results), len(node.store.stored_items())) == (4, 2)
    assert list(map(side, results[::2])) == ["Right", "Left"]
    assert SAME_UIDS in results[2].to_json()


def test_corrected_pixels_get_a_new_picture_though_the_grades_stay(tmp_path):
    node, pixels = Node(tmp_path), film(seed=1)[0]
    node.film(pixels)
    pixels[:3, :3] = pixels.mean()  # As where burnt-in text is covered.
    node.film(pixels)
    assert distinct(node.results()) == 4


def test_nodes_that_get_the_same_uids_for_two_patients_write_different_uids(tmp_path):
    results = []
    for patient in "12":
        (node := Node(tmp_path / patient)).film(crop(), PatientID=patient)
        results += node.results()
    assert distinct(results) == len({result.SeriesInstanceUID for result in results}) == 4


@pytest.mark.parametrize("keyword", ["PatientID", "PatientName"])
def test_each_patient_of_one_study_gets_a_result_from_their_own_slices(
    tmp_path, mri_model, keyword
):
    node, scanner = Node(tmp_path, mri_model), Scanner(np.random.default_rng(0))
    for first, patient in ((1, "11"), (5, "22")):
        scanner.exam(first, **{"PatientID": "ANON", keyword: patient})
    node.exam(scanner)
    reports = {str(report.get(keyword)): report for report in node.results()[::2]}
    for patient, series in (("11", "123"), ("22", "567")):
        (study,) = reports[patient].CurrentRequestedProcedureEvidenceSequence
        assert {one.SeriesInstanceUID[-1] for one in study.ReferencedSeriesSequence} == {*series}
        assert groups(reports[patient])[0].get_measurements()
        assert TWO_PATIENTS in reports[patient].to_json()


def test_a_corrected_study_is_answered_even_once_the_first_is_deleted(tmp_path, mri_model):
    node, scanner = Node(tmp_path, mri_model), Scanner(np.random.default_rng(0)).exam()
    reports = []
    for correction in ({"Laterality": "R"}, {}, {"Laterality": "L"}, {"PatientID": "2"}):
        node.exam(scanner, **correction)
        reports += node.results()[::2]
        node.worker.expire(0)
    wanted = [("0001", "Right"), ("0001", "Left"), ("2", "Left")]
    assert [(report.PatientID, side(report)) for report in reports] == wanted
    assert distinct(reports) == 3


def test_slices_that_disagree_on_a_name_are_told_of(tmp_path, mri_model):
    node, scanner = Node(tmp_path, mri_model), Scanner(np.random.default_rng(0))
    for image in scanner.exam(PatientName="Most").series(11):
        image["PatientName"] = "Few"
    node.exam(scanner)
    report, _ = node.results()
    assert (report.PatientName, AT_ODDS in report.to_json()) == ("Most", True)
