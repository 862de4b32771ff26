"""What a model of params.yaml trains on, and the model that it starts from."""

from kneeml.data.cohort import learnable, load_arrays, load_cohort
from kneeml.errors import KneemlError
from kneeml.registry.lookup import find_package
from kneeml.training.data import TrainingData
from kneeml.training.weights import Trained
from kneeml.workspace import Workspace
from kneeml.workspace.params.schema import Params


def load_training_data(workspace: Workspace, params: Params, name: str) -> TrainingData:
    if name not in params.models:
        known = ", ".join(params.models) or "none"
        raise KneemlError(f"params.yaml has no model {name}. Name one of its own: {known}.")
    model, section, start = params.models[name], params.section_for(name), None
    if model.start_from:
        start = Trained.require(find_package(workspace, model.start_from))
        theirs = start.section()
        ours = section.preprocess.model_dump(exclude={"detector"})
        if (wanted := theirs.preprocess.model_dump(exclude={"detector"})) != ours:
            raise KneemlError(
                f"params.yaml: {name} starts from {model.start_from}, which needs {wanted} under "
                f"{model.task}.preprocess. Set that, as `kneeml preset cpu` does for the starter, "
                "or start from another model."
            )
        # Its weights fit its own network alone.
        recipe = section.recipe.model_copy(update={"network": theirs.recipe.network})
        try:
            section = section.model_copy(update={"recipe": recipe.changed(model.changes())})
        except ValueError as error:
            raise KneemlError(f"params.yaml: with {model.start_from}'s network, {error}.") from None
    cohort = load_cohort(workspace, model)
    train, val = learnable(cohort, "train"), learnable(cohort, "val")
    return TrainingData(model, section, load_arrays(workspace, model), train, val, start=start)
