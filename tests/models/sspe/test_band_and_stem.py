"""Networks that see only the band across the joint, with patches or a CNN's features as tokens."""

import pytest
import torch

from kneeml.errors import KneemlError
from kneeml.models.attribution import attribute
from kneeml.models.sspe.objective import create_objective
from kneeml.workspace.params.xray import Xray

BAND = {"band": True, "row_cuts": [0.3, 0.8], "backbone": "test_vit"}
KINDS = {
    "patches": {},
    "relative": {"positions": "relative"},
    "stem": {"stem": "test_resnet", "blocks": 2},
    "cnn": {"kind": "cnn", "backbone": "test_resnet"},
}


def objective_of(**network):
    torch.manual_seed(0)
    recipe = {"network": BAND | network, "exchange": {"candidates": int("kind" not in network)}}
    section = Xray(preprocess={"size": 128}, recipe=recipe)
    objective = create_objective(section, [[0], [1], [2]])
    torch.nn.init.normal_(objective.network.head.weight)
    return objective


def severity_model(groups, **network):
    """A tiny one of the starter's kind."""
    network = BAND | KINDS["stem"] | {"severity": True} | network
    recipe = {"network": network, "exchange": {"candidates": 0}, "loss": {"consistency": 0.5}}
    return create_objective(Xray(preprocess={"size": 128}, recipe=recipe), groups)


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_band_decides_the_answer_and_has_heat(kind):
    objective, images = objective_of(**KINDS[kind]).eval(), 255 * torch.rand(2, 128, 128)
    rows = slice(38, 102)
    outside, inside = torch.zeros_like(images), images.clone()
    outside[:, rows], inside[:, 38] = images[:, rows], 0
    assert torch.equal(objective(outside)[0], objective(images)[0])
    assert not torch.equal(objective(inside)[0], objective(images)[0])
    heat, _ = attribute(objective, images[[0, 0, 0]], torch.arange(3))
    assert heat.shape == (3, 128, 128)
    assert heat.sum() > 0
    assert heat.sum() == pytest.approx(heat[:, rows].sum())


def test_a_stem_learns_through_shuffling_and_exchange():
    objective = objective_of(**KINDS["stem"])
    objective.loss(255 * torch.rand(4, 128, 128), torch.tensor([0, 1, 2, 0])).backward()
    assert all(weights.grad is not None for weights in objective.parameters())
    assert objective.network.key_region.tolist() == [4, 6, 6, 4, 6, 6]
    assert {
        objective.depth(name) for name, _ in objective.named_parameters() if "encoder" in name
    } == {1}


def test_a_stem_must_be_a_cnn():
    with pytest.raises(KneemlError, match="stem test_resnet is no CNN whose stride divides 80"):
        create_objective(
            Xray(preprocess={"size": 80}, recipe={"network": {"stem": "test_resnet"}}), [[0], [1]]
        )
