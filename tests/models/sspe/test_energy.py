"""Energy normalisation: against a literal version, and under a scanner's processing."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter
from scipy.ndimage import gaussian_filter

from kneeml.models.layers import standardise
from kneeml.models.sspe.energy import EnergyNormalisation
from kneeml.registry.packaging.onnx_export import check_agreement, export_onnx
from kneeml.runtime.sessions import open_session
from tests.models.sspe.test_band_and_stem import KINDS, objective_of

SHAPE = (96, 224)


def texture(seed):
    """Detail at every scale, and more of it the coarser it is, as on a radiograph."""
    noise = np.random.default_rng(seed).normal(size=(4, *SHAPE))
    grey = sum(s**1.5 * gaussian_filter(n, s) for n, s in zip(noise, (1, 2, 4, 16), strict=True))
    return np.uint8(128 + 20 * grey / grey.std())


def batch(image):
    return torch.tensor(np.array(image))[None]


def test_it_matches_a_literal_version():
    image = texture(0)

    def blur(pixels, deviation):
        return gaussian_filter(pixels, deviation, mode="constant", truncate=8)

    fine, middle, coarse = (
        blur(image - image.mean(), deviation) / blur(np.ones(SHAPE), deviation)
        for deviation in (1.2, 2.4, 4.8)
    )
    total = sum(
        strength * scale / np.sqrt(np.mean(scale[19:77, 28:196] ** 2))
        for strength, scale in [(0.12, fine - middle), (0.18, middle - coarse), (1, coarse)]
    )
    got = EnergyNormalisation(*SHAPE)(batch(image))[0]
    assert got.numpy() == pytest.approx((total - total.mean()) / total.std(), abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "change", [ImageFilter.GaussianBlur(1), ImageFilter.UnsharpMask(2, 150, 0)]
)
def test_blurring_and_sharpening_change_it_far_less_than_a_standardised_image(change, seed):
    image = Image.fromarray(texture(seed))
    plain, normalised = (
        (normalise(batch(image.filter(change))) - normalise(batch(image))).std()
        for normalise in (standardise, EnergyNormalisation(*SHAPE))
    )
    assert normalised < plain / 3


def test_an_image_depends_on_neither_its_batch_nor_the_precision():
    normalise, image = EnergyNormalisation(*SHAPE), batch(texture(0))
    with torch.autocast("cpu", torch.bfloat16):
        together = normalise(torch.cat([image, torch.zeros_like(image)]))
    assert torch.allclose(together[:1], normalise(image), atol=1e-5)
    assert not together[1].any()


@pytest.mark.parametrize("kind", [KINDS["patches"], KINDS["cnn"], {"kind": "siamese"}])
def test_every_kind_of_network_then_overlooks_the_finest_detail(kind):
    images = batch(np.resize(texture(0), (128, 128))).float()
    grainy = images + 20 * (-1) ** (torch.arange(128)[:, None] + torch.arange(128))
    plain, normalised = (
        (objective(grainy)[0] - objective(images)[0]).abs().max()
        for objective in (objective_of(**kind, normalise_energy=on).eval() for on in (False, True))
    )
    assert normalised < plain / 10


@pytest.mark.slow
def test_it_is_exported(tmp_path):
    objective = objective_of(**KINDS["cnn"], normalise_energy=True)
    images = torch.randint(256, (2, 128, 128), dtype=torch.uint8)
    export_onnx(objective, images, objective.outputs, tmp_path / "network.onnx")
    check_agreement(objective, open_session(tmp_path / "network.onnx", 1), images)
