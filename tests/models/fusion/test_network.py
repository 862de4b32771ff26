import numpy as np
import pytest
import torch

from kneeml.models.fusion.encoders import Attention
from kneeml.models.fusion.head import FusionHead
from kneeml.models.fusion.layers3d import Stem
from kneeml.models.fusion.objective import create_objective, drop_views, mirror
from kneeml.registry.packaging.onnx_export import check_agreement, export_onnx
from kneeml.runtime.imaging.volume import DISPLAY, Volume
from kneeml.runtime.sessions import open_session
from kneeml.workspace.params.mri import Mri

FUSIONS = ["weighted_concat", "concat", "weighted_mean", "mean", "max", "logistic"]


def objective(views=("axial", "coronal", "sagittal"), also=(), **network):
    torch.manual_seed(0)
    preprocess = {"views": list(views), "slices": 6, "size": 40}
    params = Mri(preprocess=preprocess, recipe={"network": {"width": 4, **network}})
    return create_objective(params, [[0], [1]], also=also)


def exams(count, views=3):
    return torch.randint(1, 256, (count, views, 6, 40, 40), dtype=torch.uint8)


def literal(head, views):
    """One exam's probabilities. `views` holds None for a missing one."""
    there = [view for view in views if view is not None]
    scores = [head.scorer(v).exp()[0] if head.scorer else torch.tensor(1.0) for v in there]
    weights = [score / sum(scores) for score in scores]
    weighted = iter(weight * view for weight, view in zip(weights, there, strict=True))
    if "concat" in head.kind:
        joined = torch.cat([torch.zeros(8) if v is None else next(weighted) for v in views])
        return head.classifier(joined).softmax(0)
    if head.kind == "max":
        return head.classifier(torch.tensor([max(v[i] for v in there) for i in range(8)])).softmax(
            0
        )
    if head.kind == "logistic":
        each = [torch.zeros(2) if v is None else head.classifier(v).softmax(0) - 0.5 for v in views]
        return head.regression(torch.cat(each)).softmax(0)
    return sum(w * head.classifier(v).softmax(0) for w, v in zip(weights, there, strict=True))


@pytest.mark.parametrize("fusion", FUSIONS)
@torch.no_grad()
def test_each_fusion_matches_a_literal_version(fusion):
    torch.manual_seed(0)
    head, features = FusionHead(fusion, 4, 8, 2), 3 * torch.randn(3, 4, 8)
    present = torch.tensor([[1, 1, 1, 1], [1, 0, 1, 0], [0, 0, 0, 1]]).bool()
    logits, weights = head(features, present)
    for exam in range(3):
        views = [features[exam, v] if present[exam, v] else None for v in range(4)]
        torch.testing.assert_close(logits[exam].softmax(0), literal(head, views))
    torch.testing.assert_close(weights.sum(dim=1), torch.ones(3))
    assert (weights[~present] == 0).all()


@pytest.mark.parametrize("norm", ["batch", "group"])
def test_the_stem_is_the_plain_3d_one(norm):
    stem, volumes = Stem(8, norm), torch.randn(3, 1, 5, 21, 21)
    plain = torch.nn.functional.conv3d(
        volumes, stem.convolution.weight[:, None], None, (1, 2, 2), 3
    )
    plain = (torch.nn.BatchNorm3d(8) if norm == "batch" else torch.nn.GroupNorm(4, 8))(plain)
    wanted = torch.nn.functional.max_pool3d(plain.relu(), 3, 2, 1)
    torch.testing.assert_close(stem(volumes), wanted, atol=1e-4, rtol=1e-4)
    stem.eval().norm.train()
    torch.testing.assert_close(stem(volumes), wanted, atol=1e-4, rtol=1e-4)


def test_the_papers_network_has_its_sizes():
    network = create_objective(Mri(), [[0], [1]])
    convolutions = [m for m in network.encoder.modules() if isinstance(m, torch.nn.Conv3d)]
    assert sum(layer.kernel_size != (1, 1, 1) for layer in convolutions) == 8  # After the stem.
    assert network.head.classifier[0].weight.shape == (512, 3 * 512)


