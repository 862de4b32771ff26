"""Answers as a DICOM measurement report (TID 1500), with a group for each knee."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from kneeml.core.joint_space import COMPARTMENTS, SPACINGS, JointSpace
from kneeml.core.target import OARSI_TITLES
from kneeml.runtime.answer import Answer
from kneeml.runtime.imaging.header import MAKER
from kneeml.server.node import results
from kneeml.server.node.results import SIDE_SOURCES, as_evidence, identity, uid_for
from kneeml.server.review.graders import Grader

SCHEME, _NO_UNITS, _MILLIMETRES = "99KNEEML", codes.UCUM.NoUnits, codes.UCUM.Millimeter
_SIDES = {"L": codes.SCT.Left, "R": codes.SCT.Right}
_QUESTIONS = {
    "grade": "Kellgren-Lawrence grade",
    "acl": "Anterior cruciate ligament",
    "meniscus": "Meniscus",
    "abnormal": "Any abnormality",
} | {name: f"OARSI grade of {title}" for name, title in OARSI_TITLES.items()}
_EQUIVALENTS = {
    _QUESTIONS["acl"]: Code("RID2781", "RADLEX", "anterior cruciate ligament"),
    _QUESTIONS["meniscus"]: codes.SCT.Meniscus,
    "Finding": codes.DCM.Finding,
    "acl tear": Code("239725005", "SCT", "Rupture of anterior cruciate ligament"),
    "meniscus tear": Code("239720000", "SCT", "Tear of meniscus of knee"),
    "abnormal normal": codes.SCT.Normal,
    "abnormal abnormal": codes.SCT.Abnormal,
}
"""Standard codes for questions, and for a target's calls. They stand beside kneeml's own codes,
which programs already read."""
_COMPARTMENTS = {"medial": codes.SCT.Medial, "lateral": codes.SCT.Lateral}


def write_report(
    answers: Sequence[Answer], grader: Grader, headers: Sequence[Dataset], seed: str
) -> Dataset:
    device = sr.DeviceObserverIdentifyingAttributes(uid_for(MAKER), name=MAKER)
    observer = sr.ObserverContext(codes.DCM.Device, device)
    report = sr.MeasurementReport(
        sr.ObservationContext(observer_device_context=observer),
        procedure_reported=codes.SCT.ImagingProcedure,
        imaging_measurements=[_group(answer, grader, headers[0], seed) for answer in answers],
    )
    return sr.EnhancedSR(
        list(map(as_evidence, headers)),
        report[0],
        is_complete=True,
        coding_schemes=[CodingSchemeIdentificationItem(SCHEME, name=MAKER)],
        **identity(seed, "report", 9001),
    )


def _group(answer: Answer, grader: Grader, header: Dataset, seed: str) -> Any:
    name, image = results.KNEES.get(answer.side or "", "Knee"), as_evidence(header)
    source = image.SOPClassUID, image.SOPInstanceUID
    parts: dict[str, Any] = {
        "tracking_identifier": sr.TrackingIdentifier(uid_for(seed, name), name),
        "algorithm_id": sr.AlgorithmIdentification(MAKER, answer.model_id or "no model"),
        "qualitative_evaluations": _evaluations(answer, grader.target.name),
        "measurements": [
            sr.Measurement(_code(f"Probability of {of}", f"P {of}"), round(p, 6), _NO_UNITS)
            for of, p in results.probabilities(answer, grader.target.name).items()
        ],
    }
    space = answer.joint_space or JointSpace()
    parts["measurements"] += _widths(space)
    if answer.side or answer.prediction:
        parts["finding_sites"] = [sr.FindingSite(codes.SCT.Knee, _SIDES.get(answer.side or ""))]
    group: Any
    if answer.box:
        # A box can overrun its film, and DICOM's coordinates cannot.
        x1, y1, x2, y2 = np.clip(answer.box, 0, [header.Columns, header.Rows] * 2)
        corners = np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2], [x1, y1]], float)
        region = sr.ImageRegion("POLYLINE", corners, sr.SourceImageForRegion(*source))
        group = sr.PlanarROIMeasurementsAndQualitativeEvaluations(referenced_region=region, **parts)
    else:
        films = [sr.SourceImageForMeasurementGroup(*source)] if grader.task == "xray" else None
        group = sr.MeasurementsAndQualitativeEvaluations(source_images=films, **parts)
    missing = space.reason and f"No width: {space.reason}"
    for remark in filter(None, [answer.reason, *answer.warnings, missing, f"For {results.NOTICE}"]):
        group[0].ContentSequence.append(sr.TextContentItem(codes.DCM.Comment, remark, "CONTAINS"))
    return group


def _widths(space: JointSpace) -> list[sr.Measurement]:
    widths = []
    for name in COMPARTMENTS:
        meaning = f"Minimum {name} joint space width"
        site = sr.FindingSite(codes.SCT.KneeJoint, topographical_modifier=_COMPARTMENTS[name])
        coded: dict[str, Any] = {"derivation": codes.SCT.Minimum, "finding_sites": [site]}
        if (ratio := space.ratio(name)) is not None:
            concept = _code(f"{meaning} over tibial width", f"JSW {name} ratio")
            widths.append(sr.Measurement(concept, round(ratio, 4), _NO_UNITS, **coded))
        if (length := space.millimetres(name)) is not None:
            concept = _code(meaning, f"JSW {name} mm")
            method = _code(f"Pixel spacing: {SPACINGS[space.spacing]}", f"spacing {space.spacing}")
            widths.append(
                sr.Measurement(concept, round(length, 2), _MILLIMETRES, method=method, **coded)
            )
    return widths


def _evaluations(answer: Answer, label: str) -> list[sr.QualitativeEvaluation]:
    calls = {label: answer.prediction} if answer.prediction else {}
    calls |= {other: finding.prediction for other, finding in answer.also.items()}
    status = _code("Confident") if answer.confident else _code(results.CHECK, "needs a reader")
    pairs: list[tuple[str, Code | sr.CodedConcept]] = [
        (_QUESTIONS.get(of, "Finding"), _with_equivalent(call, f"{of} {call}"))
        for of, call in calls.items()
    ]
    pairs.append(("Status", status if answer.prediction else _code("Refused")))
    if (origin := answer.details.get("side_source", "")) in SIDE_SOURCES:
        pairs.append(("Source of the side", _code(SIDE_SOURCES[origin], f"side {origin}")))
    return [sr.QualitativeEvaluation(_with_equivalent(asked, asked), code) for asked, code in pairs]


def _with_equivalent(meaning: str, key: str) -> sr.CodedConcept:
    concept = sr.CodedConcept.from_code(_code(meaning))
    if standard := _EQUIVALENTS.get(key):
        concept.EquivalentCodeSequence = [sr.CodedConcept.from_code(standard)]
    return concept


def _code(meaning: str, name: str = "") -> Code:
    """One of kneeml's own concepts. A short one is named by its words."""
    return Code((name or meaning).upper().replace(" ", "_")[:64], SCHEME, meaning[:64])
