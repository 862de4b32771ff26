"""Running the copy of the runtime that a package carries, where it is not today's."""

from dataclasses import fields
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kneeml.runtime.answer import Answer
from kneeml.runtime.bundle import Bundle
from kneeml.runtime.calibration import Floats
from kneeml.runtime.case import Case
from kneeml.runtime.predictor import Predictor


class PackagedPredictor(Predictor):
    """The package's own predictor, with today's types going in and out."""

    def __init__(self, code: str, bundle: Bundle, threads: int) -> None:
        """`code` is the name under which the package's code has been imported."""
        bundles, predictors, self._cases = (
            import_module(f"{code}.runtime.{name}") for name in ("bundle", "predictor", "case")
        )
        self._packaged = predictors.Predictor(bundles.Bundle.load(bundle.folder), threads)
        self.model_id, self.settings = bundle.id, bundle.settings
        self.preprocessor, self.columns = self._packaged.preprocessor, self._packaged.columns

    def predict(self, case: Case) -> list[Answer]:
        # Today's case would raise today's refusals, which that code takes for its own faults.
        files = self._cases.Contents({name: case.content(name) for name in case.files})
        answers = self._packaged.predict(self._cases.Case(files, case.options, case.source))
        return [self._as_today(vars(answer)) for answer in answers]

    def run(self, array: NDArray[np.uint8]) -> dict[str, Floats]:
        return dict(self._packaged.run(array))

    def _as_today(self, values: dict[str, Any]) -> Answer:
        # Whatever that code's rule, nothing is confident unless the bundle records what was shown.
        confident = values["confident"] and self.settings.confidence is not None
        known = {field.name: values[field.name] for field in fields(Answer) if field.name in values}
        return Answer(**known | {"confident": confident})
