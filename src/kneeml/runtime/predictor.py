"""From a case to its answers. Every caller comes through here."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession

from .answer import COLUMNS, EDGES, FIRST_DEFINITE_GRADE, Answer, Finding
from .bundle import Bundle
from .calibration import Calibration, Floats
from .case import Case, Prepared, Unusable
from .errors import Notice, Refusal, log_internal
from .preprocessing import Preprocessor, preprocessor_for
from .sessions import open_session
from .settings import MRI_CLASSES, Settings, int8_file
from .views import run_views

PHANTOM = Notice("phantom", "the model was trained on phantoms, and says nothing about real knees")


class Predictor:
    """Later releases call older packages' copies of this class, so its public parts only grow."""

    def __init__(
        self, bundle: Bundle, threads: int | None = None, preprocessor: Preprocessor | None = None
    ) -> None:
        self.model_id, self.settings = bundle.id, bundle.settings
        self.preprocessor = preprocessor or preprocessor_for(self.settings.task)
        self.columns = list(answer_columns(self.settings, self.preprocessor))
        self._preprocess = self.settings.preprocess | {"folder": bundle.folder}
        files = self.settings.networks
        self._exact = [open_session(bundle.folder / name, threads) for name in files]
        self._quick = []
        if self.settings.precision == "int8":
            self._quick = [open_session(bundle.folder / int8_file(name), threads) for name in files]

    def predict(self, case: Case) -> list[Answer]:
        """An answer for each knee or exam in the case, or one that says why there is none."""
        try:
            parts = self.preprocessor.prepare(case, self._preprocess)
            return [self._answer(case.source, part) for part in parts]
        except Refusal as refusal:
            return [self.refuse(case.source, refusal.reason)]
        except Exception as error:  # One case must not fail a whole batch.
            reason = f"{log_internal(error)} in the model; the input may be sound"
            return [
                replace(self._blank(case.source), status="error", reason=Notice("error", reason))
            ]

    def refuse(self, source: str, reason: str) -> Answer:
        return replace(self._blank(source), status="refused", reason=Refusal(reason).reason)

    def run(self, array: NDArray[np.uint8]) -> dict[str, Floats]:
        """The networks' mean outputs for a prepared array, by name. The first are the logits."""
        if self._quick:
            outputs = self._run(self._quick, array)
            if not self.settings.calibration.is_close(outputs["logits"]):
                return outputs
        return self._run(self._exact, array)

    def _run(
        self, sessions: Sequence[InferenceSession], array: NDArray[np.uint8]
    ) -> dict[str, Floats]:
        each = [run_views(session, array, self.settings.test_views) for session in sessions]
        names = [output.name for output in sessions[0].get_outputs()]
        return {name: np.mean(values, axis=0) for name, *values in zip(names, *each, strict=True)}

    def _answer(self, source: str, part: Prepared | Unusable) -> Answer:
        side = str(part.fields["side"]) if "side" in part.fields else None
        if isinstance(part, Unusable):
            return replace(self.refuse(source, part.reason), side=side)
        outputs, calibration = self.run(part.array), self.settings.calibration
        if not all(np.isfinite(output).all() for output in outputs.values()):
            raise Refusal("the network gave no finite score")
        logits = outputs.pop("logits")
        also = {
            label: _finding(label, fitted, outputs.pop(f"logits_{label}"))
            for label, fitted in self.settings.also.items()
        }
        probabilities, blank = calibration.probabilities(logits), self._blank(source)
        called = int(calibration.decide(probabilities))
        if self.settings.gives_grades():
            outputs["expected_grade"] = probabilities @ np.arange(len(probabilities))
            outputs["kl2_or_worse"] = np.asarray(probabilities[FIRST_DEFINITE_GRADE:].sum())
        return replace(
            blank,
            prediction=list(self.settings.classes)[called],
            confident=self._is_confident(part, probabilities[called]),
            probabilities=dict(zip(self.settings.classes, probabilities.tolist(), strict=True)),
            warnings=(*part.warnings, *blank.warnings),
            side=side,
            box=tuple(int(part.fields[edge]) for edge in EDGES if edge in part.fields),
            spacing=part.spacing,
            uids=part.uids,
            outputs={name: float(value) for name, value in outputs.items()},
            array=part.array,
            also=also,
            details={k: str(v) for k, v in part.fields.items() if k not in ("side", *EDGES)},
            slices=part.slices,
        )

    def _is_confident(self, part: Prepared, probability: float) -> bool:
        shown = self.settings.confidence
        return bool(shown and not part.needs_reader and shown.covers(probability, part.array))

    def _blank(self, source: str) -> Answer:
        settings = self.settings
        return Answer(
            source,
            self.model_id,
            settings.knows(),
            settings.phantom,
            settings.calibration.threshold,
            warnings=(PHANTOM,) if settings.phantom else (),
        )


def _finding(label: str, calibration: Calibration, logits: Floats) -> Finding:
    probabilities = calibration.probabilities(logits)
    called = MRI_CLASSES[label][int(calibration.decide(probabilities))]
    assert calibration.threshold is not None
    return Finding(called, float(probabilities[1]), calibration.threshold)


def answer_columns(settings: Settings, preprocessor: Preprocessor) -> dict[str, str]:
    """The columns of a model's answers, with their types."""
    columns = dict(COLUMNS)
    if len(settings.classes) > 2:
        columns |= {f"probability_{name}": "double" for name in settings.classes}
    columns |= preprocessor.fields(settings.preprocess)
    if settings.gives_grades():
        columns |= {"expected_grade": "double", "kl2_or_worse": "double"}
    for label in settings.also:
        columns[f"{label}_prediction"] = "string"
        columns |= {f"{label}_probability": "double", f"{label}_threshold": "double"}
    return columns | {"confident": "boolean"}
