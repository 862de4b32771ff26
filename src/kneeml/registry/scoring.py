"""Giving source files to a package's own code, as the server does."""

import base64
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import pandas as pd

from kneeml.errors import KneemlError, Refusal
from kneeml.manifest import CaseReader, prefixed
from kneeml.progress import progress_bar

BATCH_ROWS, BATCH_BYTES = 32, 2**25


def requests(cases: pd.DataFrame) -> Iterator[list[dict[str, str]]]:
    """Small batches of the server's rows. `source` is a case's position.

    A case whose files cannot be read carries the reason under `unread` instead.
    """
    batch, size, reader = [], 0, CaseReader()
    for position, row in enumerate(cases.to_dict("records")):
        try:
            case = reader.read(row)
            files = {name: base64.b64encode(data).decode() for name, data in case.files.items()}
            batch.append({"source": str(position), **files, **case.options})
            size += sum(map(len, files.values()))
        except Refusal as refusal:
            batch.append({"source": str(position), "unread": str(refusal)})
        if len(batch) == BATCH_ROWS or size > BATCH_BYTES or position == len(cases) - 1:
            yield batch
            batch, size = [], 0


def load_package(package: Path) -> Any:
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="mlflow")
            return mlflow.pyfunc.load_model(str(package))
    except Exception as error:  # A package runs its own code, which can fail in any way.
        raise KneemlError(
            f"{package} does not load ({type(error).__name__}). Restore it, or train it again."
        ) from None


def load_predictor(package: Path) -> Any:
    """The package's own `Predictor`."""
    return load_package(package).unwrap_python_model().predictor


def score(package: Path, cases: pd.DataFrame) -> pd.DataFrame:
    """The package's answers, indexed as the cases that they answer."""
    model, parts = load_package(package), []
    columns = model.metadata.get_input_schema().input_names()
    with progress_bar("Scoring", len(cases), "case") as bar:
        for batch in requests(cases):
            answers = model.predict(pd.DataFrame(batch, dtype=object).filter(columns))
            for row in batch:
                if "unread" in row:
                    answers.loc[answers["source"] == row["source"], "reason"] = row["unread"]
            parts.append(answers)
            bar.update(len(batch))
    return index_answers(pd.concat(parts), cases)


def index_answers(answers: pd.DataFrame, cases: pd.DataFrame) -> pd.DataFrame:
    positions = answers["source"].astype(int).to_numpy()
    named = answers.assign(source=cases["case"].to_numpy()[positions])
    return named.set_index(cases.index[positions])


def one_per_case(answers: pd.DataFrame) -> pd.DataFrame:
    """For labelled cases, where one label cannot be shared between two answers."""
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
    ranks = answers.assign(rank=answers["prediction"].map({c: i for i, c in enumerate(classes)}))
    ordered = ranks.astype({"probability": float}).sort_values(["rank", "probability"])
    return ordered[~ordered.index.duplicated(keep="last")].drop(columns="rank").sort_index()


def scores_of(answers: pd.DataFrame) -> pd.Series:
    """Each case's positive probability, or the list of all classes'. Null if it was refused."""
    each = answers[prefixed(answers, "probability_")].to_numpy().tolist()
    scores = pd.Series(each, answers.index) if each[0] else answers["probability"]
    return scores.where(answers["status"] == "ok")
