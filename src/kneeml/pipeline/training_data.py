"""What a model of params.yaml trains on, and the models that it learns from."""

import json

from kneeml.data.cohort import learnable, load_arrays, load_cohort
from kneeml.errors import KneemlError
from kneeml.pipeline.starts import find_parent, preprocessing_to_change
from kneeml.prediction.packages import settings_of
from kneeml.training.data import TrainingData
from kneeml.training.teachers import Teacher
from kneeml.training.weights import Trained
from kneeml.workspace import Workspace
from kneeml.workspace.params.mri import Mri
from kneeml.workspace.params.schema import Params
from kneeml.workspace.params.xray import Network, Xray


def load_training_data(workspace: Workspace, params: Params, name: str) -> TrainingData:
    if name not in params.models:
        known = ", ".join(params.models) or "none"
        raise KneemlError(f"params.yaml has no model {name}. Name one of its own: {known}.")
    model = params.models[name]
    parents = {parent: find_parent(workspace, parent) for parent in params.parents(model)}
    for parent, package in parents.items():
        fault = f"params.yaml: {name} learns from {parent}, which"
        if (task := settings_of(package).task) != model.task:
            raise KneemlError(f"{fault} is a model of {task}. Name one of {model.task}.")
        changes = preprocessing_to_change(package, params.of(task))
        if parent != model.start_from and changes.get("align") is False:
            del changes["align"]  # To a teacher that knows every framing, aligned crops are one.
        if changes:
            values = " and ".join(f"`{key}: {json.dumps(changes[key])}`" for key in changes)
            raise KneemlError(
                f"{fault} needs {values} under {task}.preprocess. Set that, or name another model."
            )
    start = Trained.require(parents[model.start_from]) if model.start_from else None
    section, cohort = section_from(start, params, name), load_cohort(workspace, model)
    cache = workspace.home.store / "teachers"
    teachers = tuple(Teacher(one, parents[one], cache) for one in section.recipe.teachers())
    train, val = learnable(cohort, "train"), learnable(cohort, "val")
    arrays = load_arrays(workspace, model)
    return TrainingData(model, section, arrays, train, val, start=start, teachers=teachers)


def section_from(start: Trained | None, params: Params, name: str) -> Xray | Mri:
    """A start's weights fit its own network alone. A CNN's also fit a ViT whose stem it is."""
    model, section = params.models[name], params.section_for(name)
    if not start:
        return section
    ours, theirs = section.recipe.network, start.section().recipe.network
    if isinstance(ours, Network) and isinstance(theirs, Network):
        is_stem = (ours.kind, theirs.kind, ours.stem) == ("vit", "cnn", theirs.backbone)
        theirs = ours if is_stem else theirs
    try:
        recipe = section.recipe.model_copy(update={"network": theirs}).changed(model.changes())
    except ValueError as error:
        raise KneemlError(f"params.yaml: with {model.start_from}'s network, {error}.") from None
    return section.model_copy(update={"recipe": recipe})
