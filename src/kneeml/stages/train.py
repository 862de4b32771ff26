"""Train one model, and log the run."""

import json
import shutil
import sys
from importlib.metadata import version

from safetensors.torch import save

from kneeml.data.cohort import learnable, load_cohort
from kneeml.exits import without_traceback
from kneeml.files import write_whole
from kneeml.manifest import About
from kneeml.params.load import load_params
from kneeml.params.recipe import BaseRecipe
from kneeml.params.schema import Params
from kneeml.paths import DatasetFiles, ModelFiles
from kneeml.registry.record import RunRecord, dvc_hash, flatten, git_tags
from kneeml.registry.runs import end_killed_runs, finish_run, log_scores, start_run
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

    record = _describe_run(name, params, recipe)
    record.tags["inputs"] = lessons.identify(recipe, params.scale)
    checkpoint = files.checkpoints / f"{record.tags['inputs']}.ckpt"

    def log(epoch: int, scores: dict[str, float]) -> None:
        # Only the first rank gets here, so the run begins here.
        if not record.run_id:
            end_killed_runs(client, record)
            record.run_id = start_run(client, record)
        log_scores(client, record.run_id, epoch, scores)

    client = open_store()
    try:
        fitted = lessons.fit(recipe, log, checkpoint, params.scale)
    except (Exception, KeyboardInterrupt):
        if record.run_id:
            client.set_terminated(record.run_id, "FAILED")
        raise
    record.history, record.best_epoch = fitted.history, fitted.best_epoch
    record.tags["hardware"] = fitted.hardware
    client.log_figure(record.run_id, draw_curves(record), "curves.png")
    finish_run(client, record.run_id, record)

    weights = {key: value.contiguous() for key, value in fitted.objective.state_dict().items()}
    write_whole(files.weights, save(weights))
    record.save(files.run)
    shutil.rmtree(files.checkpoints)
    print(f"Kept epoch {fitted.best_epoch}, trained on {fitted.hardware}.")


def _describe_run(name: str, params: Params, recipe: BaseRecipe) -> RunRecord:
    model = params.models[name]
    section, data = params.of(model.task), DatasetFiles(model.dataset)
    path = params.datasets[model.dataset].path
    values = recipe.model_dump() | {
        "model": model.model_dump(),
        "preprocess": section.preprocess.model_dump(),
        "split": params.split.model_dump(),
        "scale": params.scale.model_dump(),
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
