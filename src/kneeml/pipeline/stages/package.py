"""Export a trained model to ONNX, calibrate it, and write it with the code that it needs."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from safetensors.torch import load_file

from kneeml.data.cohort import learnable, load_arrays, load_cohort, prepared_part
from kneeml.errors import KneemlError
from kneeml.files import replacing
from kneeml.models.create import create_objective
from kneeml.pipeline.starts import find_parent
from kneeml.prediction.packages import settings_of, stated_id
from kneeml.prediction.provenance import any_trained_on, save_trained_on
from kneeml.registry.packaging.bundling import begin_bundle, make_bundle
from kneeml.registry.packaging.package import write_package
from kneeml.registry.packaging.validation_metrics import write_validation_metrics
from kneeml.training.record import RunRecord
from kneeml.workspace import Workspace
from kneeml.workspace.key import require_key


def package(workspace: Workspace, name: str) -> None:
    params, files = workspace.params(), workspace.model(name)
    model, serving = params.models[name], params.section_for(name)
    record = RunRecord.load(files.run)
    trained = record.checked_section(model.task)
    groups = list(model.classes.values())
    objective = create_objective(trained, groups, pretrained=False, also=model.also).eval()
    objective.load_state_dict(load_file(files.weights))

    parents = [find_parent(workspace, parent) for parent in params.parents(model)]
    # One run can promote a parent after it has trained the child, whose people would be misstated.
    learnt_from = record.tags.get("start_from", "") + record.tags.get("teachers", "")
    if any(stated_id(parent) not in learnt_from for parent in parents):
        raise KneemlError(
            f"A start or a teacher has changed since {name} was trained. Run `dvc repro` again."
        )
    cohort = load_cohort(workspace, model)
    train = (learnable if trained.recipe.learns_every_label() else prepared_part)(cohort, "train")
    arrays, val = load_arrays(workspace, model), prepared_part(cohort, "val")
    with TemporaryDirectory() as scratch, replacing(files.package) as draft:
        settings = begin_bundle(folder := Path(scratch), workspace, model, trained, train)
        save_trained_on(train, folder, require_key(workspace), parents, val)
        bundle, served = make_bundle(
            folder,
            replace(settings, test_views=serving.test_views),
            [objective],
            arrays,
            train,
            val,
            try_int8=serving.int8,
            is_unseen=~any_trained_on(parents, val),
        )
        write_package(bundle, draft)
    write_validation_metrics(files, record, served)
    print(f"Packaged {stated_id(files.package)}, in {settings_of(files.package).precision}.")
    print(bundle.settings.confidence_note())
