"""OARSI grades beside KL, from the loss to a bundle's answers."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch.nn.functional import cross_entropy

from kneeml.core.target import OARSI_TARGETS, Target
from kneeml.data.arrays import Arrays
from kneeml.data.phantoms.xray_anatomy import draw_graded_knee, expose
from kneeml.models.create import create_objective
from kneeml.models.sspe.further import mirrored_labels
from kneeml.registry.packaging.bundling import make_bundle
from kneeml.runtime.calibration import Calibration
from kneeml.runtime.case import Case
from kneeml.runtime.predictor import Predictor
from kneeml.runtime.settings import CalibratedTarget, Settings
from kneeml.workspace.params.xray import FilmAugment, Xray
from tests.helpers import encode

PAIR = ["osteophyte_tibia_medial", "osteophyte_tibia_lateral"]
STILL = dict.fromkeys(FilmAugment.model_fields, 0.0)
IMAGES = torch.rand(3, 64, 64, generator=torch.Generator().manual_seed(0)) * 255
LABELS = torch.tensor([[0, 0, 1], [1, 2, -1], [1, 3, 0]])


def objective(also=PAIR, candidates=0, mirror=0.0, size=64, **network):
    torch.manual_seed(0)
    recipe = {
        "network": {"backbone": "test_vit", "shuffle": False} | network,
        "exchange": {"candidates": candidates},
        "augment": STILL | {"mirror": mirror},
    }
    return create_objective(Xray(preprocess={"size": size}, recipe=recipe), [[0], [1]], also=also)


def further_loss(made, seed=0):
    """What the features add to the loss."""
    losses = []
    for labels in (LABELS, LABELS.masked_fill(torch.arange(3) > 0, -1)):
        torch.manual_seed(seed)
        losses.append(made.loss(IMAGES, labels).item())
    return losses[0] - losses[1]


def with_random_heads(made):
    for head in made.network.also.values():
        torch.nn.init.normal_(head.severity.weight, std=0.5)
    return made


def literal_loss(logits, medial, lateral):
    given = [(row, grade) for row, grade in zip(logits, (medial, lateral), strict=True)]
    return sum(cross_entropy(row, grade).item() for row, grade in given if grade >= 0) / 2


@pytest.mark.parametrize("network", [{}, {"head": "class"}, {"kind": "siamese"}])
def test_further_heads_leave_the_rest_of_the_network_as_it_is(network):
    plain, more = objective([], **network).eval(), objective(**network).eval()
    added = more.state_dict().keys() - plain.state_dict().keys()
    assert {key.split(".")[2] for key in added} == set(PAIR)
    assert {more.depth(key) for key in added} == {0}
    assert plain.outputs == ("logits",)
    torch.nn.init.normal_(plain.network.head.weight)
    more.load_state_dict(plain.state_dict(), strict=False)
    assert torch.allclose(more(IMAGES)[0], plain(IMAGES)[0], atol=1e-4)
    assert [logits.shape[1] for logits in more(IMAGES)] == [2, 4, 4]


def test_mirroring_swaps_the_compartments_and_hides_a_grade_without_an_opposite():
    labels, is_mirrored = torch.tensor([[1, 2, 3]] * 2), torch.tensor([False, True])
    swapped = mirrored_labels(labels, [*PAIR, "jsn_medial"], is_mirrored)
    assert swapped.tolist() == [[1, 2, 3], [2, 1, -1]]


def test_the_loss_gives_a_mirrored_knee_the_opposite_grades():
    made = with_random_heads(objective(mirror=0.5))
    torch.manual_seed(0)
    is_mirrored = torch.rand(3) < 0.5
    assert 0 < is_mirrored.sum() < 3
    expected = []
    for image, (_, medial, lateral), flips in zip(IMAGES, LABELS, is_mirrored, strict=True):
        logits = [row[0] for row in made((image.flip(1) if flips else image)[None])[1:]]
        expected.append(literal_loss(logits, *((lateral, medial) if flips else (medial, lateral))))
    assert further_loss(made) == pytest.approx(np.mean(expected), rel=1e-3)


@pytest.mark.parametrize("key_regions", [[4, 6], [6, 4]])
def test_an_exchanged_compartment_brings_its_own_grade(key_regions):
    made = with_random_heads(objective(candidates=2, key_regions=key_regions))
    network, expected = made.network, []
    key, context, places = network.tokenise(IMAGES)
    for target, other in [(t, o) for t in range(3) for o in range(3) if t != o]:
        for left, right in [(a, b) for a in (target, other) for b in (target, other)]:
            keys = torch.where((network.key_region == 4)[:, None], key[left], key[right])
            logits = network.classify(keys[None], context[[target]], places[[target]])[0]
            expected.append(literal_loss(logits[2:].split(4), LABELS[right, 1], LABELS[left, 2]))
    assert further_loss(made) == pytest.approx(np.mean(expected), rel=1e-3)


def test_a_tiny_model_learns_the_side_of_an_osteophyte_and_its_bundle_answers_it(tmp_path):
    random, size = np.random.default_rng(0), 64
    y, x = (np.indices((size, size), dtype=np.float32) + 0.5) / size
    grades = random.choice([0, 2, 2, 2], 360)
    knees = [draw_graded_knee(x, y, grade, 1.0, random) for grade in grades]
    crops = np.array([255 * expose(density, random) for density, _ in knees]).astype(np.uint8)
    oarsi = pd.DataFrame([graded for _, graded in knees])[PAIR]
    labels = torch.tensor(np.c_[grades // 2, oarsi])
    labels[::4, 1:] = -1

    made = objective(kind="siamese", mirror=0.3)
    optimiser = torch.optim.Adam(made.parameters(), 3e-3)
    for _ in range(80):
        batch = torch.randint(240, (16,))
        optimiser.zero_grad()
        made.loss(torch.tensor(crops)[batch], labels[batch]).backward()
        optimiser.step()

    np.save(tmp_path / "arrays.npy", crops)
    cases = oarsi.astype(str).add_prefix("label_").assign(truth=grades // 2, row=oarsi.index)
    cases = cases.assign(digest=cases["row"].astype(str), person=cases["row"].astype(str))
    targets = [Target("grade", {"KL-0": [0], "KL-2": [2]}), *map(OARSI_TARGETS.get, PAIR)]
    unfitted = [CalibratedTarget.of(one, Calibration(1, [], None, median=True)) for one in targets]
    settings = Settings("xray", unfitted, {"size": size}, phantom=True)
    (folder := tmp_path / "bundle").mkdir()
    arrays = Arrays(tmp_path / "arrays.npy")
    bundle, _ = make_bundle(folder, settings, [made], arrays, cases[:240], cases[240:300])

    # Among KL-2 knees, the KL grade says nothing of the side.
    tested, predictor = np.flatnonzero(grades[300:]) + 300, Predictor(bundle, 1)
    options = {"side": "R", "box": f"0 0 {size} {size}"}
    answers = [predictor.predict(Case({"image": encode(crops[n])}, options))[0] for n in tested]
    rows = pd.DataFrame([answer.row(predictor.columns) for answer in answers])
    for name in PAIR:
        truth = oarsi[name].to_numpy()[tested]
        assert roc_auc_score(truth > 0, -rows[f"{name}_probability_OARSI-0"]) > 0.95
        assert (rows[f"{name}_prediction"] == [f"OARSI-{grade}" for grade in truth]).mean() > 0.8
        assert rows.filter(like=f"{name}_probability_").sum(axis=1).to_numpy() == pytest.approx(1)
        assert f"{name}_threshold" not in rows
