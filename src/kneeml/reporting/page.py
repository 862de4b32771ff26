"""The report: one HTML page that needs no other file and no network."""

import base64
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from kneeml.data.cohort import part
from kneeml.data.contact_sheet import Tile
from kneeml.data.summary import left_out
from kneeml.evaluation.metrics import RESAMPLES, TITLES
from kneeml.manifest import SPLITS, About
from kneeml.params.schema import Model
from kneeml.registry.record import RunRecord
from kneeml.reporting.curves import draw_curves
from kneeml.reporting.insight import Insight
from kneeml.reporting.plots import (
    draw_calibration,
    draw_confusion,
    draw_features,
    draw_roc,
    draw_search,
    save_svg,
)
from kneeml.reporting.results import Results
from kneeml.tasks import task_module


def write_page(
    folder: Path,
    model: Model,
    results: Results,
    cohort: pd.DataFrame,
    about: About,
    record: RunRecord,
    decision: dict[str, Any],
    search: dict[str, Any],
    insight: Insight,
) -> None:
    """Write report.html, and its plots as SVG files for use elsewhere."""
    plots, phantoms = {}, ", on phantoms" * about.phantom
    features = {"": (insight.features, results.truth)}
    searched = {"search": draw_search(search, about.phantom)} if search else {}
    for name, figure in {
        **searched,
        "features": draw_features(features, results.classes, f"t-SNE of the features{phantoms}"),
        "roc": draw_roc(results),
        "calibration": draw_calibration(results),
        "confusion": draw_confusion(results),
        "curves": draw_curves(record),
    }.items():
        save_svg(figure, folder / f"{name}.svg")
        plots[name] = base64.b64encode((folder / f"{name}.svg").read_bytes()).decode()

    conventions = task_module(model.task, "data.conventions")
    published, published_note = conventions.published(model)
    parts = {split: part(cohort, split) for split in SPLITS}
    refusals = pd.concat([parts["train"], parts["val"]])["refusal"]
    environment = Environment(
        loader=PackageLoader("kneeml.reporting", "."), autoescape=True, undefined=StrictUndefined
    )
    html = environment.get_template("report.html").render(
        model=model,
        results=results,
        figures=results.figures(),
        about=about,
        record=record,
        decision=decision,
        plots=plots,
        titles=TITLES,
        search=search,
        insight=insight,
        errors=[Tile(*error) for error in insight.errors],
        unit=conventions.UNIT,
        published=published,
        published_note=published_note,
        resamples=RESAMPLES,
        parts=parts,
        left_out=left_out(cohort)
        | Counter(f"refused in train or val: {text}" for text in refusals if text)
        | {f"refused in test: {text}": count for text, count in results.refusals.items()},
    )
    (folder / "report.html").write_text(html, encoding="utf-8")
