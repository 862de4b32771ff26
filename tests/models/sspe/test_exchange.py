"""Key-patch exchange and the hybrid loss against slow, literal versions."""

import itertools
from collections import Counter

import pytest
import torch

from kneeml.models.sspe.exchange import Exchanged, draw_sequences
from kneeml.models.sspe.loss import hybrid_loss
from kneeml.models.sspe.objective import create_objective
from kneeml.models.sspe.regions import token_regions
from kneeml.workspace.params.xray import Exchange, Loss, Recipe, Xray

LABELS = torch.tensor([0, 1, 1])
IMAGES = torch.rand(3, 112, 112, generator=torch.Generator().manual_seed(0)) * 255


def objective(**exchange):
    recipe = {
        "network": {"backbone": "test_vit", "shuffle": False, "head": "class"},
        "exchange": exchange,
        "augment": {"rotation": 0.0, "shift": 0.0, "zoom": 0.0, "intensity": 0.0},
    }
    torch.manual_seed(0)
    made = create_objective(Xray(preprocess={"size": 112}, recipe=recipe), [[0], [1]])
    torch.nn.init.normal_(made.network.head.weight, std=0.3)
    return made


def literal_loss(logits, label, mixed, epsilon=0.2, alpha=0.3):
    logs = logits - logits.exp().sum().log()
    if not mixed:
        return (1 - alpha) * -logs[label]
    target = [(1 - epsilon) * (c == label) + epsilon / len(logs) for c in range(len(logs))]
    return alpha * -sum(share * log for share, log in zip(target, logs, strict=True))


def papers_loss(net):
    """Every other image is a candidate. Each sequence is built and passed by itself."""
    regions = token_regions(7, [0.36, 0.77], [0.375, 0.625])
    standard = [(image - image.mean()) / image.std(correction=0) for image in IMAGES]
    pixels = net.scaling(torch.stack(standard)[:, None])
    patches = net.vit.patch_embed.proj(pixels).flatten(2).mT
    losses = []
    for target, candidate in itertools.permutations(range(len(IMAGES)), 2):
        for four, six in itertools.product([target, candidate], repeat=2):
            tokens = patches[target].clone()
            tokens[regions == 4] = patches[four][regions == 4]
            tokens[regions == 6] = patches[six][regions == 6]
            sequence = torch.cat([net.vit.cls_token[0], tokens]) + net.vit.pos_embed[0]
            logits = net.head(net.vit.norm(net.vit.blocks(sequence[None]))[0, 0])
            label = 0 if LABELS[four] == LABELS[six] == 0 else 1
            losses.append(literal_loss(logits, label, mixed=LABELS[four] != LABELS[six]))
    return sum(losses) / len(losses)


@pytest.mark.parametrize("fixed_shapes", [False, True])
def test_the_training_step_is_the_papers_in_value_and_gradient(fixed_shapes):
    step = objective(candidates=2, sequences=4)
    step.fixed_shapes = fixed_shapes
    ours, literal = step.loss(IMAGES, LABELS), papers_loss(step.network)
    torch.testing.assert_close(ours, literal, atol=1e-4, rtol=1e-4)
    weights = [step.network.vit.patch_embed.proj.weight, step.network.vit.pos_embed]
    gradients = [torch.autograd.grad(loss, weights) for loss in (ours, literal)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-2)


@pytest.mark.parametrize(("candidates", "sequences"), [(1, 1), (2, 1), (1, 3)])
@pytest.mark.parametrize("fixed_shapes", [False, pytest.param(True, marks=pytest.mark.slow)])
@torch.no_grad()
def test_sampled_exchange_has_the_full_loss_as_its_mean(candidates, sequences, fixed_shapes):
    step = objective(candidates=candidates, sequences=sequences)
    step.fixed_shapes = fixed_shapes
    losses = torch.stack([step.loss(IMAGES, LABELS) for _ in range(400)])
    error, full = losses.std() / 20, papers_loss(step.network)
    assert abs(losses.mean() - full) < 3.5 * error
    assert abs(objective(candidates=0).loss(IMAGES, LABELS) - full) > 7 * error


def test_mirroring_never_swaps_a_medial_region_with_a_lateral_one():
    step, mirrored = objective(), []
    step.recipe = step.recipe.changed({"augment.mirror": 0.3})
    step.network.scaling.register_forward_pre_hook(
        lambda _, given: mirrored.append(given[0][:, 0, 0, 0] > given[0][:, 0, 0, -1])
    )
    for _ in range(30):
        step.loss(torch.arange(112.0).expand(3, 112, 112), LABELS)
    assert set(torch.stack(mirrored).sum(dim=1).tolist()) == {0, 3}


