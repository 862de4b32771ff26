"""Running a table, and comparing its rows."""

import time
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
from kneeml.pipeline.experiments.experiment import Experiment, rate_grid
from kneeml.pipeline.experiments.runs import nameless_notes, plan_runs
from kneeml.pipeline.experiments.table_files import shown_metrics, write_table
from kneeml.pipeline.experiments.tables import TABLES, Table, load_table, plan_rows
from kneeml.registry.held_out_reads import note_test_reads
from kneeml.runtime.preprocessing import preprocessor_for
from kneeml.training.data import TrainingData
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
            if left := experiment.trainings_left():
                seconds, count = seconds + left * experiment.seconds_each(), count + left
        return f"{count} trainings to do, in about {timedelta(seconds=round(seconds))}."

    def carry_out(self, folder: Path) -> str:
        with writing_folder(folder, TABLE) as draft:
            for experiment in self.experiments:
                for run in experiment.untrained():
                    train, began = run.recipe.train, time.monotonic()
                    title = f"{experiment.row.name}, rate {train.learning_rate:.3g}"
                    print(f"{title}, seed {train.seed}", flush=True)
                    best = run.training()["rank"][0]
                    took = timedelta(seconds=round(time.monotonic() - began))
                    print(f"  {best:.4f} on validation data, in {took}", flush=True)
            # Every choice has been made, and only now is anything scored.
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
    rates: int | None = None,
    most_cases: int | None = None,
) -> Plan:
    """`rates` takes the place of the table's. `most_cases` limits those that are trained on."""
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
        runs = plan_runs(row.data, cohort, folds, workspace.kept_trainings, row.by_knee, most_cases)
        grid = rate_grid(row.recipe.train.learning_rate, rates or table.rates)
        experiments.append(Experiment(row, runs, seeds, grid))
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
    notes += [_on_budget(experiments), *nameless_notes(used)]
    caption = " ".join([caption, *notes])
    if lacking:
        caption += f" {lacking} exams that lack a view are left out."
    if any(row.published for row in rows):
        caption += " The published figures come from about 100 epochs."
    read = [] if folds else model.datasets
    return Plan(table, experiments, caption, notes, partial(note_test_reads, workspace, read))


def _on_budget(experiments: list[Experiment]) -> str:
    runs = [experiment.folds[0] for experiment in experiments]
    budgets = {(run.learnt.rows.tobytes(), run.steps, run.drawn) for run in runs}
    if len(budgets) > 1:
        return "The rows differ in their training cases or steps."
    run, passes = runs[0], [run.recipe.passes_per_case() for run in runs]
    least, most = f"{min(passes):.3g}", f"{max(passes):.3g}"
    return (
        f"Every row trains on the same {len(run.learnt)} cases"
        f"{' in the first fold' if experiments[0].folds[1:] else ''}, for {run.steps} steps, with "
        f"{least if least == most else f'{least} to {most}'} "
        f"{'pass' if most == '1' else 'passes'} of the network for each case drawn."
    )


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
