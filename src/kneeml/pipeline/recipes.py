"""From the demo's toy networks to a recipe for real data on this machine."""

from contextlib import suppress

from kneeml.data.manifest import used
from kneeml.errors import KneemlError
from kneeml.pipeline.indexing import index_dataset
from kneeml.pipeline.params_entries import holds_phantoms, real_data
from kneeml.pipeline.params_file import write_preset, write_values
from kneeml.pipeline.starts import align_as_parents, preprocessing_to_change
from kneeml.prediction import packages
from kneeml.runtime.settings import TaskName
from kneeml.workspace import Workspace
from kneeml.workspace.params.load import read_values
from kneeml.workspace.params.presets import preset_params
from kneeml.workspace.params.recipe import dotted
from kneeml.workspace.params.schema import Model, Params

DEMO, FINE_TUNE, STARTER = "demo", "finetune", "starter"
KNEES_SEEN = {"cpu": 12_000, "cuda": 120_000}
"""Fine-tuning sees about so many knees, which takes two cores about half an hour."""
EPOCHS = {"cpu": (2, 12), "cuda": (4, 30)}
EPOCHS_KEY = "xray.recipe.train.epochs"


def _has_toy_network(params: Params, task: TaskName) -> bool:
    toys = preset_params(DEMO)
    if task == "xray":
        return params.xray.recipe.network.backbone == toys.xray.recipe.network.backbone
    network, toy = params.mri.recipe.network, toys.mri.recipe.network
    return (network.encoder, network.width) == (toy.encoder, toy.width)


def epochs_for(workspace: Workspace, dataset: str) -> int:
    from kneeml.training.hardware import training_device  # It loads torch.

    cases = used(index_dataset(workspace, dataset, [], decode=False).manifest)
    fewest, most = EPOCHS[device := training_device()]
    epochs = round(KNEES_SEEN[device] / max(int((cases["split"] == "train").sum()), 1))
    return min(max(epochs, fewest), most)


def has_chosen_epochs(workspace: Workspace) -> bool:
    """Whether they are still those that were chosen for a data set, and so not the user's."""
    params = workspace.params()
    with suppress(KneemlError, OSError):  # Data that cannot be read may be about to be replaced.
        names = real_data(workspace, "xray") if params.preset == FINE_TUNE else []
        return any(params.xray.recipe.train.epochs == epochs_for(workspace, n) for n in names)
    return False


def replace_toy(workspace: Workspace, task: TaskName, dataset: str) -> bool:
    """Write a real recipe, and say whether that was due. Values that the user has set stay."""
    if not _has_toy_network(params := workspace.params(), task):
        return False
    from kneeml.training.hardware import training_device  # It loads torch.

    preset = "gpu" if task == "mri" and training_device() == "cuda" else FINE_TUNE
    recipes = params, preset_params(DEMO), preset_params(preset)
    now, toy, real = (dotted(values.model_dump(include={task, "gate"})) for values in recipes)
    if task == "xray":
        real[EPOCHS_KEY] = epochs_for(workspace, dataset)
    changes = {key: value for key, value in real.items() if now.get(key) == toy[key] != value}
    write_values(workspace, changes | ({"preset": FINE_TUNE} if params.preset == DEMO else {}))
    return True


def with_start(model: Model, params: Params) -> Model:
    """Under the `finetune` preset, a model of radiographs begins as the starter."""
    fits = not preprocessing_to_change(packages.STARTER, params.xray) and not model.recipe
    if model.task == "xray" and params.preset == FINE_TUNE and fits and not model.start_from:
        return model.model_copy(update={"start_from": STARTER})
    return model


def change_preset(workspace: Workspace, name: str) -> list[str]:
    """`kneeml preset`. The starter brings its own network, so it comes and goes with `finetune`."""
    old = read_values(workspace.params_file)
    # They are unchecked, since a preset mends a faulty file.
    entries = [entry for entry in (old.get("datasets") or {}).values() if isinstance(entry, dict)]
    if name == DEMO and not all(holds_phantoms(workspace, str(e.get("path"))) for e in entries):
        raise KneemlError(
            "The demo preset's toy networks are for phantoms, and this workspace has real data. "
            f"Choose {FINE_TUNE}, or try the demo in a new workspace."
        )
    notes, params = write_preset(workspace, name), workspace.params()
    models = dict(params.models)
    for key, model in params.models.items():
        if old.get("preset") == FINE_TUNE != name and model.start_from == STARTER:
            models[key] = model.model_copy(update={"start_from": None})
    if models != params.models:
        write_values(workspace, {"models": models})
    notes += align_as_parents(workspace)
    started = {key: with_start(model, workspace.params()) for key, model in models.items()}
    if started != models:
        write_values(workspace, {"models": started})
    changed = [key for key in started if started[key] != params.models[key]]
    return notes + [
        f"{k} now starts from {started[k].start_from or 'its backbone'}." for k in changed
    ]