def test_candidates_are_other_images_drawn_evenly():
    torch.manual_seed(0)
    pairs = Counter()
    for _ in range(600):
        drawn = draw_sequences(torch.zeros(4, dtype=torch.long), Exchange(candidates=1))
        swapped = (drawn.first != drawn.target) & (drawn.second != drawn.target)
        pairs.update(zip(*(t[swapped].tolist() for t in (drawn.target, drawn.first)), strict=True))
    assert set(pairs) == set(itertools.permutations(range(4), 2))
    assert all(160 < count < 240 for count in pairs.values())


def test_different_grades_draws_only_from_other_classes():
    labels = torch.tensor([0, 0, 0, 1])
    drawn = draw_sequences(labels, Exchange(candidates=2, different_grades=True)).distinct()
    foreign = drawn.first != drawn.target
    assert foreign.sum() == 2 * (1 + 1 + 1 + 2)
    assert (labels[drawn.first] != labels[drawn.target])[foreign].all()


@pytest.mark.parametrize("batch", [1, 2, 9])
@pytest.mark.parametrize("share", [0.3, 1.0])
@pytest.mark.parametrize("distinct", [False, True])
def test_every_target_counts_once(batch, share, distinct):
    drawn = draw_sequences(torch.arange(batch) % 2, Exchange(share=share))
    drawn = drawn.distinct() if distinct else drawn
    torch.testing.assert_close(drawn.target.bincount(drawn.weight).float(), torch.ones(batch))


@pytest.mark.parametrize("sequences", [1, 4])
def test_fixed_shapes_meet_a_share_on_average(sequences):
    torch.manual_seed(0)
    params = Exchange(candidates=2, sequences=sequences, share=0.4, different_grades=True)
    each = [draw_sequences(LABELS, params) for _ in range(2000)]
    assert len({len(drawn.target) for drawn in each}) == 1
    swapped = sum(
        drawn.target.bincount(drawn.weight * (drawn.first != drawn.target)) for drawn in each
    )
    assert (swapped / 2000).tolist() == pytest.approx([0.4 / 2] * 3, abs=0.025)


def test_hybrid_loss_and_its_plain_form():
    logits, labels = torch.randn(6, 3), torch.tensor([0, 1, 2, 0, 1, 2])
    mixed = torch.tensor([True, True, True, False, False, False])
    batch = Exchanged(logits, labels, mixed, torch.rand(6))
    rows = list(zip(*batch, strict=True))
    torch.testing.assert_close(
        hybrid_loss(batch, Loss(epsilon=0.1, alpha=0.4)),
        sum(weight * literal_loss(*row, epsilon=0.1, alpha=0.4) for *row, weight in rows),
    )
    torch.testing.assert_close(
        hybrid_loss(batch, Loss(hybrid=False)),
        sum(weight * literal_loss(row[0], row[1], False, alpha=0) for *row, weight in rows),
    )


def test_the_untouched_target_is_passed_once():
    drawn = draw_sequences(LABELS, Exchange(candidates=2, sequences=4))
    untouched = (drawn.first == drawn.target) & (drawn.second == drawn.target)
    assert len(drawn.target) == 7 * len(LABELS)
    assert drawn.weight[untouched].tolist() == [2 / 8] * len(LABELS)


@pytest.mark.parametrize(("candidates", "sequences"), [(0, 1), (1, 1), (2, 1), (3, 2), (2, 4)])
def test_equal_work_counts_the_sequences_that_are_passed(candidates, sequences):
    torch.manual_seed(0)
    params = Exchange(candidates=candidates, sequences=sequences, share=0.7)
    drawn = draw_sequences(torch.zeros(3000, dtype=torch.long), params).distinct()
    passed = len(drawn.target) / 3000
    assert Recipe(exchange=params).passes_per_case() == pytest.approx(passed, rel=0.03)


def test_a_trial_that_exchanges_on_a_stem_draws_as_many_knees_as_one_that_does_not():
    plain = Recipe().changed({"network.stem": "resnet18", "exchange.candidates": 0})
    assert plain.changed({"exchange.candidates": 4}).with_work_of(plain).train.epoch_share == 1
