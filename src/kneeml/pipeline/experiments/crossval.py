"""`kneeml crossval`: a model's recipe, on folds of its training and validation cases."""

from pathlib import Path

import numpy as np
import pandas as pd

from kneeml.data.cohort import is_phantom, learnable, load_cohort
from kneeml.data.manifest import write_csv
from kneeml.errors import KneemlError
from kneeml.evaluation.intervals import with_limits
from kneeml.evaluation.predictions import Predictions
from kneeml.outputs import Kind, writing_folder
from kneeml.pipeline.experiments.ensemble import register_ensemble
from kneeml.pipeline.experiments.runs import nameless_notes, out_of_fold, plan_runs, unit_of
from kneeml.prediction.provenance import any_trained_on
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
    cohort, lines = load_cohort(workspace, data.model), []
    phantom = is_phantom(workspace, data.model)
    if data.section.search.trials:
        lines.append("This is the recipe of params.yaml, without any change that the search made.")
    if seen := any_trained_on(data.parents, learnable(cohort, "train")).sum():
        lines.append(f"Trained on and never scored, since a start or a teacher knows them: {seen}")
    runs = plan_runs(data, cohort, count, workspace.kept_trainings)
    with writing_folder(folder, CROSSVAL) as draft:
        for number, run in enumerate(runs, start=1):
            print(f"Fold {number} of {count}{' is done' * run.file.exists()}.", flush=True)
            run.result()
        predictions = out_of_fold(runs)
        table, unit = _fold_table(predictions, count, phantom), unit_of(predictions.cases)
        write_csv(table.assign(split=unit), draft / "folds.csv")
        write_csv(_case_table(predictions), draft / "predictions.csv")

    estimates, titles = predictions.estimates, predictions.titles
    by_fold = table[list(estimates)].rename(columns=titles).map("{:.3f}".format)
    by_fold = table[["fold", "cases"]].rename(columns=str.title).join(by_fold)
    lines += [
        *nameless_notes(predictions.cases),
        by_fold.T.to_string(header=False),
        f"All folds together{', on PHANTOMS' * phantom}, with 95% intervals by {unit}:",
        pd.Series(estimates).map(str).rename(titles).to_string(),
    ]
    if ensemble:
        lines.append(register_ensemble(workspace, ensemble, name, runs, estimates))
    return [*lines, f"See {folder}."]


def _fold_table(predictions: Predictions, count: int, phantom: bool) -> pd.DataFrame:
    parts = {str(n + 1): predictions.subset(predictions.cases["fold"] == n) for n in range(count)}
    rows = [
        {"fold": fold, "cases": len(part), "phantom": phantom}
        | with_limits(part.estimates if part.has_two_classes else {})
        for fold, part in (parts | {"all": predictions}).items()
    ]
    return pd.DataFrame(rows).assign(classes=", ".join(predictions.classes))


def _case_table(predictions: Predictions) -> pd.DataFrame:
    cases, classes = predictions.cases, np.array(predictions.classes)
    return cases[["case"]].assign(
        person=cases["person_id"],
        fold=cases["fold"] + 1,
        truth=classes[predictions.y_true],
        prediction=classes[predictions.y_pred],
        **{f"probability_{name}": predictions.y_prob[:, n] for n, name in enumerate(classes)},
    )
