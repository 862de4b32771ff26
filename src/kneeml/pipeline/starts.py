"""The models that others learn from: their starts and their teachers."""

import json
from contextlib import suppress
from pathlib import Path

from kneeml.data.trained_on import FILE
from kneeml.errors import KneemlError
from kneeml.files import write_whole
from kneeml.pipeline.params_file import write_values
from kneeml.prediction.packages import settings_of, stated_id
from kneeml.registry.lookup import find_package
from kneeml.runtime.bundle import BUNDLE
from kneeml.workspace import Workspace
from kneeml.workspace.params.mri import Mri
from kneeml.workspace.params.schema import registered_name
from kneeml.workspace.params.xray import Xray

ALIGN = "xray.preprocess.align"


def find_parent(workspace: Workspace, name: str) -> Path:
    try:
        return find_package(workspace, name)
    except KneemlError:
        if (model := registered_name(name)) not in workspace.params().models:
            raise
        raise KneemlError(
            f"Another model learns from {name}, which is not in the registry. Run "
            f"`dvc repro report@{model}` first, and see that it passes the gate."
        ) from None


def existing_parents(workspace: Workspace) -> dict[str, Path]:
    params, packages = workspace.params(), {}
    for name in sorted(
        {name for model in params.models.values() for name in params.parents(model)}
    ):
        with suppress(KneemlError):  # The cohort stage says what to do.
            packages[name] = find_package(workspace, name)
    return packages


def write_starts(workspace: Workspace) -> None:
    """DVC cannot see the registry, so they are written down for it."""
    params = workspace.params()
    teachers = {name: params.section_for(name).recipe.teachers() for name in params.models}
    starts = {
        name: {
            "id": stated_id(package),
            # The cohort stage does not depend on the task's recipe, which may name teachers.
            "teaches": [student for student in teachers if name in teachers[student]],
            "trained_on": json.loads((package / BUNDLE / FILE).read_text()),
        }
        for name, package in existing_parents(workspace).items()
    }
    text = json.dumps(starts)
    if not workspace.starts.exists() or workspace.starts.read_text() != text:
        write_whole(workspace.starts, text)


def preprocessing_to_change(package: Path, section: Xray | Mri) -> dict[str, object]:
    """The values that would give the package the arrays that it was trained on."""
    stated, ours = settings_of(package).preprocess, section.preprocess
    theirs = {key: stated.get(key, field.default) for key, field in type(ours).model_fields.items()}
    return {
        k: value for k, value in theirs.items() if k != "detector" and value != getattr(ours, k)
    }


def align_as_parents(workspace: Workspace) -> list[str]:
    """Crops are aligned if any start or teacher needs that. With none, the setting stays."""
    settings = {name: settings_of(package) for name, package in existing_parents(workspace).items()}
    needs = {n: s.preprocess.get("align", False) for n, s in settings.items() if s.task == "xray"}
    if not needs or (align := any(needs.values())) == workspace.params().xray.preprocess.align:
        return []
    write_values(workspace, {ALIGN: align})
    names = " and ".join(name for name in needs if needs[name] == align)
    return [f"{ALIGN} is now {json.dumps(align)}, as it was in training {names}."]
