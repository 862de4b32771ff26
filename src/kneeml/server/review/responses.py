"""What the page is told of a case and of the whole list. A blind reader is told less."""

from dataclasses import asdict
from typing import Any

from kneeml.core.joint_space import JointSpace
from kneeml.core.target import FURTHER_TARGETS
from kneeml.runtime.answer import Answer
from kneeml.server.review.grading import Knee, OpenCase
from kneeml.server.review.readings import agreements, blind_decisions, readings_of
from kneeml.server.review.session import Session


def case_response(case: OpenCase) -> dict[str, Any]:
    item, grader, knees = case.item, case.grader, case.knees().values()
    has_room = len(knees) == 1 and not (item.options or item.dataset)
    return {
        "id": case.number,
        "name": item.title(),
        "task": item.task,
        "dataset": item.dataset,
        "content": case.scored.content,
        "model": {"name": grader.name, "id": grader.model_id, "label": grader.target.name},
        "confidence_note": grader.confidence_note,
        "choices": grader.choices,
        "can_add": has_room and bool(case.scored.shape),
        "knees": [_knee(case, knee) for knee in knees],
    }


def _knee(case: OpenCase, knee: Knee) -> dict[str, Any]:
    decision, answer = knee.decision, case.answer(knee)
    is_revealed = case.reveal(knee, answer)
    blind = blind_decisions(case.history()).get((decision.content, decision.knee))
    return _fields(decision, "knee", "side", "label", "time") | {
        **_fields(answer, "reason", "warnings", "details"),
        "box": case.scored.upright(decision.box) if case.scored.shape else (),
        "corrected": knee.is_corrected,
        "blind_label": blind.label if blind else None,
        "seen": case.store.was_shown(decision),
        "dropped": bool(decision.dropped),
        "hidden": bool(answer.prediction) and not is_revealed,
        "answer": _answer(answer, case.grader.target.classes) if is_revealed else None,
        # A width is a hint of the grade too.
        "widths": _widths(case, decision.joint_space, answer.joint_space) if is_revealed else None,
    }


def _widths(case: OpenCase, moved: JointSpace | None, traced: JointSpace | None) -> Any:
    if not (space := moved or traced):
        return None
    drawn = _fields(space.moved(case.scored.upright_point), "lines", "margins")
    return drawn | {"sentences": space.sentences(), "moved": bool(moved)}


def _answer(answer: Answer, classes: dict[str, list[int]]) -> dict[str, Any]:
    label, *others = classes[answer.prediction or ""]
    also = {
        name: asdict(finding)
        | {"of": FURTHER_TARGETS[name].class_of_probability(finding.prediction)}
        for name, finding in answer.also.items()
    }
    fields = _fields(answer, "prediction", "probabilities", "threshold", "confident", "outputs")
    return fields | {"label": None if others else label, "also": also}


def _fields(record: object, *names: str) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def summary_response(session: Session, reader: str) -> list[dict[str, Any]]:
    """For each kind of image that is listed or was labelled."""
    summaries, listed = [], {item.task for item in session.items().values()}
    for task, grader in session.graders.items():
        readings, left_out = readings_of(session, grader, reader)
        summary = {
            "task": task,
            "model": grader.name,
            "classes": grader.target.class_names,
            "labelled": len(readings),
            "blind": sum(reading.blind for reading in readings),
            "left_out": left_out,
            "agreements": agreements(readings, grader),
            "drift": grader.drift(session.store),
        }
        if readings or left_out or task in listed:
            summaries.append(summary)
    return summaries
