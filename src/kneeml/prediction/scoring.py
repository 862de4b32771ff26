"""Scoring a table of cases, and matching the answers to labels."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pandas as pd

from kneeml.data.manifest import CaseReader, prefixed
from kneeml.errors import InternalError, Refusal
from kneeml.progress import progress_bar
from kneeml.runtime.answer import Answer
from kneeml.runtime.predictor import Predictor
from kneeml.runtime.sessions import cores


def answer(predictor: Predictor, row: Mapping[Any, str]) -> list[Answer]:
    """For a row that names a case's files."""
    try:
        case = CaseReader().read(row)
    except Refusal as refusal:
        return [predictor.refuse(row["case"], str(refusal))]
    return predictor.predict(case)


def require_no_error(answers: pd.DataFrame) -> None:
    """Unlike a refusal, the model's own fault says nothing of the case."""
    if len(reasons := answers.loc[answers["status"] == "error", "reason"]):
        raise InternalError(f"{len(reasons)} cases got no answer ({reasons.iloc[0]})")


def score(predictor: Predictor, cases: pd.DataFrame) -> pd.DataFrame:
    """The answers, indexed as the cases that they answer."""

    def rows_of(case: Mapping[Any, str]) -> list[dict[str, Any]]:
        return [found.row(predictor.columns) for found in answer(predictor, case)]

    rows, index = [], []
    with ThreadPoolExecutor(cores()) as pool, progress_bar("Scoring", len(cases), "case") as bar:
        for case, its in zip(cases.index, pool.map(rows_of, cases.to_dict("records")), strict=True):
            rows += its
            index += [case] * len(its)
            bar.update()
    return pd.DataFrame(rows, index, predictor.columns, dtype=object)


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
