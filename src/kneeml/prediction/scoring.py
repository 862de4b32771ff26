"""Scoring a table of cases, and matching the answers to labels."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from kneeml.data.exclusions import TWO_KNEES
from kneeml.data.manifest import prefixed
from kneeml.data.readers.xray.exposures import mark_repeats
from kneeml.prediction.answering import map_cases, read_and_answer, require_no_error
from kneeml.prediction.batches import record_of
from kneeml.prediction.drift import warn_if_unlike
from kneeml.runtime.answer import Answer
from kneeml.runtime.case import Case
from kneeml.runtime.predictor import Predictor
from kneeml.runtime.table import Table

T = TypeVar("T")


def answer(predictor: Predictor, row: Mapping[Any, str]) -> list[Answer]:
    return read_and_answer(predictor, row)[1]


def answer_all(
    predictor: Predictor, cases: pd.DataFrame, keep: Callable[[Case, list[Answer]], T]
) -> list[T]:
    """What `keep` takes from each case and its answers, so that no image stays in memory."""
    return map_cases(lambda row: keep(*read_and_answer(predictor, row)), cases.to_dict("records"))


def as_table(predictor: Predictor, cases: pd.DataFrame, each: list[list[Answer]]) -> pd.DataFrame:
    """Each case's answers, indexed as the cases that they answer."""
    rows = [knee.row(predictor.columns) for answers in each for knee in answers]
    index = cases.index.repeat([len(answers) for answers in each])
    return pd.DataFrame(rows, index, predictor.columns, dtype=object)


def score(predictor: Predictor, cases: pd.DataFrame) -> pd.DataFrame:
    each = answer_all(predictor, cases, lambda _, knees: [replace(k, array=None) for k in knees])
    return as_table(predictor, cases, each)


def score_in_memory(package: Path, predictor: Predictor, cases: pd.DataFrame) -> pd.DataFrame:
    table = Table(predictor.settings, predictor.columns)
    records = answer_all(predictor, mark_repeats(cases), partial(record_of, table))
    warn_if_unlike(package, [knee for record in records for knee in record["statistics"]])
    rows = table.finish(lambda: (row for record in records for row in record["rows"]))
    return pd.DataFrame(list(rows), columns=table.columns, dtype=object)


def one_per_case(answers: pd.DataFrame) -> pd.DataFrame:
    """For labelled cases. Two knees with one label are refused, since it could be either's."""
    require_no_error(answers["status"], answers["reason"])
    several = answers.index.duplicated(keep=False)
    single = answers.astype(object)
    of_the_knee = single.columns.difference(["source", "model_id", "phantom", "knows"])
    single.loc[several, [name for name in of_the_knee if not name.endswith("threshold")]] = None
    single.loc[several, ["status", "reason"]] = ["refused", TWO_KNEES]
    return single[~single.index.duplicated()].astype({"probability": float})


def two_knee_notes(*answers: pd.DataFrame) -> list[str]:
    """For each model's answers from `one_per_case`, on the same cases."""
    reasons = pd.concat(answers)["reason"]
    if not (count := reasons.index[reasons == TWO_KNEES].nunique()):
        return []
    return [
        f"Left out, with two knees and one label that could be either's: {count}. To use them, "
        "list the cases in a table with the columns path, label and side (L or R), and a row for "
        "each knee."
    ]


def scores_of(answers: pd.DataFrame, prefix: str = "") -> pd.Series:
    """Each case's positive probability, or the list of all classes'. Null if it was refused.

    `prefix` is that of a further target's columns.
    """
    each = answers[prefixed(answers, f"{prefix}probability_")].to_numpy().tolist()
    scores = pd.Series(each, answers.index) if each[0] else answers[f"{prefix}probability"]
    return scores.where(answers["status"] == "ok")
