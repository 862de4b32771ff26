"""Write down a model's cases, so that DVC trains it again only when what it learns from changes."""

import json

from kneeml.data.cohort import (
    OUTSIDE,
    hash_sites,
    hash_training_data,
    is_phantom,
    learnable,
    load_arrays,
    load_cohort,
    part,
)
from kneeml.data.manifest import SPLITS, prefixed, write_csv
from kneeml.data.trained_on import MARKS
from kneeml.errors import KneemlError
from kneeml.files import write_whole
from kneeml.pipeline.starts import find_parent, write_starts
from kneeml.prediction.packages import stated_id
from kneeml.prediction.provenance import unknown_people
from kneeml.workspace import Workspace


def cohort(workspace: Workspace, name: str) -> None:
    params, files = workspace.params(), workspace.model(name)
    model = params.models[name]
    parents = {one: find_parent(workspace, one) for one in params.parents(model)}
    if ids := {one: stated_id(package) for one, package in parents.items()}:
        write_starts(workspace)
    for parent in (one for one, package in parents.items() if unknown_people(workspace, package)):
        print(
            f"{parent} learnt in another workspace, so its patients' ids are unknown here. If "
            f"validation or testing has other images of them, {name}'s figures will be too good."
        )
    cases = load_cohort(workspace, model)
    if model.leave_out and part(cases, OUTSIDE)["truth"].nunique() < 2:
        raise KneemlError(
            f"params.yaml: {model.leave_out} has one class alone, and so is no test. Give "
            "leave_out another site."
        )
    hashes = hash_training_data(cases, load_arrays(workspace, model), model)
    start = model.start_from and ids[model.start_from]
    described = {**hashes, "phantom": is_phantom(workspace, model), "start_from": start}
    recipe, sites = params.section_for(name).recipe, hash_sites(learnable(cases, "train"))
    described |= {f"teacher {one}": ids[one] for one in recipe.teachers()}
    # A start brings its own network, which may have a severity score.
    if sites and model.task == "xray" and (start or recipe.value("network.severity")):
        described["sites"] = sites
    write_whole(files.training_data, json.dumps(described, indent=2))
    write_csv(cases.drop(columns=[*prefixed(cases, "file_"), MARKS]), files.cohort)
    counts = ", ".join(f"{len(part(cases, split))} in {split}" for split in SPLITS)
    if model.leave_out:
        counts += f", and {len(part(cases, OUTSIDE))} at {model.leave_out}, which is left out"
    print(f"{' against '.join(model.classes)}: {counts}.")
