"""A preset's network with random weights, and random cases for it."""

from typing import Any

import torch
from torch import Tensor

from kneeml.models.create import create_objective
from kneeml.models.objective import Objective
from kneeml.runtime.settings import TaskName
from kneeml.workspace.params.mri import Mri
from kneeml.workspace.params.presets import preset_params
from kneeml.workspace.params.xray import Xray

IMAGES: dict[TaskName, str] = {"xray": "radiographs", "mri": "MRI"}


def section_of(preset: str, task: TaskName, changes: dict[str, Any] | None = None) -> Xray | Mri:
    section = preset_params(preset).of(task)
    return section.model_copy(update={"recipe": section.recipe.changed(changes or {})})


def objective_of(section: Xray | Mri) -> Objective:
    return create_objective(section, [[0], [1]], pretrained=False)


def cases_for(section: Xray | Mri, count: int, device: str = "cpu") -> tuple[Tensor, Tensor]:
    # The preprocessors know this shape too, but need pydicom, which a GPU's machine may lack.
    shape = [section.preprocess.size] * 2
    if isinstance(section, Mri):
        shape = [len(section.preprocess.views), section.preprocess.slices, *shape]
    inputs = torch.randint(1, 256, (count, *shape), dtype=torch.uint8, device=device)
    return inputs, torch.arange(count, device=device) % 2
