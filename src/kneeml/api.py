"""Trained models from Python. `kneeml` exports these names, and docs/python.md describes them."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from kneeml.errors import KneemlError
from kneeml.params.load import check_selection
from kneeml.prediction.inputs import Input, cases_of
from kneeml.prediction.packages import load_predictor
from kneeml.prediction.scoring import score
from kneeml.tracking.lookup import find_package
from kneeml.workspace import Workspace

Place = str | PathLike[str]


class Model:
    """A packaged model, with its own preprocessing. `load_model` makes one."""

    def __init__(self, name: str, package: Path) -> None:
        self._name, self._package = name, package
        self._predictor = load_predictor(package)
        self._settings = self._predictor.settings

    @property
    def id(self) -> str:
        """The hash that its answers carry as `model_id`."""
        return str(self._predictor.model_id)

    @property
    def classes(self) -> list[str]:
        """From the lowest labels up. Of two, the last is the positive one."""
        return list(self._settings.classes)

    def predict(self, path: Input, *more: Input, side: str | None = None) -> pd.DataFrame:
        """A row for each knee or exam in these inputs, as `kneeml predict` gives."""
        cases = cases_of(self._settings, [path, *more])
        answers = score(self._predictor, cases.assign(side=side) if side else cases)
        return answers.reset_index(drop=True)

    def evaluate(
        self,
        path: Place,
        output: Place,
        *,
        sheet: str | None = None,
        encoding: str | None = None,
        columns: Mapping[str, str] | None = None,
    ) -> dict[str, Any]:
        """Write `kneeml evaluate`'s report on labelled cases, and give its `metrics.json`.

        `sheet`, `encoding` and `columns`, a header for each role, say how a table is read.
        """
        from kneeml.reporting.evaluate import evaluate  # It loads torch.

        select = check_selection(sheet=sheet, encoding=encoding, columns=dict(columns or {}))
        evaluate(self._name, self._package, Path(path), Path(output), select)
        return dict(json.loads(Path(output, "metrics.json").read_text()))


def load_model(model: Place, workspace: Place = ".") -> Model:
    """A registered name's champion, a `models:/` URI, or a package's folder, from a workspace."""
    if not Path(workspace).is_dir():
        raise KneemlError(f"{workspace} is no folder. Name a workspace.")
    return Model(str(model), find_package(Workspace(Path(workspace)), str(model)).absolute())
