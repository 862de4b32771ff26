import pytest
import torch

from kneeml.models.attribution import attribute
from kneeml.models.fusion import objective as mri
from kneeml.models.sspe import objective as xray
from kneeml.workspace.params.mri import Mri
from kneeml.workspace.params.xray import Xray

GROUPS = [[0], [2]]


def grading(all_grades=False, **network):
    torch.manual_seed(0)
    recipe = {"network": network, "exchange": {"candidates": 0}, "all_grades": all_grades}
    made = xray.create_objective(Xray(preprocess={"size": 96}, recipe=recipe), GROUPS)
    torch.nn.init.normal_(made.network.head.weight)
    return made.eval()


def test_under_average_pooling_grad_cam_is_the_class_activation_map():
    objective, images = grading(kind="cnn", backbone="test_resnet"), torch.rand(2, 96, 96)
    heat, features = attribute(objective, images, torch.tensor([1, 0]))
    net = objective.network
    for number, sign in enumerate([1, -1]):
        image = (images[number] - images[number].mean()) / images[number].std(correction=0)
        maps = net.encoder.backbone.forward_features(net.encoder.scaling(image[None, None]))[0]
        direction = sign * (net.head.weight[1] - net.head.weight[0]) / 2
        cam = sum(weight * plane for weight, plane in zip(direction, maps, strict=True)).relu() / 9
        # Each of the 3 x 3 cells is centred between pixels 15 and 16 of its 32.
        torch.testing.assert_close(
            heat[number, 15::32, 15::32], cam, atol=0.04 * cam.max() + 1e-6, rtol=0
        )
        torch.testing.assert_close(features[number], maps.mean(dim=(1, 2)), atol=1e-4, rtol=1e-3)
    assert heat.max() > 0


@pytest.mark.parametrize(
    "network", [{"kind": "siamese"}, {"backbone": "test_vit", "context_tokens": 0}]
)
def test_networks_that_see_only_key_regions_have_their_heat_there(network):
    objective, images = grading(**network), torch.rand(1, 96, 96).repeat(2, 1, 1)
    heat = attribute(objective, images, torch.tensor([0, 1]))[0].sum(dim=0)
    assert heat[objective.key_area(images.shape)].sum() > 0.7 * heat.sum() > 0
    assert heat[:20].sum() == 0


@pytest.mark.parametrize("network", [{}, {"encoder": "test_resnet", "fusion": "logistic"}])
def test_a_missing_view_has_no_heat(network):
    torch.manual_seed(0)
    params = Mri(preprocess={"slices": 6, "size": 64}, recipe={"network": {"width": 4, **network}})
    exams = torch.randint(1, 256, (1, 3, 6, 64, 64), dtype=torch.uint8).repeat(2, 1, 1, 1, 1)
    exams[:, 1] = 0
    heat, _ = attribute(mri.create_objective(params, GROUPS), exams, torch.tensor([0, 1]))
    assert heat.shape == exams.shape
    assert heat[:, 1].sum() == 0 < heat.sum()


def test_a_model_of_all_grades_answers_for_its_classes_alone():
    objective, images = grading(all_grades=True, backbone="test_vit"), torch.rand(3, 96, 96)
    each = objective.network(images).softmax(dim=1)
    torch.testing.assert_close(
        objective(images)[0].softmax(dim=1)[:, 1], each[:, 2] / (each[:, 0] + each[:, 2])
    )


def test_an_exams_heat_lies_on_the_slice_that_the_network_reads():
    class Reader(torch.nn.Module):
        def forward(self, volumes):
            return volumes[:, 4, 8:12, 28:32].mean(dim=(1, 2))[:, None].expand(-1, 32)

    torch.manual_seed(0)
    params = Mri(preprocess={"slices": 6, "size": 40}, recipe={"network": {"width": 4}})
    (objective := mri.create_objective(params, GROUPS)).encoder = Reader()
    exams = torch.randint(1, 50, (1, 3, 6, 40, 40), dtype=torch.uint8).repeat(2, 1, 1, 1, 1)
    exams[:, 2, 4, 8:12, 28:32] = 255
    heat = attribute(objective, exams, torch.tensor([0, 1]))[0].sum(dim=0)
    view, number, row, column = map(int, torch.unravel_index(heat.argmax(), heat.shape))
    assert (view, number, row // 4, column // 4) == (2, 4, 2, 7)
