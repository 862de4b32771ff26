"""What a model reads in a case, from its torch weights: features and heat maps."""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image

from kneeml.data.rows import CaseReader
from kneeml.errors import InternalError, Refusal
from kneeml.models.attribution import attribute
from kneeml.prediction.packages import load_predictor
from kneeml.prediction.scoring import answer_all
from kneeml.registry.packaging.onnx_export import check_agreement
from kneeml.reporting.overlays import (
    Heat,
    call_with_probability,
    in_box,
    over_case,
    without_padding,
)
from kneeml.runtime.answer import Answer
from kneeml.runtime.bundle import BUNDLE
from kneeml.runtime.case import Case
from kneeml.runtime.sessions import open_session
from kneeml.runtime.settings import NETWORK_FILE
from kneeml.training.weights import Trained


class Explainer:
    def __init__(self, name: str, package: Path) -> None:
        self.name, self.predictor = name, load_predictor(package)
        self.settings, self.objective = self.predictor.settings, Trained.require(package).restore()
        self._network, self._is_checked = package / BUNDLE / NETWORK_FILE, False
        self._shape = self.predictor.preprocessor.shape(self.settings.preprocess)

    def attribute(self, answer: Answer) -> tuple[Heat, NDArray[np.float32]]:
        """Where in the answer's array the evidence for its prediction lies, and its features."""
        assert answer.array is not None
        assert answer.prediction
        inputs = torch.tensor(answer.array[None])
        if not self._is_checked:
            check_agreement(self.objective, open_session(self._network), inputs)
            self._is_checked = True
        called = self.settings.target.class_names.index(answer.prediction)
        heat, features = attribute(self.objective, inputs, torch.tensor([called]))
        return heat[0].numpy(), features[0].numpy()

    def features(self, cases: pd.DataFrame) -> NDArray[np.float32]:
        answers = list(chain(*answer_all(self.predictor, cases, lambda _, answers: answers)))
        blank = torch.ones(1, *self._shape, dtype=torch.uint8)
        width = attribute(self.objective, blank, torch.tensor([0]))[1].shape[1]
        features = np.full((len(answers), width), np.nan, np.float32)
        for row, answer in enumerate(answers):
            if answer.prediction:
                features[row] = self.attribute(answer)[1]
        return features

    def heat_maps(self, cases: pd.DataFrame) -> Heat:
        """A radiograph's covers its knee's box."""
        everywhere = np.ones(self._shape, np.float32)

        def with_mask(case: Case, answers: list[Answer]) -> list[tuple[Answer, NDArray[np.bool_]]]:
            return [(answer, without_padding(case, answer, everywhere) > 0) for answer in answers]

        masked = list(chain(*answer_all(self.predictor, cases, with_mask)))
        maps = np.full((len(masked), *self._shape), np.nan, np.float32)
        for row, (answer, is_image) in enumerate(masked):
            if answer.prediction:
                heat = self.attribute(answer)[0] * is_image
                heat = in_box(answer, heat) if heat.ndim == 2 else heat
                maps[row] = heat / (heat.max() or 1)
        return maps

    def panels(self, row: Mapping[Any, str]) -> dict[str, tuple[Image.Image, str]]:
        """A picture and a caption for each knee, by its side, or for the exam."""
        answers = self.predictor.predict(case := CaseReader().read(row))
        if answers[0].status == "error":
            raise InternalError(answers[0].reason)
        if all(answer.status != "ok" for answer in answers):
            raise Refusal(answers[0].reason)
        panels = {}
        for answer in answers:
            image, call = Image.new("L", (240, 240)), f"{self.name} refused it: {answer.reason}"
            if called := answer.prediction:
                image = over_case(case, answer, self.attribute(answer)[0], self.objective.views)
                call = f"{self.name}: {call_with_probability(called, answer.probabilities[called])}"
            panels[answer.side or ""] = image, "; ".join([call, *answer.warnings])
        return panels
