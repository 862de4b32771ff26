"""Train one model, and log the run."""

import json
import shutil

from kneeml.data.cohort import is_phantom
from kneeml.pipeline.training_data import load_training_data
from kneeml.registry.lineage import SEVERAL, dvc_hash, flatten, origin_tags, software
from kneeml.registry.runs import end_killed_runs, finish_run, log_scores, start_run
from kneeml.registry.store import open_store
from kneeml.reporting.curves import draw_curves, title_of
from kneeml.training.data import TrainingData
from kneeml.training.record import RunRecord
from kneeml.training.weights import save_weights
from kneeml.workspace import Workspace
from kneeml.workspace.params.recipe import BaseRecipe
from kneeml.workspace.params.schema import Params


def train(workspace: Workspace, name: str) -> None:
    params, files = workspace.params(), workspace.model(name)
    data = load_training_data(workspace, params, name)
    recipe = data.section.recipe.changed(tuned := json.loads(files.tuned.read_text()))
    record = _describe_run(workspace, params, name, data, recipe)
    if tuned:
        record.tags["searched"] = ", ".join(f"{k} = {_rounded(v)}" for k, v in tuned.items())
    checkpoint = files.checkpoints / f"{record.tags['inputs']}.ckpt"
    store = open_store(workspace)

    def log(epoch: int, scores: dict[str, float]) -> None:
        # Only the first rank gets here, so the run begins here.
        if not record.run_id:
            end_killed_runs(store, record)
            record.run_id = start_run(store, record)
        log_scores(store, record.run_id, epoch, scores)

    try:
        fitted = data.fit(recipe, log, checkpoint, params.scale)
    except (Exception, KeyboardInterrupt):
        if record.run_id:
            store.set_terminated(record.run_id, "FAILED")
        raise
    record.start, record.history = fitted.start, fitted.history
    record.best_epoch, record.chosen_by = fitted.best_epoch, fitted.chosen_by
    record.tags["hardware"] = fitted.hardware
    store.log_figure(record.run_id, draw_curves(record), "curves.png")
    finish_run(store, record.run_id, record)

    save_weights(fitted.objective, files.weights)
    record.save(files.run)
    shutil.rmtree(files.checkpoints)
    kept = f"epoch {record.best_epoch}"
    if not record.best_epoch:
        kept = f"the weights of {data.model.start_from}, which no epoch beat"
    title, score = title_of(record), record.best_scores()[f"val_{record.chosen_by}"]
    print(f"Kept {kept}, on {fitted.hardware}. On validation data, its {title} is {score:.3f}.")


def _describe_run(
    workspace: Workspace, params: Params, name: str, data: TrainingData, recipe: BaseRecipe
) -> RunRecord:
    model, root = params.models[name], workspace.root
    described = model.model_dump(exclude_defaults=True, exclude={"recipe", "datasets"})
    values = recipe.model_dump() | {
        "model": described | {"dataset": SEVERAL.join(model.datasets)},
        "preprocess": data.section.preprocess.model_dump(),
        "split": params.split.model_dump(),
        "scale": params.scale.model_dump(),
    }
    paths = {source: params.datasets[source].path for source in model.datasets}
    arrays = {source: workspace.dataset(source).arrays.relative_to(root) for source in paths}
    data_hash = SEVERAL.join(dvc_hash(root, f"index@{s}", paths[s]) for s in paths)
    tags = origin_tags(root, is_phantom(workspace, model), SEVERAL.join(paths.values()), data_hash)
    tags |= {
        **data.parent_tags(),
        "software": software(),
        "inputs": data.identify(recipe, params.scale),
        "arrays_hash": SEVERAL.join(dvc_hash(root, f"preprocess@{s}", arrays[s]) for s in paths),
    }
    if workspace.experiment:
        tags["dvc_experiment"] = workspace.experiment
    kept = {"preprocess": values["preprocess"], "recipe": recipe.model_dump()}
    return RunRecord(name, flatten(values), tags, section=kept)


def _rounded(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