@pytest.mark.parametrize(
    "network",
    [
        {"norm": "group", "fusion": "weighted_mean"},
        {"encoder": "vgg16_3d", "fusion": "max"},
        {"encoder": "test_resnet", "fusion": "logistic"},
        {"encoder": "test_resnet", "pooling": "attention"},
    ],
)
@pytest.mark.slow
def test_variants_learn_and_export_with_a_missing_view(network, tmp_path):
    step, batch = objective(**network), exams(3)
    batch[0, 1] = 0
    with torch.autocast("cpu", torch.bfloat16):
        step.loss(batch, torch.tensor([0, 1, 1])).backward()
    assert all(parameter.grad.isfinite().all() for parameter in step.parameters())
    export_onnx(step, batch[:2], step.outputs, tmp_path / "n.onnx")
    session = open_session(tmp_path / "n.onnx")
    check_agreement(step, session, batch)
    assert session.run(["weight_coronal"], {"images": batch.numpy()})[0][0] == 0


@pytest.mark.parametrize("size", [1, 2, 3, 4, 9])
@pytest.mark.parametrize("depth", [1, 2, 3, 4, 5, 8])
def test_mixed_precision_gives_each_convolution_its_true_gradients(depth, size):
    for layer in objective(width=8).encoder.modules():
        if isinstance(layer, torch.nn.Conv3d):
            maps, found = torch.randn(2, depth, size, size, layer.in_channels).movedim(4, 1), []
            for mixed in (False, True):
                with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
                    loss = layer.train(mixed)(maps.requires_grad_()).float().square().sum()
                found.append(torch.autograd.grad(loss, [layer.weight, maps]))
            assert all((a - b).norm() < 0.03 * a.norm() for a, b in zip(*found, strict=True))


def test_one_exam_of_one_view_trains():
    assert objective(["sagittal"]).loss(exams(1, 1), torch.tensor([1])).isfinite()


def test_a_mirrored_exam_is_the_exam_of_the_mirrored_knee():
    knee = np.random.default_rng(0).random((5, 5, 5))

    def exam(voxels):
        views = [Volume(voxels, "", np.eye(3)).displayed(plane).voxels for plane in DISPLAY]
        return torch.tensor(np.stack(views))[None]

    assert torch.equal(mirror(exam(knee), list(DISPLAY)), exam(knee[::-1]))


def test_dropping_never_takes_the_last_view_or_invents_one():
    torch.manual_seed(0)
    present = torch.tensor([[True, True, False]]).expand(2000, 3)
    kept = drop_views(present, 0.5)
    assert kept.any(dim=1).all()
    assert not kept[:, 2].any()
    assert kept[:, :2].float().mean() == pytest.approx(0.75, abs=0.02)


def test_attention_over_slices_matches_a_literal_version():
    torch.manual_seed(0)
    layer, slices = Attention(8, 4), torch.randn(5, 8)
    scores = [
        layer.score(torch.tanh(layer.content(h)) * torch.sigmoid(layer.gate(h))) for h in slices
    ]
    wanted = sum(s.exp() * h for s, h in zip(scores, slices, strict=True)) / sum(
        s.exp() for s in scores
    )
    assert torch.allclose(layer(slices[None])[0], wanted, atol=1e-6)


def test_a_further_label_teaches_its_own_head_only_where_it_is_given():
    network = objective(also=["meniscus", "abnormal"])
    network.loss(exams(2), torch.tensor([[0, 1, -1], [1, -1, -1]])).backward()
    learnt = {
        name: any(p.grad.any() for p in head.parameters()) for name, head in network.also.items()
    }
    assert learnt == {"meniscus": True, "abnormal": False}
    assert network.outputs[:3] == ("logits", "logits_meniscus", "logits_abnormal")
