"""From one request to its answers."""

import base64
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from kneeml.case import MAX_FILE_BYTES, Case, Prepared, Unusable
from kneeml.errors import Refusal, log_internal
from kneeml.imaging.runtime import open_session
from kneeml.serving.close_calls import is_close
from kneeml.serving.settings import ID_FILE, INT8_FILE, NETWORK_FILE, Settings
from kneeml.serving.views import run_views

FIELDS = {
    "source": "string",
    "status": "string",
    "reason": "string",
    "prediction": "string",
    "probability": "double",
    "threshold": "double",
    "warnings": "string",
    "phantom": "boolean",
    "model_id": "string",
    "knows": "string",
}
PHANTOM_WARNING = "the model was trained on phantoms, and says nothing about real knees"
Answer = dict[str, Any]


class Predictor:
    """Later releases call the public methods of older packages' copies, so those never change."""

    def __init__(self, folder: Path, task: ModuleType, threads: int | None = None) -> None:
        """`task` is a task's `inference.prepare` module."""
        self.task, self.settings = task, Settings.load(folder)
        self.preprocess = self.settings.preprocess | {"folder": folder}
        self.model_id = (folder / ID_FILE).read_text()
        self.session = open_session(folder / NETWORK_FILE, threads)
        is_int8 = self.settings.precision == "int8"
        self.int8 = open_session(folder / INT8_FILE, threads) if is_int8 else None
        self.fields = [
            *FIELDS,
            *self.settings.class_fields(),
            *task.fields(self.settings.preprocess),
        ]

    def answer(self, request: Mapping[Any, Any], source: str) -> list[Answer]:
        """An answer for each knee or exam in the request, or one refusal."""
        try:
            return [self._complete(source, self.score(found)) for found in self.prepare(request)]
        except Refusal as refusal:
            return [self.refuse(source, str(refusal))]
        except Exception as error:  # The server would fail the whole batch, with a traceback.
            reason = f"{log_internal(error)} in the model; the input may be sound"
            return [self._complete(source, {"status": "error", "reason": reason})]

    def refuse(self, source: str, reason: str) -> Answer:
        return self._complete(source, {"status": "refused", "reason": reason})

    def prepare(self, request: Mapping[Any, Any]) -> list[Prepared | Unusable]:
        given = {key: cell for key, cell in request.items() if not _is_absent(cell)}
        inputs, files = self.task.inputs(self.settings.preprocess), {}
        for name in (*inputs, *self.task.OPTIONS):
            if not isinstance(given.get(name, ""), str):
                raise Refusal(f"{name} is not text; send it as a string")
        for name in inputs:
            if len(given.get(name, "")) > MAX_FILE_BYTES * 1.4:
                raise Refusal(f"{name} is larger than {MAX_FILE_BYTES >> 20} MiB")
            try:
                if name in given:
                    files[name] = base64.b64decode("".join(given[name].split()), validate=True)
            except ValueError:
                raise Refusal(f"{name} is not base64; send the file's bytes, encoded") from None
        options = {key: given[key].strip() for key in self.task.OPTIONS if key in given}
        found: list[Prepared | Unusable] = self.task.prepare(Case(files, options), self.preprocess)
        return found

    def score(self, prepared: Prepared | Unusable) -> Answer:
        if isinstance(prepared, Unusable):
            return {"status": "refused", "reason": prepared.reason, **prepared.fields}
        for session in filter(None, [self.int8, self.session]):
            logits, *others = run_views(session, prepared.array, self.settings.test_views)
            calibrated = self.settings.scale * logits + self.settings.biases
            if not is_close(calibrated, self.settings.threshold):
                break
        names = [output.name for output in self.session.get_outputs()[1:]]
        if not np.isfinite(logits).all():
            raise Refusal("the network gave no finite score")
        each = np.exp(calibrated - np.logaddexp.reduce(calibrated)).tolist()
        threshold = self.settings.threshold
        called = int(np.argmax(each) if threshold is None else each[1] >= threshold)
        return {
            "status": "ok",
            "prediction": list(self.settings.classes)[called],
            "probability": each[called if threshold is None else 1],
            **dict(zip(self.settings.class_fields(), each, strict=False)),
            "warnings": prepared.warnings,
            **prepared.fields,
            **dict(zip(names, map(float, others), strict=True)),
        }

    def _complete(self, source: str, answer: Answer) -> Answer:
        warnings = [*answer.get("warnings", ()), *[PHANTOM_WARNING] * self.settings.phantom]
        return dict.fromkeys(self.fields) | {
            "reason": "",
            **answer,
            "source": source,
            "threshold": self.settings.threshold,
            "warnings": "; ".join(warnings),
            "phantom": self.settings.phantom,
            "model_id": self.model_id,
            "knows": self.settings.knows(),
        }


def _is_absent(cell: object) -> bool:
    return cell is None or cell == "" or (isinstance(cell, float) and np.isnan(cell))
