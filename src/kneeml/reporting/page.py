"""The one page of results, for the pipeline, `evaluate` and `adapt`: a file that needs no other."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from kneeml.evaluation.figures import break_down
from kneeml.evaluation.operating_points import deferrals
from kneeml.prediction.track_record import track_record
from kneeml.registry.wording import blind_spot, purpose
from kneeml.reporting.agreement import write_agreement
from kneeml.reporting.cases import DESCRIBED, Part, who_is_in
from kneeml.reporting.plots import draw_features, draw_target, save_plots, titled
from kneeml.reporting.results import Results
from kneeml.reporting.templates import write_html


def write_page(
    folder: Path,
    template: str,
    results: Results,
    parts: Mapping[str, Part],
    subgroups: Sequence[str],
    more_plots: Mapping[str, Figure],
    methods: Mapping[str, str],
    explains: bool = True,
    **context: Any,
) -> None:
    """Write `report.html`, with its plots beside it. `context` goes to the template.

    Heat maps need `explains`, which says that the package itself gave these answers.
    """
    settings, predictions, plots = results.settings, results.main.predictions, dict(more_plots)
    for figures in results.targets:
        name = f"{figures.target.name}: " if results.targets[1:] else ""
        for key, plot in draw_target(figures.predictions, name, settings.phantom).items():
            plots[figures.prefix + key] = plot
    insight, has_torch = None, bool(find_spec("torch"))
    if explains and has_torch:
        from kneeml.reporting.insight import look_into

        insight = look_into(results)
    if insight:
        title = titled("t-SNE of the features", settings.phantom)
        panel = {"": (insight.features, insight.truth)}
        plots["features"] = draw_features(panel, predictions.classes, title)
    is_confident = results.answers.reindex(results.used.index, columns=["confident"]).eq(True)
    defaults = {
        "in_brief": results.in_brief(),
        "confidence_note": settings.confidence_note(),
        "cautions": [],
        "published": {},
        "published_note": "",
        "other_sites": {},
        "is_outside": False,
        "refit": None,
        "gate": None,
    }
    write_html(
        folder / "report.html",
        template,
        results=results,
        main=results.main,
        classes=predictions.classes,
        titles=predictions.titles,
        track_record=track_record(results.package, results.images),
        purpose=purpose(settings),
        blind_spot=blind_spot(settings),
        parts=parts,
        who=who_is_in(parts),
        subgroup_columns=list(dict.fromkeys([*map(str.lower, subgroups), *DESCRIBED])),
        break_down=break_down,
        deferrals=deferrals(predictions, is_confident["confident"].to_numpy()),
        plots=save_plots(folder, plots),
        insight=insight,
        has_torch=has_torch,
        methods=methods,
        agreements=write_agreement(
            folder, [(f.target, f.predictions) for f in results.targets], results.unit
        ),
        **defaults | context,
    )
