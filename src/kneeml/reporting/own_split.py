"""The report on a model's own test split, with how the model came about."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from kneeml.data.cohort import part
from kneeml.data.summary import left_out, nameless
from kneeml.manifest import SPLITS, About, write_csv
from kneeml.params.schema import Params
from kneeml.paths import DatasetFiles, ModelFiles
from kneeml.registry.record import RunRecord
from kneeml.reporting.curves import draw_curves
from kneeml.reporting.insight import look_into, restore
from kneeml.reporting.page import write_page
from kneeml.reporting.plots import draw_search
from kneeml.reporting.results import Results
from kneeml.serving.identity import KNEE
from kneeml.serving.settings import Settings
from kneeml.tasks import task_module


def write_report(
    folder: Path, name: str, params: Params, results: Results, cohort: pd.DataFrame
) -> None:
    model, files = params.models[name], ModelFiles(name)
    data, record = DatasetFiles(model.dataset), RunRecord.load(files.run)
    about, search = About.load(data.about), json.loads(files.search.read_text())
    objective = restore(files.folder, Settings.load(files.package / KNEE))
    rows = results.cases.loc[results.scored, "row"]
    arrays = (np.load(data.arrays, mmap_mode="r")[row].copy() for row in rows)
    searched = {"search": draw_search(search, about.phantom)} if search else {}

    conventions = task_module(model.task, "data.conventions")
    published, published_note = conventions.published(model)
    parts = {split: part(cohort, split) for split in SPLITS}
    refusals = pd.concat([parts["train"], parts["val"]])["refusal"]
    write_csv(results.predictions(), folder / "predictions.csv")
    write_page(
        folder,
        "report.html",
        results,
        look_into(objective, model.task, results, arrays),
        params.gate.subgroups,
        {"curves": draw_curves(record), **searched},
        name=name,
        heading="Test results",
        origin=f"the test split of {model.dataset}",
        model=model,
        about=about,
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
