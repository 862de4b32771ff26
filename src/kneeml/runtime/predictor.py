"""From a case to its answers. Every caller comes through here."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from onnxruntime import InferenceSession

from .answer import COLUMNS, EDGES, FINDING_COLUMNS, FIRST_DEFINITE_GRADE, Answer, Finding
from .bundle import Bundle
from .calibration import Floats
from .case import Case, Prepared, Unusable
from .errors import Notice, Refusal, log_internal
from .preprocessing import Preprocessor, preprocessor_for
from .sessions import cores, open_session
from .settings import CalibratedTarget, Settings, int8_file
from .views import run_views

PHANTOM = Notice("phantom", "the model was trained on phantoms, and says nothing about real knees")


class Predictor:
    """Later releases call older packages' copies of this class, so its public parts only grow."""

    def __init__(
        self, bundle: Bundle, threads: int | None = None, preprocessor: Preprocessor | None = None
    ) -> None:
        self.model_id, self.settings = bundle.id, bundle.settings
        added = {"folder": bundle.folder, "has_spare_core": (threads or cores()) > 1}
        self._preprocess = self.settings.preprocess | added
        files = self.settings.networks
        self._exact = [open_session(bundle.folder / name, threads) for name in files]
        self._quick = []
        if self.settings.precision == "int8":
            self._quick = [open_session(bundle.folder / int8_file(name), threads) for name in files]
        # Last, so that `predict` can import its libraries while the networks open.
        self.preprocessor = preprocessor or preprocessor_for(self.settings.task)
        self.columns = list(answer_columns(self.settings, self.preprocessor))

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
            if not any(
                target.calibration.is_close(outputs[self.settings.logits_name(target)])
                for target in self.settings.targets
            ):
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
        outputs, main = self.run(part.array), self.settings.target
        if not all(np.isfinite(output).all() for output in outputs.values()):
            raise Refusal("the network gave no finite score")
        probabilities, findings = {}, {}
        for target in self.settings.targets:
            logits = outputs.pop(self.settings.logits_name(target))
            probabilities[target.name] = target.calibration.probabilities(logits)
            findings[target.name] = _finding(target, probabilities[target.name])
        of_main, called = probabilities[main.name], findings.pop(main.name).prediction
        if main.is_kl_scale:
            outputs["expected_grade"] = of_main @ np.arange(len(of_main))
            outputs["kl2_or_worse"] = np.asarray(of_main[FIRST_DEFINITE_GRADE:].sum())
        by_class = dict(zip(main.classes, of_main.tolist(), strict=True))
        blank = self._blank(source)
        return replace(
            blank,
            prediction=called,
            confident=self._is_confident(part, by_class[called]),
            probabilities=by_class,
            warnings=(*part.warnings, *blank.warnings),
            side=side,
            box=tuple(int(part.fields[edge]) for edge in EDGES if edge in part.fields),
            spacing=part.spacing,
            uids=part.uids,
            outputs={name: float(value) for name, value in outputs.items()},
            array=part.array,
            also=findings,
            details={k: str(v) for k, v in part.fields.items() if k not in ("side", *EDGES)},
            slices=part.slices,
            geometry=part.geometry,
            joint_space=part.measure() if part.measure else None,
        )

    def _is_confident(self, part: Prepared, probability: float) -> bool:
        shown = self.settings.confidence
        return bool(shown and not part.needs_reader and shown.covers(probability, part.array))

    def _blank(self, source: str) -> Answer:
        settings = self.settings
        return Answer(
            source,
            self.model_id,
            settings.target.knows,
            settings.phantom,
            settings.target.calibration.threshold,
            warnings=(PHANTOM,) if settings.phantom else (),
        )


def _finding(target: CalibratedTarget, probabilities: Floats) -> Finding:
    called = target.class_names[int(target.calibration.decide(probabilities))]
    by_class = dict(zip(target.classes, probabilities.tolist(), strict=True))
    stated = by_class[target.class_of_probability(called)]
    return Finding(called, stated, target.calibration.threshold, by_class)


def answer_columns(settings: Settings, preprocessor: Preprocessor) -> dict[str, str]:
    """The columns of a model's answers, with their types."""
    columns = dict(COLUMNS)
    if settings.target.kind == "ordinal":
        columns |= {f"probability_{name}": "double" for name in settings.target.classes}
    columns |= preprocessor.fields(settings.preprocess)
    if settings.target.is_kl_scale:
        columns |= {"expected_grade": "double", "kl2_or_worse": "double"}
    for target in settings.targets[1:]:
        kinds = {key: COLUMNS[key] for key in FINDING_COLUMNS}
        if target.kind == "ordinal":
            del kinds["threshold"]
            kinds |= {f"probability_{name}": "double" for name in target.classes}
        columns |= {f"{target.name}_{key}": kind for key, kind in kinds.items()}
    return columns | {"confident": "boolean"}
