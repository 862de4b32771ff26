"""The report: one HTML page that needs no other file and no network."""

import base64
from collections import Counter
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from kneeml.data.cohort import part
from kneeml.data.summary import left_out
from kneeml.evaluation.metrics import RESAMPLES
from kneeml.manifest import SPLITS, About
from kneeml.params.schema import Model
from kneeml.registry.record import RunRecord
from kneeml.reporting.curves import draw_curves
from kneeml.reporting.plots import draw_calibration, draw_confusion, draw_roc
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
) -> None:
    """Write report.html, and its plots as SVG files for use elsewhere."""
    plots = {}
    for name, figure in {
        "roc": draw_roc(results),
        "calibration": draw_calibration(results),
        "confusion": draw_confusion(results),
        "curves": draw_curves(record),
    }.items():
        with matplotlib.rc_context({"svg.hashsalt": name}):
            figure.savefig(folder / f"{name}.svg", metadata={"Date": None})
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
