"""Trained models from Python. `kneeml` exports these names. See docs/reference/python.md."""

import json
from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneeml.errors import KneemlError
from kneeml.prediction.inputs import Input, cases_of
from kneeml.prediction.packages import load_predictor, settings_of
from kneeml.prediction.scoring import score_in_memory
from kneeml.registry.lookup import find_package
from kneeml.runtime.predictor import answer_columns
from kneeml.runtime.table import Table
from kneeml.workspace import Workspace
from kneeml.workspace.params.load import check_selection
from kneeml.workspace.params.schema import Selection

if TYPE_CHECKING:
    from kneeml.reporting.explainer import Explainer

Place = str | PathLike[str]


class TableOptions(TypedDict, total=False):
    """How a table is read, as `--sheet`, `--encoding`, `--column` and `--images` say it."""

    sheet: str | None
    encoding: str | None
    columns: Mapping[str, str] | None
    """The header for each role."""
    images: Place | None
    """The folder of the table's images, if they are not beside it."""


def _selection(
    sheet: str | None = None,
    encoding: str | None = None,
    columns: Mapping[str, str] | None = None,
    images: Place | None = None,
) -> Selection:
    folder = Path(images) if images else None
    return check_selection(folder, sheet=sheet, encoding=encoding, columns=dict(columns or {}))


class Model:
    """A packaged model, with its own preprocessing. `load_model` makes one."""

    def __init__(self, name: str, package: Path, workspace: Workspace) -> None:
        self._name, self._package = name, package
        self._workspace = workspace
        self._predictor = load_predictor(package)
        self._settings = self._predictor.settings

    @property
    def id(self) -> str:
        """The hash that its answers carry as `model_id`."""
        return str(self._predictor.model_id)

    @property
    def classes(self) -> list[str]:
        """From the lowest labels up. Of two, the last is the positive one."""
        return self._settings.target.class_names

    def predict(
        self, path: Input, *more: Input, side: str | None = None, **table: Unpack[TableOptions]
    ) -> pd.DataFrame:
        """A row for each knee or exam in these inputs, as `kneeml predict` gives, unrounded."""
        cases = cases_of(self._settings, [path, *more], side, _selection(**table))
        answers = score_in_memory(self._package, self._predictor, cases)
        # The package's own code may be older, and hold its settings in an older form.
        types = answer_columns(settings_of(self._package), self._predictor.preprocessor)
        types |= Table(self._settings, self._predictor.columns).added
        return answers.astype(
            {c: float for c in answers if types.get(str(c)) in ("double", "long")}
        )

    def embed(
        self, path: Input, *more: Input, side: str | None = None, **table: Unpack[TableOptions]
    ) -> NDArray[np.float32]:
        """The features that the classifier reads, for each row of `predict`. NaN if refused."""
        cases = cases_of(self._settings, [path, *more], side, _selection(**table))
        return self._explainer.features(cases)

    def explain(
        self, path: Input, *more: Input, side: str | None = None, **table: Unpack[TableOptions]
    ) -> NDArray[np.float32]:
        """A heat map from 0 to 1 of the evidence for each row of `predict`. NaN if refused."""
        cases = cases_of(self._settings, [path, *more], side, _selection(**table))
        return self._explainer.heat_maps(cases)

    @cached_property
    def _explainer(self) -> "Explainer":
        from kneeml.reporting.explainer import Explainer  # It loads torch.

        return Explainer(self._name, self._package)

    def evaluate(
        self, path: Place, output: Place, *, own_ids: bool = False, **table: Unpack[TableOptions]
    ) -> dict[str, Any]:
        """Write `kneeml evaluate`'s report on labelled cases, and give its `metrics.json`.

        `own_ids` says that they number their patients apart from the model's own data.
        """
        from kneeml.reporting.evaluate import evaluate  # It loads torch.

        select = _selection(**table).model_copy(update={"own_ids": own_ids})
        evaluate(self._workspace, self._name, self._package, Path(path), Path(output), select)
        return dict(json.loads(Path(output, "metrics.json").read_text("utf-8")))


def load_model(model: Place, workspace: Place = ".") -> Model:
    """`starter`; or a workspace's registered name, `models:/` URI or package folder."""
    if not Path(workspace).is_dir():
        raise KneemlError(f"{workspace} is no folder. Name a workspace.")
    place = Workspace(Path(workspace).absolute())
    return Model(str(model), find_package(place, str(model)), place)
