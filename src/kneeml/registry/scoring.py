"""Giving source files to a package's own code, as the server does."""

import base64
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

import pandas as pd

from kneeml.errors import InternalError, KneemlError, Refusal, log_internal
from kneeml.imaging.runtime import cores
from kneeml.manifest import CaseReader, prefixed
from kneeml.progress import progress_bar
from kneeml.serving.identity import KNEE, require_intact
from kneeml.serving.settings import Settings


def load_predictor(package: Path) -> Any:
    """The package's own `Predictor`, without the seconds that MLflow takes to load.

    It works on one thread, since scoring cases side by side uses cores better.
    """
    require_intact(package)
    try:
        # Python's caches can outlast the code of an earlier export to the same folder.
        (top,) = (package / "code").absolute().glob("kneeml_*/__init__.py")
        code = top.parent
        # The same code may have been loaded from another package, whose files are gone.
        for name in [name for name in sys.modules if name.startswith(code.name)]:
            del sys.modules[name]
        spec = spec_from_file_location(code.name, top)
        assert spec
        sys.modules[code.name] = module_from_spec(spec)
        task = import_module(f"{code.name}.{Settings.load(package / KNEE).task}.inference.prepare")
        return import_module(f"{code.name}.serving.predictor").Predictor(package / KNEE, task, 1)
    except Exception as error:  # A package runs its own code, which can fail in any way.
        raise KneemlError(
            f"{package} does not load ({log_internal(error)}). Install the libraries in its "
            "requirements.txt."
        ) from None


def request_of(row: Mapping[Any, str]) -> dict[str, str]:
    """A case as the server's row. It is refused if its files cannot be read."""
    case = CaseReader().read(row)
    return {k: base64.b64encode(data).decode() for k, data in case.files.items()} | case.options


def answer(predictor: Any, row: Mapping[Any, str]) -> list[dict[str, Any]]:
    try:
        request = request_of(row)
    except Refusal as refusal:
        return [predictor.refuse(row["case"], str(refusal))]
    answers = list(predictor.answer(request, row["case"]))
    if answers[0]["status"] == "refused" and answers[0]["reason"].startswith("unexpected "):
        # Release 1's packages call their own fault a refusal, and log nothing.
        answers[0]["status"] = "error"
        try:
            for prepared in predictor.prepare(request):
                predictor.score(prepared)
        except Exception as error:
            log_internal(error)
    return answers


def require_no_error(answers: pd.DataFrame) -> None:
    """Unlike a refusal, the model's own fault says nothing of the case."""
    if len(reasons := answers.loc[answers["status"] == "error", "reason"]):
        raise InternalError(f"{len(reasons)} cases got no answer ({reasons.iloc[0]})")


def score(predictor: Any, cases: pd.DataFrame) -> pd.DataFrame:
    """The answers, indexed as the cases that they answer."""
    answers, index = [], []
    with ThreadPoolExecutor(cores()) as pool, progress_bar("Scoring", len(cases), "case") as bar:
        found = pool.map(lambda row: answer(predictor, row), cases.to_dict("records"))
        for case, its in zip(cases.index, found, strict=True):
            answers += its
            index += [case] * len(its)
            bar.update()
    return pd.DataFrame(answers, index, predictor.fields, dtype=object)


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
