"""Grad-CAM of a user's files, for several models side by side."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from PIL import Image

from kneeml.data.contact_sheet import Tile, write_sheet
from kneeml.data.heat import side_by_side
from kneeml.errors import KneemlError, Refusal
from kneeml.manifest import CaseReader
from kneeml.outputs import Kind, output_in, writing_folder
from kneeml.progress import progress_bar
from kneeml.registry import scoring
from kneeml.registry.cases import find_cases
from kneeml.registry.export import check_agreement
from kneeml.registry.lookup import find_package
from kneeml.registry.scoring import load_predictor, request_of
from kneeml.reporting.insight import restore
from kneeml.serving.identity import KNEE
from kneeml.serving.settings import Settings
from kneeml.tasks import task_module
from kneeml.training.attribution import attribute

EXPLANATIONS = Kind("explain", files=("1.html",), opening=rb".*<title>Explanations, page 1<")


class Explainer:
    def __init__(self, model: str) -> None:
        self.name, self.package = model, find_package(model)
        self.settings = Settings.load(self.package / KNEE)
        self.predictor = load_predictor(self.package)
        if not (self.package.parent / "weights.safetensors").exists():
            raise KneemlError(
                f"{model} has no weights.safetensors beside it, and Grad-CAM needs those. "
                "Name the registered model instead."
            )
        self.objective = restore(self.package.parent, self.settings)

    def panels(self, row: Mapping[Any, str]) -> dict[str, tuple[Image.Image, str]]:
        """A picture and a caption for each knee, by its side, or for the exam."""
        request = request_of(row)
        answers = scoring.answer(self.predictor, row)
        scoring.require_no_error(pd.DataFrame(answers))
        if all(answer["status"] != "ok" for answer in answers):
            raise Refusal(answers[0]["reason"])
        panels = {}
        for prepared, answer in zip(self.predictor.prepare(request), answers, strict=True):
            if answer["status"] != "ok":
                caption = f"{self.name} refused it: {answer['reason']}"
                panels[answer["side"]] = Image.new("L", (240, 240)), caption
                continue
            inputs = torch.tensor(prepared.array[None])
            check_agreement(self.objective, self.predictor.session, inputs)
            called = list(self.settings.classes).index(answer["prediction"])
            heat = attribute(self.objective, inputs, torch.tensor([called]))[0][0].numpy()
            overlay = task_module(self.settings.task, "data.overlay").overlay
            said = f"{self.name}: {answer['prediction']} (probability {answer['probability']:.2f})"
            caption = "; ".join(filter(None, [said, answer["warnings"]]))
            panels[answer.get("side", "")] = (
                overlay(CaseReader().read(row), prepared, heat),
                caption,
            )
        return panels


def explain(models: Sequence[str], paths: Sequence[Path], folder: Path) -> Path:
    """Write a page, and each of its pictures as a PNG file."""
    explainers = [Explainer(model) for model in models]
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
