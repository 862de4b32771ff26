"""Running a table, and comparing its rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kneeml.data.cohort import is_phantom, learnable, load_arrays, load_cohort
from kneeml.data.tasks import task_named
from kneeml.errors import KneemlError
from kneeml.evaluation.metrics import figures, resample
from kneeml.experiments.output import Outcome, write_table
from kneeml.experiments.runs import Run, plan_runs
from kneeml.experiments.tables import Row, Table, load_table, plan_rows
from kneeml.outputs import Kind, writing_folder
from kneeml.runtime.preprocessing import preprocessor_for
from kneeml.training.data import TrainingData
from kneeml.training.fit import estimate_seconds
from kneeml.workspace import Workspace

QUICK = {"network.weights": None, "train.epochs": 1, "train.epoch_share": 0.02}
TABLE = Kind(
    "ablate",
    files=("table.csv", "table.tex", "table.svg", "curves.svg"),
    opening=rb"row,published,[^\n]*,cases,caption\n",
)


@dataclass(frozen=True)
class Plan:
    table: Table
    runs: list[tuple[Row, list[list[Run]]]]
    """Each row's runs, by seed and then by fold."""
    caption: str

    def time_left(self) -> str:
        seconds, count = 0.0, 0
        for row, by_seed in self.runs:
            if pending := [run for runs in by_seed for run in runs if not run.file.exists()]:
                data, recipe = pending[0].data, row.recipe
                train = data.cases(data.train, recipe.learns_every_label())
                objective = data.objective(recipe, pretrained=False)
                each = estimate_seconds(objective, train, data.cases(data.val), recipe.train)
                seconds, count = seconds + each * len(pending), count + len(pending)
        return f"{count} trainings to do, in about {timedelta(seconds=round(seconds))}."

    def carry_out(self, folder: Path) -> str:
        with writing_folder(folder, TABLE) as draft:
            outcomes = [_outcome(row, by_seed) for row, by_seed in self.runs]
            text = write_table(draft, self.table, outcomes, self.caption)
        return f"{text}\nCSV, LaTeX and SVG are in {folder}."


def plan_table(
    workspace: Workspace,
    name: str,
    model_name: str | None,
    seeds: int,
    folds: int,
    overrides: Mapping[str, Any],
) -> Plan:
    params, table = workspace.params(), load_table(name)
    fitting = [key for key, model in params.models.items() if model.task == table.task]
    if not fitting or model_name not in (None, *fitting):
        listed = ", ".join(fitting) or "none"
        raise KneemlError(f"Table {name} needs a model of {table.task}. params.yaml has: {listed}.")
    model_name = model_name or fitting[0]
    model, section = params.models[model_name], params.section_for(model_name)
    if model.start_from:
        raise KneemlError(
            f"A table trains from the start, and {model_name} does not. Give --model."
        )
    cohort, arrays = load_cohort(workspace, model), load_arrays(workspace, model)
    if arrays.shapes != {preprocessor_for(model.task).shape(section.preprocess.model_dump())}:
        raise KneemlError("The arrays are out of date. Run `dvc repro preprocess` first.")
    if not task_named(model.task).conventions.published(model)[0]:
        rows = {key: {**row, "published": None} for key, row in table.rows.items()}
        table = table.model_copy(update={"rows": rows})

    data = TrainingData(model, section, arrays, learnable(cohort, "train"), cohort[:0])
    kept = workspace.store / "ablations"
    runs = [
        (row, [plan_runs(row, cohort, seed, folds, kept) for seed in range(seeds)])
        for row in plan_rows(table, data, overrides)
    ]
    caption = (
        f"{table.title}{', on phantoms' if is_phantom(workspace, model) else ''}: "
        f"{' against '.join(model.classes)} on {' and '.join(model.sources)}, "
        f"{f'{folds}-fold cross-validation' if folds else 'test split'}, {params.preset} preset"
        f"{''.join(f', {key} {value}' for key, value in overrides.items())}. "
        f"{f'Means of {seeds} seeds' if seeds > 1 else 'One seed'}, with 95% intervals over "
        "people. Differences are paired, against the first row."
    )
    return Plan(table, runs, caption)


def _outcome(row: Row, by_seed: list[list[Run]]) -> Outcome:
    print(row.name, flush=True)
    cases = pd.concat(run.scored for run in by_seed[0])
    order = cases.index.argsort()
    cases, results = cases.iloc[order], [[run.result() for run in runs] for runs in by_seed]
    weights, found = resample(cases["person"]), []
    for by_fold in results:
        scores, called = (
            np.concatenate([r[key] for r in by_fold])[order] for key in ("scores", "called")
        )
        found.append(figures(cases["truth"], scores, called, weights))
    return Outcome(
        row=row,
        cases=list(cases.index),
        figures={key: np.array([seed[key] for seed in found]) for key in found[0]},
        curves=np.array([result["curve"] for by_fold in results for result in by_fold]),
        features=results[0][0]["features"],
        feature_classes=by_seed[0][0].scored["truth"].to_numpy(),
    )
