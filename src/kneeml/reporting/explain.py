"""Heat maps of a user's files, for several models side by side."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd
from PIL import Image

from kneeml.data.sheets.page import Tile, write_sheet
from kneeml.errors import KneemlError, Refusal
from kneeml.outputs import Kind, output_in, writing_folder
from kneeml.prediction.inputs import find_cases
from kneeml.reporting.explainer import Explainer
from kneeml.reporting.overlays import side_by_side
from kneeml.runtime.progress import progress_bar
from kneeml.workspace.params.schema import AS_IT_IS, Selection

EXPLANATIONS = Kind("explain", files=("1.html",), opening=rb".*<title>Explanations, page 1<")


def explain(
    packages: Sequence[tuple[str, Path]],
    paths: Sequence[Path],
    folder: Path,
    select: Selection = AS_IT_IS,
) -> Path:
    """Write a page, and each of its pictures as a PNG file."""
    explainers = [Explainer(name, package) for name, package in packages]
    models = [explainer.name for explainer in explainers]
    if len({explainer.settings.task for explainer in explainers}) > 1:
        raise KneemlError("These models read different kinds of image. Name those of one task.")
    cases = find_cases(explainers[0].settings, paths, select)
    method = "Grad-CAM" if explainers[0].settings.task == "xray" else "Gradient times input"
    guide = (
        f"{method} of {', '.join(models)}, from left to right. Yellow marks the most evidence for "
        "the predicted class. Each picture has its own scale, and none shows a cause."
    )
    # A folder of cases can hold the pictures that this command drew last time.
    earlier = output_in(folder, EXPLANATIONS)
    files = {index: Path(case).resolve() for index, case in cases["case"].items()}
    named = {path.resolve() for path in paths}
    drawn = [
        index
        for index, path in files.items()
        if path.parent == earlier.folder and path not in named and earlier.is_own(Path(path.name))
    ]
    inputs = [*paths, *(path for index, path in files.items() if index not in drawn)]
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
