"""Answers as a DICOM measurement report (TID 1500), with a group for each knee."""

from collections.abc import Sequence
from typing import Any

import highdicom as hd
import numpy as np
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from kneeml.runtime.answer import Answer
from kneeml.runtime.imaging.header import MAKER
from kneeml.server.node.subject import NOTICE, as_evidence, identity, uid_for
from kneeml.server.node.wording import CHECK, KNEES, SIDE_SOURCES, probabilities
from kneeml.server.review.graders import Grader

SCHEME = "99KNEEML"
_SIDES = {"L": codes.SCT.Left, "R": codes.SCT.Right}
_QUESTIONS = {
    "grade": "Kellgren-Lawrence grade",
    "acl": "Anterior cruciate ligament",
    "meniscus": "Meniscus",
    "abnormal": "Any abnormality",
}


def write_report(
    answers: Sequence[Answer], grader: Grader, headers: Sequence[Dataset], seed: str
) -> Dataset:
    device = hd.sr.DeviceObserverIdentifyingAttributes(uid_for(MAKER), name=MAKER)
    observer = hd.sr.ObserverContext(codes.DCM.Device, device)
    report = hd.sr.MeasurementReport(
        hd.sr.ObservationContext(observer_device_context=observer),
        procedure_reported=codes.SCT.ImagingProcedure,
        imaging_measurements=[_group(answer, grader, headers[0], seed) for answer in answers],
    )
    return hd.sr.EnhancedSR(
        list(map(as_evidence, headers)),
        report[0],
        is_complete=True,
        coding_schemes=[CodingSchemeIdentificationItem(SCHEME, name=MAKER)],
        **identity(seed, "report", 9001),
    )


def _group(answer: Answer, grader: Grader, header: Dataset, seed: str) -> Any:
    name = KNEES.get(answer.side or "", "Knee")
    calls = {grader.label: answer.prediction} if answer.prediction else {}
    calls |= {label: finding.prediction for label, finding in answer.also.items()}
    status = _code("Confident") if answer.confident else Code("NEEDS_A_READER", SCHEME, CHECK)
    evaluations = [(_QUESTIONS.get(label, "Finding"), _code(call)) for label, call in calls.items()]
    evaluations.append(("Status", status if answer.prediction else _code("Refused")))
    if (origin := answer.details.get("side_source", "")) in SIDE_SOURCES:
        code = Code(f"SIDE_{origin.upper()}", SCHEME, SIDE_SOURCES[origin])
        evaluations.append(("Source of the side", code))
    parts: dict[str, Any] = {
        "tracking_identifier": hd.sr.TrackingIdentifier(uid_for(seed, name), name),
        "algorithm_id": hd.sr.AlgorithmIdentification(MAKER, answer.model_id or "no model"),
        "qualitative_evaluations": [
            hd.sr.QualitativeEvaluation(_code(question), code) for question, code in evaluations
        ],
        "measurements": [
            hd.sr.Measurement(_code(f"Probability of {of}"), round(chance, 6), codes.UCUM.NoUnits)
            for of, chance in probabilities(answer, grader.label).items()
        ],
    }
    if answer.side or answer.prediction:
        parts["finding_sites"] = [hd.sr.FindingSite(codes.SCT.Knee, _SIDES.get(answer.side or ""))]
    group: Any
    if answer.box:
        parts["referenced_region"] = _region(answer, header)
        group = hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(**parts)
    else:
        if grader.task == "xray":
            image = as_evidence(header)
            source = hd.sr.SourceImageForMeasurementGroup(image.SOPClassUID, image.SOPInstanceUID)
            parts["source_images"] = [source]
        group = hd.sr.MeasurementsAndQualitativeEvaluations(**parts)
    for remark in filter(None, [answer.reason, *answer.warnings, f"For {NOTICE}"]):
        group[0].ContentSequence.append(
            hd.sr.TextContentItem(codes.DCM.Comment, remark, "CONTAINS")
        )
    return group


def _region(answer: Answer, header: Dataset) -> hd.sr.ImageRegion:
    """A box can overrun its film, and DICOM's coordinates cannot."""
    x1, y1, x2, y2 = np.clip(answer.box, 0, [header.Columns, header.Rows] * 2)
    corners = np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2], [x1, y1]], float)
    image = as_evidence(header)
    source = hd.sr.SourceImageForRegion(image.SOPClassUID, image.SOPInstanceUID)
    return hd.sr.ImageRegion(hd.sr.GraphicTypeValues.POLYLINE, corners, source)


def _code(meaning: str) -> Code:
    """kneeml's own concepts are named by their words."""
    return Code(
        meaning.upper().replace("PROBABILITY OF ", "P ").replace(" ", "_")[:64],
        SCHEME,
        meaning[:64],
    )
