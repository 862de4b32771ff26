"""The report on a model's own test split, with how the model came about."""

import json
from pathlib import Path

import pandas as pd

from kneeml.data.cohort import learnable, load_arrays, part, published_for
from kneeml.data.manifest import About, write_csv
from kneeml.data.reasons import SEEN, left_out
from kneeml.data.tasks import task_named
from kneeml.migrations.gate_tags import upgrade_decision
from kneeml.prediction.packages import settings_of
from kneeml.reporting import methods
from kneeml.reporting.cases import Part
from kneeml.reporting.curves import auc_title, draw_curves
from kneeml.reporting.insight import look_into
from kneeml.reporting.page import Subject, write_page
from kneeml.reporting.plots import draw_search
from kneeml.reporting.results import Results
from kneeml.training.record import RunRecord
from kneeml.training.weights import Trained
from kneeml.workspace import Workspace
from kneeml.workspace.params.schema import Params


def write_report(
    folder: Path,
    workspace: Workspace,
    params: Params,
    name: str,
    results: Results,
    cohort: pd.DataFrame,
    outside: Results | None,
    reads: int,
) -> None:
    """`outside` is the site that was left out. `reads` counts the models tested on this split."""
    model, files = params.models[name], workspace.model(name)
    record, search = RunRecord.load(files.run), json.loads(files.search.read_text())
    abouts = {source: About.load(workspace.dataset(source).about) for source in model.datasets}
    objective, stored = Trained.require(files.package).restore(), load_arrays(workspace, model)
    rows = list(results.cases.loc[results.scored, "row"])
    searched = {"search": draw_search(search, auc_title(record), results.phantom)} if search else {}

    unit, settings = task_named(model.task).conventions.UNIT, settings_of(files.package)
    parts = {
        title: Part(cases := part(cohort, split), cases["refusal"])
        for title, split in {"Training": "train", "Validation": "val"}.items()
    }
    parts["Testing"] = results.part()
    if outside:
        parts["The outside test"] = outside.part()
    section, train = record.checked_section(model.task), learnable(cohort, "train")
    others = train.index[train["in_no_class"] & section.recipe.learns_every_label()]
    why = "in no class, so learnt from but never scored"
    excluded = left_out(cohort.assign(reason=cohort["reason"].mask(cohort.index.isin(others), why)))
    published, published_note = published_for(workspace, model)
    parameters = sum(p.numel() for p in objective.parameters())
    seen = int((cohort["reason_code"] == SEEN).sum())
    paragraphs = {
        "Data": methods.data(abouts, parts, excluded, unit, params.split),
        "Preprocessing": methods.preprocessing(section),
        "Network": methods.network(section, record, parameters, seen),
        "Training": methods.training(section, model, record, search, len(others)),
        "Answers": methods.answers(settings),
        "Statistics": methods.statistics(parts["Testing"], results.classes),
        "Software": methods.software(record),
    }
    write_csv(results.table(), folder / "predictions.csv")
    if outside:
        write_csv(outside.table(), folder / "outside_predictions.csv")
    write_page(
        folder,
        "report.html",
        Subject(name, settings, results, parts, excluded),
        look_into(objective, results, lambda number: stored[rows[number]]),
        params.gate.subgroups,
        {"curves": draw_curves(record), **searched},
        {f"{model.leave_out}, which was left out of training": outside} if outside else None,
        heading="Test results",
        origin=f"the test split of {' and '.join(model.datasets)}",
        abouts=abouts,
        record=record,
        decision=upgrade_decision(json.loads(files.decision.read_text())),
        search=search,
        published=published,
        published_note=published_note,
        methods=paragraphs,
        reads=reads,
    )
