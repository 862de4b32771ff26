"""`kneeml crossval`: a model's recipe, on folds of its training and validation cases."""

from pathlib import Path

import numpy as np
import pandas as pd

from kneeml.data.cohort import is_phantom, load_cohort
from kneeml.data.manifest import write_csv
from kneeml.errors import KneemlError
from kneeml.evaluation.intervals import Estimate
from kneeml.evaluation.metrics import titles
from kneeml.evaluation.predictions import Predictions
from kneeml.outputs import Kind, writing_folder
from kneeml.pipeline.experiments.ensemble import register_ensemble
from kneeml.pipeline.experiments.grouping import nameless_notes, unit_of
from kneeml.pipeline.experiments.runs import Run, out_of_fold, plan_runs
from kneeml.pipeline.experiments.tables import Row
from kneeml.prediction.provenance import was_trained_on
from kneeml.registry.versions import require_free_name
from kneeml.training.data import TrainingData
from kneeml.workspace import Workspace

CROSSVAL = Kind("crossval", files=("folds.csv", "predictions.csv"))


def crossval(
    workspace: Workspace,
    name: str,
    data: TrainingData,
    count: int,
    folder: Path,
    ensemble: str | None,
) -> list[str]:
    """`ensemble` is the name to register the folds' models under."""
    if ensemble:
        require_free_name(workspace, ensemble, "--register")
        if data.model.also:
            raise KneemlError("An ensemble answers for one label. Leave out --register, or `also`.")
    runs, notes = _plan(workspace, name, data, count)
    phantom, classes = is_phantom(workspace, data.model), list(data.model.classes)
    with writing_folder(folder, CROSSVAL) as draft:
        for number, run in enumerate(runs, start=1):
            print(f"Fold {number} of {count}{' is done' * run.file.exists()}.", flush=True)
            run.result()
        predictions = out_of_fold(runs)
        cases = predictions.cases
        parts = {str(n + 1): predictions.subset(cases["fold"] == n) for n in range(count)}
        parts["all"] = predictions
        rows = {key: part.estimates if part.has_two_classes else {} for key, part in parts.items()}
        about = {"classes": ", ".join(classes), "split": unit_of(cases)}
        write_csv(_fold_table(rows, parts, phantom).assign(**about), draft / "folds.csv")
        write_csv(_case_table(predictions), draft / "predictions.csv")

    named, unit = titles(classes), unit_of(cases)
    width = max(len(named[key]) for key in rows["all"]) + 2
    lines = [*notes, *nameless_notes(cases)]
    lines.append(f"{'Fold':<{width}}" + "".join(f"{title:<7}" for title in parts))
    lines.append(f"{'Cases':<{width}}" + "".join(f"{len(part):<7}" for part in parts.values()))
    for key in rows["all"]:
        values = (row[key].value if key in row else np.nan for row in rows.values())
        lines.append(f"{named[key]:<{width}}" + "".join(f"{value:<7.3f}" for value in values))
    lines.append(f"All folds together{', on PHANTOMS' * phantom}, with 95% intervals by {unit}:")
    lines += [f"  {named[key]:<{width}}{estimate}" for key, estimate in rows["all"].items()]
    if ensemble:
        lines.append(register_ensemble(workspace, ensemble, name, runs, rows["all"]))
    return [*map(str.rstrip, lines), f"See {folder}."]


def _plan(
    workspace: Workspace, name: str, data: TrainingData, count: int
) -> tuple[list[Run], list[str]]:
    cohort, notes = load_cohort(workspace, data.model), []
    if data.section.search.trials:
        notes.append("This is the recipe of params.yaml, without any change that the search made.")
    if data.start and (seen := was_trained_on(data.start.package, cohort)).any():
        cohort = cohort[~seen]
        notes.append(f"Left out, since {data.model.start_from} learnt from them: {seen.sum()}")
    row = Row(name, data, published=None, by_knee=False)
    return plan_runs(row, cohort, 0, count, workspace.kept_trainings), notes


def _fold_table(
    rows: dict[str, dict[str, Estimate]], parts: dict[str, Predictions], phantom: bool
) -> pd.DataFrame:
    table = [
        {"fold": title, "cases": len(parts[title]), "phantom": phantom}
        | {column: value for key in row for column, value in row[key].named(key).items()}
        for title, row in rows.items()
    ]
    return pd.DataFrame(table)


def _case_table(predictions: Predictions) -> pd.DataFrame:
    cases, classes = predictions.cases, np.array(predictions.classes)
    return cases[["case"]].assign(
        person=cases["person_id"],
        fold=cases["fold"] + 1,
        truth=classes[predictions.y_true],
        prediction=classes[predictions.y_pred],
        **{f"probability_{name}": predictions.y_prob[:, n] for n, name in enumerate(classes)},
    )
