"""The report on a model's own test split, with how the model came about."""

import json
from collections import Counter
from pathlib import Path

import pandas as pd

from kneeml.data.cohort import load_arrays, part
from kneeml.data.manifest import SPLITS, About, write_csv
from kneeml.data.summary import left_out, nameless
from kneeml.data.tasks import task_named
from kneeml.params.schema import Params
from kneeml.reporting.curves import draw_curves
from kneeml.reporting.insight import look_into
from kneeml.reporting.page import write_page
from kneeml.reporting.plots import draw_search
from kneeml.reporting.results import Results
from kneeml.training.record import RunRecord
from kneeml.training.weights import Trained
from kneeml.workspace import Workspace


def write_report(
    folder: Path,
    workspace: Workspace,
    params: Params,
    name: str,
    results: Results,
    cohort: pd.DataFrame,
    outside: Results | None,
) -> None:
    """`outside` holds the results at the site that was left out."""
    model, files = params.models[name], workspace.model(name)
    record, search = RunRecord.load(files.run), json.loads(files.search.read_text())
    abouts = {source: About.load(workspace.dataset(source).about) for source in model.sources}
    objective, stored = Trained.require(files.package).restore(), load_arrays(workspace, model)
    arrays = (stored[row] for row in results.cases.loc[results.scored, "row"])
    searched = {"search": draw_search(search, results.phantom)} if search else {}

    conventions = task_named(model.task).conventions
    published, published_note = conventions.published(model)
    parts = {split: part(cohort, split) for split in SPLITS}
    refusals = pd.concat([parts["train"], parts["val"]])["refusal"]
    write_csv(results.predictions(), folder / "predictions.csv")
    if outside:
        write_csv(outside.predictions(), folder / "outside_predictions.csv")
    write_page(
        folder,
        "report.html",
        results,
        look_into(objective, results, arrays),
        params.gate.subgroups,
        {"curves": draw_curves(record), **searched},
        {f"{model.leave_out}, which was left out of training": outside} if outside else None,
        name=name,
        heading="Test results",
        origin=f"the test split of {' and '.join(model.sources)}",
        model=model,
        abouts=abouts,
        record=record,
        decision=json.loads(files.decision.read_text()),
        search=search,
        unit=conventions.UNIT,
        published=published,
        published_note=published_note,
        parts=parts,
        nameless=sum(map(nameless, parts.values())),
        left_out=left_out(cohort)
        | Counter(f"refused in train or val: {text}" for text in refusals if text)
        | {f"refused in test: {text}": count for text, count in results.refusals.items()},
    )
