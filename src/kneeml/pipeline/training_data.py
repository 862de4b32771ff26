"""What a model of params.yaml trains on, and the model that it starts from."""

from kneeml.data.cohort import learnable, load_arrays, load_cohort
from kneeml.errors import KneemlError
from kneeml.prediction.packages import settings_of
from kneeml.registry.lookup import find_package
from kneeml.training.data import TrainingData
from kneeml.training.teachers import Teacher
from kneeml.training.weights import Trained
from kneeml.workspace import Workspace
from kneeml.workspace.params.mri import Mri
from kneeml.workspace.params.schema import Params
from kneeml.workspace.params.xray import Xray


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
    arrays, teachers = load_arrays(workspace, model), _teachers(workspace, section, name)
    return TrainingData(model, section, arrays, train, val, start=start, teachers=teachers)


def _teachers(workspace: Workspace, section: Xray | Mri, student: str) -> tuple[Teacher, ...]:
    teachers = []
    for name in section.recipe.teachers():
        settings = settings_of(package := find_package(workspace, name))
        if (settings.task, settings.preprocess["size"]) != ("xray", section.preprocess.size):
            raise KneemlError(
                f"params.yaml: the teacher {name} does not grade crops of "
                f"{section.preprocess.size} pixels, as {student} does. Name another."
            )
        teachers.append(Teacher(name, package, workspace.model(student).checkpoints))
    return tuple(teachers)
