"""The report on a model's own test split, with how the model came about."""

import json
from pathlib import Path

import pandas as pd

from kneeml.data.cohort import learnable, part, published_for
from kneeml.data.exclusions import ANOTHER_READING, SEEN, left_out
from kneeml.data.manifest import About, write_csv
from kneeml.migrations.gate_tags import upgrade_decision
from kneeml.reporting import methods
from kneeml.reporting.cases import Part
from kneeml.reporting.curves import draw_curves, title_of
from kneeml.reporting.page import write_page
from kneeml.reporting.results import Results
from kneeml.reporting.search import draw_search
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
    parts = {"Training": Part(part(cohort, "train")), "Validation": Part(part(cohort, "val"))}
    parts["Testing"], other_sites = results, {}
    if outside:
        parts["The outside test"] = outside
        site = f"{model.leave_out}, which was left out of training"
        other_sites = {figures.prefix: {site: figures.predictions} for figures in outside.targets}
        write_csv(outside.table(), folder / "outside_predictions.csv")
    section, train = record.checked_section(model.task), learnable(cohort, "train")
    others = train.index[train["in_no_class"] & section.recipe.learns_every_label()]
    why = "in no class, so learnt from but never scored"
    listed = cohort.assign(reason=cohort["reason"].mask(cohort.index.isin(others), why))
    # Another reader's row is no further case.
    excluded = left_out(listed[listed["reason_code"] != ANOTHER_READING.code])
    published, published_note = published_for(workspace, model)
    parameters = sum(p.numel() for p in Trained.require(files.package).restore().parameters())
    seen = int((cohort["reason_code"] == SEEN).sum())
    settings, target = results.settings, results.settings.target
    network = (
        f"{methods.network(section, record)} It had {parameters / 1e6:.3g} million parameters."
    )
    if params.parents(model):
        network += (
            " Cases whose image or patient any earlier model was known to have learnt from were "
            f"left out of validation and testing; there were {seen}."
        )
    calibration = "Probabilities were calibrated on the validation data by Platt's method."
    if target.kind == "binary":
        calibration += f" The threshold was the share of {target.class_names[1]} there."
    paragraphs = {
        "Patients": methods.patients(parts, excluded, results.unit),
        "Splits": methods.splits(abouts, parts, results.unit, params.split),
        "Reference standard": methods.reference_standard(target, parts, excluded),
        "Preprocessing": methods.preprocessing(settings),
        "Model": f"{network} Its id was {results.model_id}.",
        "Its training": methods.training(section, record, search, len(others)),
        "Answers": f"{calibration} {methods.answers(settings)}",
        "Statistics": methods.statistics(results, target.class_names),
        "Software": methods.software(settings, record),
    }
    write_csv(results.table(), folder / "predictions.csv")
    decision = upgrade_decision(json.loads(files.decision.read_text(encoding="utf-8")))
    title, phantom = title_of(record, search.get("chosen_by", "auc")), record.tags["phantom"]
    searched = {"search": draw_search(search, title, phantom == "true")} if search else {}
    write_page(
        folder,
        "report.html",
        results,
        parts,
        params.gate.subgroups,
        {"curves": draw_curves(record), **searched},
        paragraphs,
        name=name,
        left_out=excluded,
        other_sites=other_sites,
        heading="Test results",
        origin=f"the test split of {' and '.join(model.datasets)}",
        abouts=abouts,
        record=record,
        decision=decision,
        gate=decision,
        search=search,
        published=published,
        published_note=published_note,
        reads=reads,
    )
