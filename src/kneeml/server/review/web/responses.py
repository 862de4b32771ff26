"""What the page is told of a case and of the whole list. A blind reader is told less."""

from dataclasses import asdict
from typing import Any

from kneeml.core.target import MRI_TARGETS
from kneeml.prediction.drift import WINDOW, judge_drift
from kneeml.runtime.answer import Answer
from kneeml.server.review.agreement import agreements
from kneeml.server.review.graders import Grader
from kneeml.server.review.readings import blind_readings, readings_of
from kneeml.server.review.records import Scored
from kneeml.server.review.session import Knee, Session


def case_response(session: Session, number: int, reader: str, blind: bool) -> dict[str, Any]:
    item, grader, scored = session.item(number), session.grader(number), session.scored(number)
    knees = session.knees(number, scored, reader).values()
    return {
        "id": number,
        "name": item.title(),
        "task": item.task,
        "dataset": item.dataset,
        "content": scored.content,
        "model": {"name": grader.name, "id": grader.model_id, "label": grader.label},
        "confidence_note": grader.confidence_note,
        "choices": grader.choices,
        "can_add": bool(scored.shape) and len(knees) == 1 and not (item.options or item.dataset),
        "knees": [_knee(session, number, scored, knee, blind) for knee in knees],
    }


def _knee(session: Session, number: int, scored: Scored, knee: Knee, blind: bool) -> dict[str, Any]:
    grader, decision, answer = session.grader(number), knee.decision, session.answer(number, knee)
    is_revealed = session.reveal(knee, answer, blind)
    history = session.store.history(decision.reader, grader.question, decision.content)
    blind_reading = blind_readings(history).get((decision.content, decision.knee))
    return {
        "knee": decision.knee,
        "side": decision.side,
        "box": scored.upright(decision.box) if scored.shape else (),
        "corrected": knee.is_corrected,
        "label": decision.label,
        "blind_label": blind_reading.label if blind_reading else None,
        "seen": session.store.was_shown(decision),
        "dropped": bool(decision.dropped),
        "time": decision.time,
        "reason": answer.reason,
        "warnings": answer.warnings,
        "details": answer.details,
        "hidden": bool(answer.prediction) and not is_revealed,
        "answer": _answer(grader, answer) if is_revealed else None,
    }


def _answer(grader: Grader, answer: Answer) -> dict[str, Any]:
    labels = grader.classes[answer.prediction or ""]
    return {
        "prediction": answer.prediction,
        "label": labels[0] if len(labels) == 1 else None,
        "probabilities": answer.probabilities,
        "threshold": answer.threshold,
        "confident": answer.confident,
        "outputs": answer.outputs,
        "also": {
            label: asdict(finding) | {"positive": MRI_TARGETS[label].class_names[1]}
            for label, finding in answer.also.items()
        },
    }


def summary_response(session: Session, reader: str) -> list[dict[str, Any]]:
    """For each kind of image that is listed or was labelled."""
    summaries, listed = [], {item.task for item in session.items().values()}
    for task, grader in session.graders.items():
        readings, left_out = readings_of(session.workspace, session.store, grader.question, reader)
        decisions = [reading.decision for reading in readings]
        arrivals = session.store.arrivals(grader.model_id, WINDOW)
        if readings or left_out or task in listed:
            summaries.append(
                {
                    "task": task,
                    "model": grader.name,
                    "classes": list(grader.classes),
                    "labelled": len(decisions),
                    "blind": sum(decision.blind for decision in decisions),
                    "left_out": left_out,
                    "agreements": list(map(asdict, agreements(decisions, grader))),
                    "drift": judge_drift(grader.package, arrivals) if grader.package else [],
                }
            )
    return summaries
