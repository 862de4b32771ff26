"""Running a table, and comparing its rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from kneeml.data.cohort import is_phantom, learnable, load_arrays, load_cohort, published_for
from kneeml.data.summary import nameless
from kneeml.errors import KneemlError
from kneeml.evaluation.metrics import titles
from kneeml.outputs import Kind, writing_folder
from kneeml.pipeline.experiments.runs import nameless_notes, plan_runs
from kneeml.pipeline.experiments.table_files import Experiment, shown_metrics, write_table
from kneeml.pipeline.experiments.tables import TABLES, Table, load_table, plan_rows
from kneeml.registry.held_out_reads import note_test_reads
from kneeml.runtime.preprocessing import preprocessor_for
from kneeml.training.data import TrainingData
from kneeml.training.fit import estimate_seconds
from kneeml.workspace import Workspace
from kneeml.workspace.params.load import read_values
from kneeml.workspace.params.presets import preset_params
from kneeml.workspace.params.schema import TEACHERS, Model, Params

QUICK = {"network.weights": None, "train.epochs": 1, "train.epoch_share": 0.02}
PLAIN_VIT = (
    *("network.backbone", "network.weights", "network.stem", "network.blocks"),
    *("train.learning_rate", "train.layer_decay", "train.head_boost"),
)
"""A stem's weights and rates suit no other network, so rows without it take the `cpu` preset's."""
TABLE = Kind(
    "ablate",
    files=("table.csv", "table.tex", "table.svg", "curves.svg", "rows.json"),
    opening=rb"row,published,[^\n]*,cases,caption\n",
)


@dataclass(frozen=True)
class Plan:
    table: Table
    experiments: list[Experiment]
    caption: str
    notes: list[str]
    """What the caption says that is worth knowing before the wait."""
    note_test_reads: Callable[[list[str]], object]

    def time_left(self) -> str:
        seconds, count = 0.0, 0
        for experiment in self.experiments:
            if pending := [run for run in experiment.runs if not run.file.exists()]:
                data, recipe = pending[0].data, experiment.row.recipe
                train = data.cases(data.train, recipe.learns_every_label())
                objective = data.objective(recipe, pretrained=False)
                each = estimate_seconds(objective, train, data.cases(data.val), recipe.train)
                seconds, count = seconds + each * len(pending), count + len(pending)
        return f"{count} trainings to do, in about {timedelta(seconds=round(seconds))}."

    def carry_out(self, folder: Path) -> str:
        with writing_folder(folder, TABLE) as draft:
            for experiment in self.experiments:
                print(experiment.row.name, flush=True)
                for run in experiment.runs:
                    run.result()
            self.note_test_reads([run.file.stem for e in self.experiments for run in e.runs])
            text = write_table(draft, self.table, self.experiments, self.caption)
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
    model, notes = _without_parents(params, params.models[model_name], table)
    section = params.section_of(model)
    cohort, arrays = load_cohort(workspace, model), load_arrays(workspace, model)
    if arrays.shapes != {preprocessor_for(model.task).shape(section.preprocess.model_dump())}:
        raise KneemlError("The arrays are out of date. Run `dvc repro preprocess` first.")
    # The shipped tables' figures answer each paper's own question, which has two classes.
    is_published = len(model.classes) == 2 and bool(published_for(workspace, model)[0])
    if name in read_values(TABLES) and not is_published:
        unstated = {key: {**row, "published": None} for key, row in table.rows.items()}
        table = table.model_copy(update={"rows": unstated, "published_rows": {}})
    lacking = 0
    if any("views" in row for row in (table.all, *table.rows.values())):
        # Every row scores the same exams, and none scores a view that is not there.
        usable = cohort.loc[(cohort["row"] >= 0) & (cohort["refusal"] == ""), "row"]
        is_whole = usable.map(lambda row: all(view.any() for view in arrays[row]))
        cohort, lacking = cohort.drop(usable.index[~is_whole]), int((~is_whole).sum())

    splits = ["train", "val"] if folds else ["train", "val", "test"]
    used = pd.concat(learnable(cohort, split) for split in splits)
    data = TrainingData(model, section, arrays, learnable(cohort, "train"), cohort[:0])
    rows, experiments = plan_rows(table, data, overrides), []
    for row in rows:
        plan = partial(plan_runs, row.data, cohort, folds, workspace.kept_trainings)
        experiments.append(Experiment(row, [plan(seed, row.by_knee) for seed in range(seeds)]))
    if nameless(used) == len(used) and any(row.by_knee for row in rows):
        raise KneemlError(
            f"Table {name} splits by knee instead of by person, and no case of {model_name} names "
            "a person. Add the data with a column of people."
        )
    named, sampled = titles(model.classes), "cases" if nameless(used) else "people"
    between = " against " if len(model.classes) == 2 else ", "
    spread = f"Means of {seeds} seeds, with 95% intervals over {sampled} and seeds."
    if seeds == 1:
        spread = f"One seed, so the 95% intervals cover the choice of {sampled}, and not of seeds."
    caption = (
        f"{table.title}{', on phantoms' if is_phantom(workspace, model) else ''}: "
        f"{between.join(model.classes)} on {' and '.join(model.datasets)}, "
        f"{f'{folds}-fold cross-validation' if folds else 'test split'}, {params.preset} preset"
        f"{''.join(f', {key} {value}' for key, value in overrides.items())}. "
        f"Figures: {'; '.join(named[key] for key in shown_metrics(table, len(model.classes)))}. "
        f"{spread} Differences are paired, against the first row."
    )
    notes += nameless_notes(used)
    caption = " ".join([caption, *notes])
    if lacking:
        caption += f" {lacking} exams that lack a view are left out."
    if any(row.published for row in rows):
        caption += " The published figures come from about 100 epochs."
    read = [] if folds else model.datasets
    return Plan(table, experiments, caption, notes, partial(note_test_reads, workspace, read))


def _without_parents(params: Params, model: Model, table: Table) -> tuple[Model, list[str]]:
    """A start or a teacher has learnt by the method whose parts a table takes away."""
    recipe, changes, notes = params.section_of(model).recipe, model.changes(), []
    if start := model.start_from:
        notes.append(f"Each row begins from its recipe's own backbone, and not from {start}.")
    if recipe.teachers():
        notes.append("No row has teachers.")
    if model.task == "xray":
        changes[TEACHERS] = []
        if recipe.value("network.stem") and table.all.get("network.stem", "") is None:
            changes |= {key: preset_params("cpu").xray.recipe.value(key) for key in PLAIN_VIT}
            notes.append("No row has a stem, so the backbone and its rates are the cpu preset's.")
    return model.model_copy(update={"start_from": None, "recipe": changes}), notes
