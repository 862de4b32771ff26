"""The predictor as an MLflow model."""

import base64
from collections.abc import Iterable, Mapping
from pathlib import Path
from threading import Semaphore
from typing import Any

import pandas as pd
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from ..runtime.bundle import Bundle, has_changed
from ..runtime.case import MAX_FILE_BYTES, Case
from ..runtime.errors import Refusal
from ..runtime.hashing import hash_code
from ..runtime.predictor import Predictor
from ..runtime.sessions import cores
from ..runtime.table import Row, Table
from .guard import guard_server


class KneeModel(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        bundle = Bundle.load(Path(context.artifacts["knee"]))
        if bundle.settings.code != hash_code():
            raise has_changed(bundle.folder)
        self.predictor = Predictor(bundle)
        self.inputs = self.predictor.preprocessor.inputs(bundle.settings.preprocess)
        self.options = [o for o in self.predictor.preprocessor.OPTIONS if o not in self.inputs]
        self.table = Table(bundle.settings, self.predictor.columns)
        # The server has dozens of threads. More decoding at once than cores only costs memory.
        self.turns = Semaphore(cores())
        guard_server([*self.inputs, *self.options, "source"], self._answer)

    def predict(self, context: PythonModelContext, model_input: pd.DataFrame) -> pd.DataFrame:  # type: ignore[override]
        rows = [list(row.values()) for row in self._answer(model_input.to_dict("records"))]
        # Object columns keep None, which is JSON; NaN is not.
        return pd.DataFrame(rows, columns=self.table.columns, dtype=object)

    def _answer(self, requests: Iterable[Mapping[Any, Any]]) -> list[Row]:
        rows = []
        for number, request in enumerate(requests):
            cells = {name: cell for name, cell in request.items() if not _is_absent(cell)}
            with self.turns:
                rows += self._rows(cells, str(cells.get("source", number)))
        return list(self.table.finish(lambda: rows))

    def _rows(self, cells: Mapping[Any, Any], source: str) -> list[Row]:
        try:
            for name in (*self.inputs, *self.options):
                if not isinstance(cells.get(name, ""), str):
                    raise Refusal(f"{name} is not text; send it as a string")
            files = {name: _decoded(name, cells[name]) for name in self.inputs if name in cells}
        except Refusal as refusal:
            return self.table.rows(Case({}), [self.predictor.refuse(source, str(refusal))])
        options = {name: cells[name].strip() for name in self.options if name in cells}
        case = Case(files, options, source)
        return self.table.rows(case, self.predictor.predict(case))


def _decoded(name: str, text: str) -> bytes:
    if len(text) > MAX_FILE_BYTES * 1.4:
        raise Refusal(f"{name} is larger than {MAX_FILE_BYTES >> 20} MiB")
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise Refusal(f"{name} is not base64; send the file's bytes, encoded") from None


def _is_absent(cell: object) -> bool:
    return cell is None or cell == "" or (isinstance(cell, float) and pd.isna(cell))
