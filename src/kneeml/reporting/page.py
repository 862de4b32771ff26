"""A page of results: one HTML file that needs no other and no network, with its plots beside it."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from kneeml.data.sheets.page import Tile
from kneeml.evaluation.metrics import TITLES
from kneeml.reporting.insight import Insight
from kneeml.reporting.plots import (
    draw_calibration,
    draw_confusion,
    draw_features,
    draw_roc,
    save_svg,
    titled,
)
from kneeml.reporting.results import Results
from kneeml.reporting.templates import render

SITE_FIGURES = ("auc", "accuracy", "kappa", "sensitivity", "specificity")


def write_page(
    folder: Path,
    template: str,
    results: Results,
    insight: Insight | None,
    columns: Sequence[str],
    more_plots: Mapping[str, Figure],
    more_sites: Mapping[str, Results] | None = None,
    **context: Any,
) -> None:
    """`columns` names the subgroups, and `context` is the template's own."""
    figures = {
        "roc": draw_roc(results),
        "calibration": draw_calibration(results),
        "confusion": draw_confusion(results),
        **more_plots,
    }
    if insight:
        title = titled("t-SNE of the features", results.phantom)
        panel = {"": (insight.features, results.truth)}
        figures["features"] = draw_features(panel, results.classes, title)
    plots = {}
    for name, figure in figures.items():
        save_svg(figure, folder / f"{name}.svg")
        plots[name] = base64.b64encode((folder / f"{name}.svg").read_bytes()).decode()

    html = render(
        template,
        results=results,
        figures=results.figures(),
        subgroups=results.subgroups(columns),
        sites=results.by_site() | dict(more_sites or {}),
        site_figures=[key for key in SITE_FIGURES if key in results.estimates],
        plots=plots,
        titles=TITLES,
        insight=insight,
        errors=[Tile(*error) for error in insight.errors] if insight else [],
        **context,
    )
    (folder / "report.html").write_text(html, encoding="utf-8", errors="replace")
