"""What the page is told of a case and of the whole list. A blind reader is told less."""

from dataclasses import asdict
from typing import Any

from kneeml.core.joint_space import JointSpace
from kneeml.core.target import FURTHER_TARGETS
from kneeml.runtime.answer import Answer
from kneeml.server.review.export import describe
from kneeml.server.review.graders import Grader
from kneeml.server.review.grading import Knee, OpenCase
from kneeml.server.review.readings import Held, held_in
from kneeml.server.review.seats import ConsensusCase, SealedCase, Seat


def case_response(case: OpenCase) -> dict[str, Any]:
    item, grader, knees = case.item, case.grader, case.knees()
    held = held_in(case.history(), grader.main_question)
    described = [_knee(case, k, held.get((case.scored.content, n))) for n, k in knees.items()]
    response = case.names._asdict() | {
        "task": item.task,
        "questions": [_fields(one, "name", "title", "choices") for one in grader.questions],
        "can_add": case.can_add(knees),
        "can_box": bool(case.scored.shape),
        "knees": described,
    }
    if isinstance(case, SealedCase):
        return response
    model = {"name": grader.name, "id": grader.model_id, "note": grader.confidence_note}
    if any(knee["answer"] for knee in described):  # It can say that the model grades too high.
        model["track_record"] = grader.track_record
    about = {"model": model, "can_remove": item.origin == "uploaded"}
    return response | about | _fields(item, "dataset", "split")


def _knee(case: OpenCase, knee: Knee, held: Held | None) -> dict[str, Any]:
    decision, answer = knee.decision, case.answer(knee)
    is_revealed = case.reveal(knee, answer)
    response = _fields(decision, "knee", "side", "labels", "time") | {
        **_fields(answer, "reason", "warnings", "details"),
        "box": case.scored.upright(decision.box) if case.scored.shape else (),
        "corrected": knee.is_corrected,
        "blind_labels": held.first.labels if held and held.first.blind else {},
        "seen": case.store.was_shown(decision),
        "dropped": bool(decision.dropped),
        "settled": bool(case.is_settled(knee)),
        "hidden": bool(answer.prediction) and not is_revealed,
        "answer": _answer(answer, case.grader) if is_revealed else None,
        # A width is a hint of the grade too.
        "widths": _widths(case, decision.joint_space, answer.joint_space) if is_revealed else None,
    }
    if isinstance(case, ConsensusCase):
        read = case.read[decision.knee]
        response["differences"] = read.differences()
        response["moves_other_to"] = max(one.side_beside(decision) for one in case.on_image)
        response["readings"] = [
            _fields(one.first, "reader", "labels") | _fields(one.last, "kind", "side", "dropped")
            for one in read.readings
        ]
    return response


def _widths(case: OpenCase, moved: JointSpace | None, traced: JointSpace | None) -> Any:
    if not (space := moved or traced):
        return None
    drawn = _fields(space.moved(case.scored.upright_point), "lines", "margins")
    return drawn | {"sentences": space.sentences(), "moved": bool(moved)}


def _answer(answer: Answer, grader: Grader) -> dict[str, Any]:
    """Its `labels` can be accepted. A class of several grades gives none."""
    questions = {question.target: question for question in grader.questions}
    calls, labels = grader.calls(answer), {}
    for target in grader.targets:
        name = questions[target.name].name
        if len(group := target.classes[calls[name]]) == 1:
            labels[name] = group[0]
    also = [
        asdict(finding)
        | {"title": questions[name].title}
        | {"of": FURTHER_TARGETS[name].class_of_probability(finding.prediction)}
        for name, finding in answer.also.items()
    ]
    fields = _fields(answer, "prediction", "probabilities", "threshold", "confident", "outputs")
    return fields | {"title": questions[grader.target.name].title, "labels": labels, "also": also}


def _fields(record: object, *names: str) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def summary_response(seat: Seat) -> list[dict[str, Any]]:
    """For each kind of image that is listed or was labelled."""
    session, summaries = seat.session, []
    listed = {item.task for item in session.items().values()}
    for task, grader in session.graders.items():
        rows, left_out = readings = seat.readings(task)
        if rows or left_out or task in listed:
            summary = {"task": task, "model": grader.name, "labelled": len(rows)}
            summaries.append(
                summary | {"notes": describe(readings), "drift": grader.drift(session.store)}
            )
    return summaries
