"""SSPE-ViT against slow, literal versions."""

import itertools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kneeml.errors import KneemlError
from kneeml.models.sspe.backbone import create_vit
from kneeml.models.sspe.blocks import run_blocks
from kneeml.models.sspe.network import SspeVit
from kneeml.models.sspe.regions import evenly_spaced_tokens, token_regions
from kneeml.workspace.params.xray import Network

SIZE, GRID = 112, 7
CUTS = st.lists(st.floats(0.05, 0.95), min_size=2, max_size=2, unique=True).map(sorted)


def network(backbone="test_vit", **params):
    torch.manual_seed(0)
    made = SspeVit(create_vit(backbone, None, SIZE), Network(**params), classes=2)
    torch.nn.init.normal_(made.head.weight)
    return made


def images(count=3):
    return torch.rand(count, SIZE, SIZE) * 255


def as_backbone_input(net, batch):
    standard = torch.stack([(image - image.mean()) / image.std(correction=0) for image in batch])
    return net.scaling(standard[:, None])


def patches_and_positions(net, batch):
    patches = net.vit.patch_embed.proj(as_backbone_input(net, batch)).flatten(2).mT
    return patches, net.vit.pos_embed[0, -(GRID**2) :]


def explain(tokens, patches, positions):
    """For each token, the one patch and the one position that it is the sum of."""
    sums = (patches[:, None] + positions[None]).flatten(0, 1)
    distance, index = (tokens[:, None] - sums).abs().amax(dim=2).min(dim=1)
    assert distance.max() < 1e-4
    return (index // len(positions)).tolist(), (index % len(positions)).tolist()


@given(st.integers(3, 24), CUTS, CUTS)
def test_a_token_belongs_to_the_region_that_holds_its_centre(grid, rows, columns):
    literal = [
        1
        + 3 * sum((row + 0.5) / grid >= cut for cut in rows)
        + sum((column + 0.5) / grid >= cut for cut in columns)
        for row in range(grid)
        for column in range(grid)
    ]
    assert token_regions(grid, rows, columns).tolist() == literal


def test_thinned_context_reaches_every_side():
    picked = evenly_spaced_tokens(torch.arange(256), 12, grid=16)
    assert len(set(picked.tolist())) == 12
    assert len({(t // 16 // 8, t % 16 // 8) for t in picked.tolist()}) == 4


@pytest.mark.parametrize(
    "backbone",
    [
        "test_vit",
        "vit_tiny_patch16_224",
        "vit_small_patch14_reg4_dinov2",
        "deit3_small_patch16_224",
    ],
)
def test_evaluation_with_all_tokens_is_the_plain_vit(backbone):
    net, batch = network(backbone, head="class").eval(), images()
    plain = net.head(net.vit.forward_features(as_backbone_input(net, batch))[:, 0])
    torch.testing.assert_close(net(batch), plain, atol=2e-3, rtol=1e-3)


def test_sspe_keeps_key_positions_and_permutes_the_rest():
    net, batch = network().train(), images()
    patches, positions = patches_and_positions(net, batch)
    regions = token_regions(GRID, [0.36, 0.77], [0.375, 0.625]).tolist()
    key = [token for token, region in enumerate(regions) if region in (4, 6)]
    rest = [token for token in range(GRID**2) if token not in key]
    permutations = set()
    for image, (keys, context, _) in enumerate(zip(*net.tokenise(batch), strict=True)):
        assert explain(keys, patches[image], positions) == (key, key)
        which, where = explain(context, patches[image], positions)
        assert sorted(which) == sorted(where) == rest
        assert which != where
        permutations.add(tuple(sorted(zip(which, where, strict=True))))
    assert len(permutations) == len(batch)


def test_without_shuffling_training_sees_what_evaluation_sees():
    net, batch = network(shuffle=False), images()
    torch.testing.assert_close(net.train()(batch), net.eval()(batch), atol=1e-4, rtol=1e-4)


def test_thinned_context_is_random_in_training_and_fixed_in_evaluation():
    net, batch = network(context_tokens=5), images(1)
    patches, positions = patches_and_positions(net, batch)

    def context():
        return explain(net.tokenise(batch)[1][0], patches[0], positions)

    drawn = [context()[0] for _ in range(100)]
    assert {len(set(tokens)) for tokens in drawn} == {5}
    assert set().union(*drawn) == set(net.context.tolist())
    net.eval()
    which, where = context()
    assert len(which) == 5
    assert which == where == context()[0]


def test_sinusoids_follow_the_formula():
    table = network(positions="sinusoidal").fixed_positions
    for place, column in [(0, 0), (1, 1), (17, 6), (49, 33)]:
        angle = place / 10_000 ** (2 * (column // 2) / table.shape[1])
        wanted = math.cos(angle) if column % 2 else math.sin(angle)
        assert table[place, column].item() == pytest.approx(wanted, abs=1e-5)


def test_an_empty_key_region_is_refused():
    with pytest.raises(KneemlError, match="key region 4 holds no token"):
        network(row_cuts=[0.51, 0.52])


def test_two_dimensional_positions_are_a_rows_and_a_columns():
    table = network(positions="2d").fixed_positions[1:].view(GRID, GRID, 2, -1)
    assert (table[:, :, 0] == table[:, :1, 0]).all()
    assert (table[:, :, 1] == table[:1, :, 1]).all()
    assert len(table.flatten(0, 1).unique(dim=0)) == GRID**2


def test_relative_bias_depends_on_the_offset_alone():
    bias, places = network(positions="relative").bias, torch.randperm(GRID**2)[:20]
    found = bias(places[None])[0]
    for (i, first), (j, second) in itertools.product(enumerate(places.tolist(), 1), repeat=2):
        down, across = first // GRID - second // GRID + 6, first % GRID - second % GRID + 6
        assert (found[:, i, j] == bias.table.weight[13 * down + across]).all()
    assert not found[:, 0].any()


@pytest.mark.parametrize(
    ("positions", "matters"), [("none", False), ("relative", True), ("2d", True)]
)
def test_shuffling_matters_only_where_there_are_positions(positions, matters):
    net, batch = network(positions=positions), images()
    if net.bias:
        torch.nn.init.normal_(net.bias.table.weight, std=3)
    assert torch.allclose(net.train()(batch), net.eval()(batch), atol=1e-4) != matters


def test_dropping_takes_the_positions_of_some_context_tokens():
    net, batch = network(shuffle=False, drop_positions=0.3).train(), images(20)
    patches, positions = patches_and_positions(net, batch)
    _, context, places = net.tokenise(batch)
    added = context - patches.take_along_dim(places[..., None], dim=1)
    dropped = added.abs().amax(dim=2) < 1e-4
    assert dropped.float().mean() == pytest.approx(0.3, abs=0.06)
    torch.testing.assert_close(added[~dropped], positions[places][~dropped], atol=1e-4, rtol=0)


@pytest.mark.parametrize("read", [1, 9])
def test_the_short_last_block_gives_what_timms_gives_for_those_tokens(read):
    blocks, tokens, bias = network().vit.blocks, torch.randn(2, 20, 64), torch.randn(2, 2, 20, 20)
    whole = tokens
    for block in blocks:
        whole = block(whole, attn_mask=bias)
    torch.testing.assert_close(run_blocks(blocks, tokens, bias, read), whole[:, :read])
