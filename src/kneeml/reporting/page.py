"""A page of results: one HTML file that needs no other and no network, with its plots beside it."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from kneeml.data.sheets.page import Tile
from kneeml.data.tasks import task_named
from kneeml.registry.wording import blind_spot, purpose
from kneeml.reporting.cases import DESCRIBED, Part, who_is_in
from kneeml.reporting.insight import Insight
from kneeml.reporting.plots import (
    draw_calibration,
    draw_class_rocs,
    draw_confusion,
    draw_decision_curve,
    draw_features,
    draw_roc,
    save_svg,
    titled,
)
from kneeml.reporting.results import Results
from kneeml.reporting.templates import render
from kneeml.runtime.settings import Settings


@dataclass(frozen=True)
class Subject:
    name: str
    settings: Settings
    results: Results
    parts: Mapping[str, Part]
    left_out: Mapping[str, int]
    """The cases that are in no part, by reason."""


def write_page(
    folder: Path,
    template: str,
    subject: Subject,
    insight: Insight | None,
    columns: Sequence[str],
    more_plots: Mapping[str, Figure],
    more_sites: Mapping[str, Results] | None = None,
    **context: Any,
) -> None:
    """`columns` names the subgroups, and `context` is the template's own."""
    results, settings = subject.results, subject.settings
    binary, phantom = results.predictions.binary, results.phantom
    figures = {
        "calibration": draw_calibration(binary.y_true, binary.y_score, results.positive, phantom),
        "confusion": draw_confusion(results.predictions, titled("Confusion", phantom)),
        "decision": draw_decision_curve(results),
        **more_plots,
    }
    if binary.has_two_classes:
        figures["roc"] = draw_roc(results)
    if len(results.classes) > 2:
        figures["class_roc"] = draw_class_rocs(results)
        figures["class_calibration"] = draw_calibration(
            *results.claims(), "the likeliest class", phantom
        )
    if insight:
        title = titled("t-SNE of the features", results.phantom)
        panel = {"": (insight.features, insight.truth)}
        figures["features"] = draw_features(panel, results.classes, title)
    plots = {}
    for name, figure in figures.items():
        save_svg(figure, folder / f"{name}.svg")
        plots[name] = base64.b64encode((folder / f"{name}.svg").read_bytes()).decode()

    html = render(
        template,
        name=subject.name,
        subject=subject,
        results=results,
        unit=task_named(settings.task).conventions.UNIT,
        purpose=purpose(settings),
        blind_spot=blind_spot(settings),
        who=who_is_in(subject.parts),
        figures=results.figures(),
        subgroups=results.by_subgroup(list(dict.fromkeys([*map(str.lower, columns), *DESCRIBED]))),
        sites=results.by_site(more_sites or {}),
        plots=plots,
        titles=results.titles,
        insight=insight,
        errors=[Tile(*error) for error in insight.errors] if insight else [],
        **context,
    )
    (folder / "report.html").write_text(html, encoding="utf-8", errors="backslashreplace")
