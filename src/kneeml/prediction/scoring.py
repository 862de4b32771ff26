"""Scoring a table of cases, and matching the answers to labels."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

import pandas as pd

from kneeml.data.manifest import CaseReader, prefixed
from kneeml.errors import InternalError, Refusal
from kneeml.progress import progress_bar
from kneeml.runtime.answer import Answer
from kneeml.runtime.case import Case
from kneeml.runtime.predictor import Predictor
from kneeml.runtime.sessions import cores

T = TypeVar("T")


def read_and_answer(predictor: Predictor, row: Mapping[Any, str]) -> tuple[Case, list[Answer]]:
    """For a row that names a case's files."""
    try:
        if reason := row.get("refusal"):
            raise Refusal(reason)
        case = CaseReader().read(row)
    except Refusal as refusal:
        return Case({}, source=row["case"]), [predictor.refuse(row["case"], str(refusal))]
    return case, predictor.predict(case)


def answer(predictor: Predictor, row: Mapping[Any, str]) -> list[Answer]:
    return read_and_answer(predictor, row)[1]


def require_no_error(answers: pd.DataFrame) -> None:
    """Unlike a refusal, the model's own fault says nothing of the case."""
    if len(reasons := answers.loc[answers["status"] == "error", "reason"]):
        raise InternalError(f"{len(reasons)} cases got no answer ({reasons.iloc[0]})")


def answer_all(
    predictor: Predictor, cases: pd.DataFrame, keep: Callable[[Case, list[Answer]], T]
) -> list[T]:
    """What `keep` takes from each case and its answers, so that no image stays in memory."""

    def kept(row: Mapping[Any, str]) -> T:
        return keep(*read_and_answer(predictor, row))

    found = []
    with ThreadPoolExecutor(cores()) as pool, progress_bar("Scoring", len(cases), "case") as bar:
        for its in pool.map(kept, cases.to_dict("records")):
            found.append(its)
            bar.update()
    return found


def as_table(predictor: Predictor, cases: pd.DataFrame, each: list[list[Answer]]) -> pd.DataFrame:
    """Each case's answers, indexed as the cases that they answer."""
    rows = [found.row(predictor.columns) for answers in each for found in answers]
    index = cases.index.repeat([len(answers) for answers in each])
    return pd.DataFrame(rows, index, predictor.columns, dtype=object)


def without_arrays(answers: list[Answer]) -> list[Answer]:
    return [replace(found, array=None) for found in answers]


def score(predictor: Predictor, cases: pd.DataFrame) -> pd.DataFrame:
    each = answer_all(predictor, cases, lambda _, answers: without_arrays(answers))
    return as_table(predictor, cases, each)


def one_per_case(answers: pd.DataFrame) -> pd.DataFrame:
    """For labelled cases, where one label cannot be shared between two answers."""
    require_no_error(answers)
    several = answers.index.duplicated(keep=False)
    single = answers.astype({"probability": float})
    single.loc[several, ["status", "reason"]] = [
        "refused",
        "two knees and one label: give the side",
    ]
    single.loc[several, ["prediction", *prefixed(single, "probability")]] = None
    return single[~single.index.duplicated()]


def worst_per_case(answers: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    """For outside sets, where a film of two knees carries the label of its worse one."""
    require_no_error(answers)
    # A refused knee sorts last, and so refuses its film: it may be the worse one.
    ranks = answers.assign(rank=answers["prediction"].map({c: i for i, c in enumerate(classes)}))
    ordered = ranks.astype({"probability": float}).sort_values(["rank", "probability"])
    return ordered[~ordered.index.duplicated(keep="last")].drop(columns="rank").sort_index()


def scores_of(answers: pd.DataFrame) -> pd.Series:
    """Each case's positive probability, or the list of all classes'. Null if it was refused."""
    each = answers[prefixed(answers, "probability_")].to_numpy().tolist()
    scores = pd.Series(each, answers.index) if each[0] else answers["probability"]
    return scores.where(answers["status"] == "ok")
