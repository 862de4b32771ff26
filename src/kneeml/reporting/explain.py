"""Grad-CAM of a user's files, for several models side by side."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from PIL import Image

from kneeml.data.manifest import CaseReader
from kneeml.data.sheets.page import Tile, write_sheet
from kneeml.errors import InternalError, KneemlError, Refusal
from kneeml.models.attribution import attribute
from kneeml.outputs import Kind, output_in, writing_folder
from kneeml.packaging.onnx_export import check_agreement
from kneeml.prediction.cases import find_cases
from kneeml.prediction.packages import load_predictor
from kneeml.progress import progress_bar
from kneeml.reporting.overlays import Heat, over_case, side_by_side
from kneeml.runtime.answer import Answer
from kneeml.runtime.bundle import BUNDLE
from kneeml.runtime.sessions import open_session
from kneeml.runtime.settings import NETWORK_FILE
from kneeml.training.weights import Trained

EXPLANATIONS = Kind("explain", files=("1.html",), opening=rb".*<title>Explanations, page 1<")


class Explainer:
    def __init__(self, name: str, package: Path) -> None:
        self.name, self.predictor = name, load_predictor(package)
        self.settings, self.objective = self.predictor.settings, Trained.require(package).restore()
        self._network = open_session(package / BUNDLE / NETWORK_FILE)

    def heat(self, answer: Answer) -> Heat:
        """Where in the answer's array the evidence for its prediction lies."""
        assert answer.array is not None
        assert answer.prediction
        inputs = torch.tensor(answer.array[None])
        check_agreement(self.objective, self._network, inputs)
        called = list(self.settings.classes).index(answer.prediction)
        return attribute(self.objective, inputs, torch.tensor([called]))[0][0].numpy()

    def panels(self, row: Mapping[Any, str]) -> dict[str, tuple[Image.Image, str]]:
        """A picture and a caption for each knee, by its side, or for the exam."""
        answers = self.predictor.predict(CaseReader().read(row))
        if answers[0].status == "error":
            raise InternalError(answers[0].reason)
        if all(answer.status != "ok" for answer in answers):
            raise Refusal(answers[0].reason)
        panels = {}
        for answer in answers:
            if answer.prediction:
                image = over_case(CaseReader().read(row), answer, self.heat(answer))
                chance = answer.probabilities[answer.prediction]
                said = [f"{self.name}: {answer.prediction} (probability {chance:.2f})"]
            else:
                image, said = (
                    Image.new("L", (240, 240)),
                    [f"{self.name} refused it: {answer.reason}"],
                )
            panels[answer.side or ""] = image, "; ".join([*said, *answer.warnings])
        return panels


def explain(packages: Sequence[tuple[str, Path]], paths: Sequence[Path], folder: Path) -> Path:
    """Write a page, and each of its pictures as a PNG file."""
    explainers = [Explainer(name, package) for name, package in packages]
    models = [explainer.name for explainer in explainers]
    if len({explainer.settings.task for explainer in explainers}) > 1:
        raise KneemlError("These models read different kinds of image. Name those of one task.")
    cases = find_cases(explainers[0].settings, paths)
    guide = (
        f"Grad-CAM of {', '.join(models)}, from left to right. Yellow marks the most evidence for "
        "the predicted class. Each picture has its own scale, and none shows a cause."
    )
    # A folder of cases can hold the pictures that this command drew last time.
    earlier = output_in(folder, EXPLANATIONS)
    found = {index: Path(case).resolve() for index, case in cases["case"].items()}
    named = {path.resolve() for path in paths}
    drawn = [
        index
        for index, path in found.items()
        if path.parent == earlier.folder and path not in named and earlier.is_own(Path(path.name))
    ]
    inputs = [*paths, *(path for index, path in found.items() if index not in drawn)]
    with writing_folder(folder, EXPLANATIONS, inputs) as draft:
        tiles = _tiles(explainers, cases.drop(drawn), draft)
        return folder / write_sheet(draft, "Explanations", guide, tiles).name


def _tiles(explainers: list[Explainer], cases: pd.DataFrame, folder: Path) -> Iterator[Tile]:
    with progress_bar("Explaining", len(cases), "case") as bar:
        for number, row in enumerate(cases.to_dict("records"), start=1):
            by_model, refusals = [], []
            for explainer in explainers:
                try:
                    by_model.append(explainer.panels(row))
                except Refusal as refusal:
                    refusals.append(f"{explainer.name} refused it: {refusal}")
            if not by_model:
                yield Tile(Image.new("L", (240, 40)), row["case"], "\n".join(refusals))
            for side in dict.fromkeys(side for panels in by_model for side in panels):
                images, captions = zip(*(p[side] for p in by_model if side in p), strict=True)
                image, file = side_by_side(images, gap=12), f"{number}{side}.png"
                image.save(folder / file)
                heading = f"{row['case']} {side} ({file})"
                yield Tile(image, "\n".join([heading, *captions]), "\n".join(refusals))
            bar.update()
