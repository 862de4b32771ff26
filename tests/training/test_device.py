"""What a GPU needs of a step, shown with tensors that have shapes and no values."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from kneeml.doctor.samples import cases_for, objective_of, section_of


class OnlyTheDevice(TorchDispatchMode):
    """Reading a value fails on the meta device by itself. This refuses the host's tensors too."""

    def __torch_dispatch__(self, function, _types, args=(), kwargs=None):
        tensors = [part for part in tree_leaves([args, kwargs]) if torch.is_tensor(part)]
        assert all(part.is_meta or not part.ndim for part in tensors), function
        return function(*args, **kwargs or {})


def step_of(preset, task, device="cpu", **changes):
    section = section_of(preset, task, changes)
    (objective := objective_of(section).to(device)).fixed_shapes = True
    return objective, *cases_for(section, 4, device)


@pytest.mark.parametrize(
    ("preset", "task", "changes"),
    [
        ("paper", "xray", {}),
        ("gpu", "xray", {"exchange.candidates": 2, "exchange.different_grades": True}),
        ("starter", "xray", {"network.positions": "relative", "network.drop_positions": 0.1}),
        ("paper", "mri", {}),
        ("gpu", "mri", {"network.fusion": "logistic", "network.pooling": "attention"}),
    ],
)
def test_a_step_has_fixed_shapes_and_copies_nothing(preset, task, changes):
    objective, *batch = step_of(preset, task, "meta", **changes)
    with OnlyTheDevice():
        objective.loss(*batch).backward()
        torch.nn.utils.clip_grad_norm_(objective.parameters(), 1)
    objective.fixed_shapes = False
    with pytest.raises((NotImplementedError, RuntimeError), match=r"(?i)meta|data.dependent"):
        objective.loss(*batch)


@pytest.mark.parametrize("fusion", ["weighted_concat", "max", "logistic"])
def test_a_stand_in_for_a_missing_view_changes_no_loss(fusion):
    still = {
        f"augment.{key}": 0.0 for key in ("rotation", "shift", "zoom", "intensity", "drop_view")
    }
    changes = still | {"augment.mirror": False, "network.fusion": fusion, "network.norm": "group"}
    objective, exams, labels = step_of("demo", "mri", **changes)
    exams[0, 0] = exams[2, 1:] = 0
    fixed = objective.loss(exams, labels)
    objective.fixed_shapes = False
    torch.testing.assert_close(fixed, objective.loss(exams, labels))


@pytest.mark.slow
@pytest.mark.parametrize("task", ["xray", "mri"])
def test_a_step_compiles_as_one_graph(task):
    objective, *batch = step_of("demo", task)
    losses = []
    for loss in (objective.loss, torch.compile(objective.loss, fullgraph=True, backend="eager")):
        torch.manual_seed(0)
        losses.append(loss(*batch))
    torch.testing.assert_close(*losses)
