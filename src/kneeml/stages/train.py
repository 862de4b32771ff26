"""Train one model, and log the run."""

import json
import sys
from functools import partial
from importlib.metadata import version

from safetensors.torch import save_file

from kneeml.data.cohort import learnable, load_cohort
from kneeml.errors import without_traceback
from kneeml.manifest import About
from kneeml.params.load import load_params
from kneeml.params.recipe import BaseRecipe
from kneeml.params.schema import Params
from kneeml.paths import DatasetFiles, ModelFiles
from kneeml.registry.record import RunRecord, dvc_hash, flatten, git_tags
from kneeml.registry.runs import finish_run, log_scores, start_run
from kneeml.registry.store import open_store
from kneeml.reporting.curves import draw_curves
from kneeml.training.lessons import Lessons


def train(name: str) -> None:
    params = load_params()
    model, files = params.models[name], ModelFiles(name)
    section, cohort = params.of(model.task), load_cohort(model)
    recipe = section.recipe.changed(json.loads(files.tuned.read_text()))
    parts = learnable(cohort, "train"), learnable(cohort, "val")
    lessons = Lessons(model, section, DatasetFiles(model.dataset).arrays, *parts)

    client, record = open_store(), _describe_run(name, params, recipe)
    record.run_id = start_run(client, record)
    try:
        fitted = lessons.fit(recipe, partial(log_scores, client, record.run_id))
    except BaseException:
        client.set_terminated(record.run_id, "FAILED")
        raise
    record.history, record.best_epoch = fitted.history, fitted.best_epoch
    record.tags["hardware"] = fitted.hardware
    client.log_figure(record.run_id, draw_curves(record), "curves.png")
    finish_run(client, record.run_id, record)

    files.folder.mkdir(parents=True, exist_ok=True)
    save_file({k: v.contiguous() for k, v in fitted.objective.state_dict().items()}, files.weights)
    record.save(files.run)
    print(f"Kept epoch {fitted.best_epoch}, trained on {fitted.hardware}.")


def _describe_run(name: str, params: Params, recipe: BaseRecipe) -> RunRecord:
    model = params.models[name]
    section, data = params.of(model.task), DatasetFiles(model.dataset)
    path = params.datasets[model.dataset].path
    values = recipe.model_dump() | {
        "model": model.model_dump(),
        "preprocess": section.preprocess.model_dump(),
        "split": params.split.model_dump(),
    }
    tags = git_tags() | {
        "kneeml": version("kneeml"),
        "phantom": json.dumps(About.load(data.about).phantom),
        "data_path": path,
        "data_hash": dvc_hash(f"index@{model.dataset}", path),
        "arrays_hash": dvc_hash(f"preprocess@{model.dataset}", str(data.arrays)),
    }
    kept = {"preprocess": values["preprocess"], "recipe": recipe.model_dump()}
    return RunRecord(name, flatten(values), tags, section=kept)


if __name__ == "__main__":
    with without_traceback():
        train(sys.argv[1])
