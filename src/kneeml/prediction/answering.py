"""Answering rows that name cases' files, on all cores. It needs no pandas."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from kneeml.data.rows import CaseReader
from kneeml.errors import InternalError, Refusal
from kneeml.runtime.answer import Answer
from kneeml.runtime.case import Case
from kneeml.runtime.predictor import Predictor
from kneeml.runtime.progress import progress_bar
from kneeml.runtime.sessions import cores

T = TypeVar("T")


def read_and_answer(predictor: Predictor, row: Mapping[Any, str]) -> tuple[Case, list[Answer]]:
    """For a row that names a case's files."""
    try:
        case = CaseReader().read(row)
    except Refusal as refusal:
        return Case({}, source=row["case"]), [predictor.refuse(row["case"], str(refusal))]
    if reason := row.get("refusal"):
        return case, [predictor.refuse(case.source, reason)]
    return case, predictor.predict(case)


def require_no_error(statuses: Iterable[str], reasons: Iterable[str]) -> None:
    """Unlike a refusal, the model's own fault says nothing of the case."""
    if errors := [why for status, why in zip(statuses, reasons, strict=True) if status == "error"]:
        raise InternalError(f"{len(errors)} cases got no answer ({errors[0]})")


def map_cases(work: Callable[[Mapping[Any, str]], T], rows: Sequence[Mapping[Any, str]]) -> list[T]:
    results = []
    with ThreadPoolExecutor(cores()) as pool, progress_bar("Scoring", len(rows), "case") as bar:
        for result in pool.map(work, rows):
            results.append(result)
            bar.update()
    return results
