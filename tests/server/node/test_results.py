"""What the report and the picture claim."""

import io
from dataclasses import replace

import numpy as np
import pytest
from pydicom import dcmread

from kneeml.core.joint_space import JointSpace
from kneeml.runtime.answer import Answer, Finding
from kneeml.server.node.capture import caption
from kneeml.server.node.forms import _as_text
from kneeml.server.node.report import write_report
from kneeml.server.node.results import SIDE_SOURCES, Subject, into_study
from kneeml.server.review.graders import Grader
from tests.films import as_dicom, film
from tests.helpers import crop
from tests.runtime.mri.hospital import Scanner
from tests.server.node.rig import UIDS, Node, calls, groups

TEAR = Answer(
    "", "model", "", False, 0.5, prediction="tear", probabilities={"intact": 0.01, "tear": 0.99}
)


def written(answer):
    """The report's group, and the picture's text."""
    header, grader = dcmread(io.BytesIO(as_dicom(crop(), **UIDS))), Grader("mri")
    subject = Subject.of(header)
    report = into_study(write_report([answer], grader, [header], "seed"), subject)
    (group,) = groups(dcmread(io.BytesIO(report)))
    return group, " ".join(line for line, _ in caption(answer, grader))


@pytest.mark.parametrize("confident", [True, False, None])
def test_a_reader_must_check_whatever_is_not_confident(confident):
    group, picture = written(replace(TEAR, confident=confident))
    assert calls(group) == ["tear", "Confident" if confident else "A reader must check it"]
    assert ("A reader must check it" in picture) == (not confident)


def test_each_probability_names_its_class():
    group, picture = written(replace(TEAR, also={"meniscus": Finding("intact", 0.02, 0.5)}))
    assert {number.name.meaning: number.value for number in group.get_measurements()} == {
        "Probability of acl intact": 0.01,
        "Probability of acl tear": 0.99,
        "Probability of meniscus tear": 0.02,
    }
    assert "Probability of acl intact: 1%, acl tear: 99%, meniscus tear: 2%" in picture


def test_a_standard_code_stands_beside_our_own():
    group, _ = written(replace(TEAR, also={"meniscus": Finding("intact", 0.02, 0.5)}))
    acl, meniscus, _ = group.get_qualitative_evaluations()
    assert (acl.value.value, acl.value.scheme_designator) == ("TEAR", "99KNEEML")
    assert acl.value.EquivalentCodeSequence[0].CodeValue == "239725005"
    assert meniscus.name.EquivalentCodeSequence[0].CodeValue == "74135004"
    assert "EquivalentCodeSequence" not in meniscus.value


def test_an_oarsi_grade_names_its_feature():
    group, picture = written(replace(TEAR, also={"jsn_medial": Finding("OARSI-2", 0.7, None)}))
    assert "OARSI-2" in calls(group)
    assert "jsn_medial OARSI-2: 70%" in picture


@pytest.mark.parametrize("source", ["given", "header", "position", "image"])
def test_both_say_where_the_side_came_from(source):
    group, picture = written(replace(TEAR, side="L", details={"side_source": source}))
    assert SIDE_SOURCES[source] in calls(group)
    assert SIDE_SOURCES[source] in picture


def test_a_width_keeps_its_unit_and_its_spacing_in_every_form():
    lines = {"medial": ((5, 0), (5, 16)), "tibia": ((0, 0), (200, 0))}
    answer = replace(TEAR, joint_space=JointSpace(lines, (), (0.2, 0.4), "detector", "a cause"))
    group, picture = written(answer)
    assert [number.value for number in group.get_measurements()[2:]] == [0.04, 3.2]
    width = group.get_measurements()[3]
    assert (width.derivation.meaning, width.finding_sites[0].topographical_modifier.meaning) == (
        "Minimum",
        "Medial",
    )
    assert "Medial space: 3.2 mm (at the detector, so magnified), 4.0% of the tibia's" in picture
    as_text = " ".join(item.get("TextValue", "") for item in _as_text(group[0])[0].ContentSequence)
    assert "3.20 mm. Pixel spacing: at the detector" in as_text
    assert "No width: a cause" in as_text


def test_our_own_text_is_valid_where_the_source_declares_no_character_set():
    group, _ = written(replace(TEAR, warnings=("5 µm",)))
    assert "5 ?m" in str(group[0])


def test_a_picture_claims_an_orientation_only_where_it_is_known(tmp_path, mri_model):
    node, pixels = Node(tmp_path, mri_model), film(seed=1)[0]
    node.film(np.flipud(pixels).copy(), "1", PatientOrientation=["L", "H"])
    node.film(pixels, "2")
    node.film(pixels, "3", PatientOrientation=["A", "F"])
    node.exam(Scanner(np.random.default_rng(0)).exam())
    claims = [picture.PatientOrientation for picture in node.results()[1::2]]
    assert claims == [["L", "F"], "", "", ""]
