"""The gate on real packages in a real registry. Their networks read one patch of pixels."""

import numpy as np
import pandas as pd
import pytest
import torch

from kneeml.params.schema import Gate
from kneeml.registry.contents import KNEE, save_trained_on
from kneeml.registry.export import export_onnx
from kneeml.registry.gate import judge_floor, judge_pairs, run_gate
from kneeml.registry.package import write_package
from kneeml.registry.promotion import challenge
from kneeml.registry.record import RunRecord
from kneeml.registry.store import aliases, open_store
from kneeml.registry.versions import register
from kneeml.serving.settings import NETWORK_FILE, Settings
from tests.helpers import crop, save

RECORD = RunRecord(
    "knee-oa",
    {"model.dataset": "d"},
    {"data_path": "data/d", "data_hash": "abc", "hardware": "cpu"},
    run_id="lost",
    history=[{"val_auc": 0.9}],
    best_epoch=1,
)


class ReadsCorner(torch.nn.Module):
    def __init__(self, sign):
        super().__init__()
        self.sign = sign

    def forward(self, images):
        corner = images[:, 2:6, 2:6].float().mean(dim=(1, 2)) / 255
        return torch.stack([0 * corner, self.sign * corner], dim=1)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("cases"), []
    for number in range(12):
        knee = crop(number)
        knee[:8, :8] = 255 * (number % 2)
        path = str(save(folder / f"{number}.png", knee))
        rows.append([path, path, f"p{number}", f"d{number}", number % 2])
    return pd.DataFrame(rows, columns=["case", "file_image", "person", "digest", "truth"])


@pytest.fixture
def package(tmp_path, cases):
    def package(name, sign=1.0, phantom=False, trained_on=0):
        knee, classes = tmp_path / f"{name}-parts", {"KL-0": [0], "KL-2": [2]}
        knee.mkdir()
        example = torch.zeros(2, 224, 224, dtype=torch.uint8)
        export_onnx(ReadsCorner(sign), example, ["logits"], knee / NETWORK_FILE)
        Settings("xray", "grade", classes, {"size": 224}, 1.0, [0, 0], 0.5, phantom).save(knee)
        save_trained_on(cases[:trained_on], knee)
        write_package(knee, tmp_path / name)
        return tmp_path / name

    return package


def test_a_registrys_life(workspace, package, cases):
    client = open_store()

    def submit(folder):
        version = register(client, "knee-oa", folder, RECORD)
        challenge(client, version, cases, Gate())
        return client.get_model_version("knee-oa", version.version).tags

    drawn = package("drawn", phantom=True)
    submit(drawn)
    submit(drawn)
    assert aliases(client, "knee-oa") == {"champion": "1"}
    assert submit(package("bad", sign=-1.0))["gate.floor"].startswith("failed")
    assert aliases(client, "knee-oa") == {"champion": "1", "challenger": "2"}
    submit(package("real"))
    assert aliases(client, "knee-oa") == {"champion": "3", "previous": "1"}
    assert "never replaces" in submit(drawn)["gate.champion"]
    assert "+0.0000 against the champion on 12" in submit(package("equal", 2.0))["gate.champion"]
    assert aliases(client, "knee-oa")["champion"] == "4"


def test_knees_that_the_champion_trained_on_are_not_compared(package, cases):
    verdicts = run_gate(package("new"), package("old", trained_on=4), cases, Gate())
    assert "on 8 cases" in verdicts["champion"].detail


def test_a_changed_package_fails(package, cases):
    folder = package("changed")
    (folder / KNEE / NETWORK_FILE).write_bytes(b"")
    assert not run_gate(folder, None, cases, Gate())["intact"].passed


def scored(count, challenger, champion, shared_noise):
    random = np.random.default_rng(0)
    truth, (first, second) = np.arange(count) % 2, random.normal(size=(2, count))
    scores = {
        "challenger": challenger * truth + first,
        "champion": champion * truth + (first if shared_noise else second),
    }
    return pd.DataFrame({"truth": truth, "person": np.arange(count), **scores})


def test_the_paired_rule():
    assert judge_pairs(scored(400, 2.1, 2, True), Gate()).passed
    assert not judge_pairs(scored(400, 1.95, 2, True), Gate()).passed
    lucky = judge_pairs(scored(30, 1.5, 1, False), Gate())
    assert lucky.detail.startswith("AUC +")
    assert not lucky.passed


def test_an_undefined_auc_never_passes():
    one_class = scored(20, 5, 0, True).assign(truth=1)
    assert not judge_floor(one_class, Gate()).passed
    assert not judge_pairs(one_class, Gate()).passed
