"""The gate on real packages in a real registry. Their networks read one patch of pixels."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sqlalchemy import Engine, event

from kneeml.core.key import Key
from kneeml.errors import KneemlError
from kneeml.prediction.packages import load_predictor
from kneeml.prediction.provenance import Reference, save_trained_on
from kneeml.prediction.scoring import score
from kneeml.registry import promotion
from kneeml.registry.history import history
from kneeml.registry.overview import overview
from kneeml.registry.packaging.gate import run_gate
from kneeml.registry.packaging.onnx_export import export_onnx
from kneeml.registry.packaging.package import write_package
from kneeml.registry.promotion import challenge, promote, roll_back
from kneeml.registry.store import aliases, open_store
from kneeml.registry.versions import package_of, register
from kneeml.runtime.bundle import BUNDLE, Bundle
from kneeml.runtime.calibration import Calibration
from kneeml.runtime.case import Case
from kneeml.runtime.settings import NETWORK_FILE, CalibratedTarget, Settings
from kneeml.runtime.xray.prepare import prepare
from kneeml.training.record import RunRecord
from kneeml.workspace.params.schema import Gate
from tests.helpers import crop, reseal, save

GATE = Gate(min_cases=6, margin=0.1)
RECORD = RunRecord(
    "knee-oa",
    {"model.dataset": "d"},
    {"data_path": "data/d", "data_hash": "abc", "hardware": "cpu"},
    run_id="lost",
    history=[{"val_auc": 0.9}],
    best_epoch=1,
)


class ReadsCorner(torch.nn.Module):
    def __init__(self, sign, patch):
        super().__init__()
        self.sign, self.patch = sign, slice(*patch)

    def forward(self, images):
        corner = images[:, self.patch, self.patch].float().mean(dim=(1, 2)) / 32 - 4
        return torch.stack([0 * corner, self.sign * corner], dim=1)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("cases"), []
    for number in range(12):
        knee = crop(number)
        knee[:12, :12] = 255 * (number % 2)
        path = str(save(folder / f"{number}.png", knee))
        rows.append([path, path, f"p{number}", f"d{number}", number % 2])
    return pd.DataFrame(rows, columns=["case", "file_image", "person", "digest", "truth"])


@pytest.fixture
def package(tmp_path, cases):
    def package(name, sign=1.0, phantom=False, trained_on=0, patch=(2, 6)):
        knee, classes = tmp_path / f"{name}-parts", {"KL-0": [0], "KL-2": [2]}
        knee.mkdir()
        example = torch.zeros(2, 224, 224, dtype=torch.uint8)
        export_onnx(network := ReadsCorner(sign, patch), example, ["logits"], knee / NETWORK_FILE)
        calibration = Calibration(1.0, [0, 0], 0.5)
        settings = Settings(
            "xray",
            [CalibratedTarget("grade", classes, calibration=calibration)],
            {"size": 224},
            phantom,
        )
        files = [{"image": Path(path).read_bytes()} for path in cases["file_image"]]
        arrays = np.stack([prepare(Case(file), {"size": 224})[0].array for file in files])
        stated = network(torch.tensor(arrays)).softmax(dim=1)[:, 1].tolist()
        Reference(dict(zip(cases["digest"], stated, strict=True)), {}).save(knee)
        save_trained_on(cases[:trained_on], knee, Key(b"secret"))
        write_package(Bundle.seal(knee, settings), tmp_path / name)
        return tmp_path / name

    return package


def test_a_registrys_life(workspace, package, cases):
    client = open_store(workspace)

    def submit(folder):
        version = register(client, "knee-oa", folder, RECORD)
        challenge(client, version, cases, GATE)
        return client.get_model_version("knee-oa", version.version).tags

    drawn = package("drawn", phantom=True)
    submit(drawn)
    submit(drawn)
    assert aliases(client, "knee-oa") == {"champion": "1"}
    assert submit(package("bad", sign=-1.0))["gate.floor"].startswith("failed")
    assert aliases(client, "knee-oa") == {"champion": "1", "challenger": "2"}
    assert "The gate's floor check failed" in client.get_model_version("knee-oa", "2").description
    submit(package("real"))
    assert aliases(client, "knee-oa") == {"champion": "3", "previous": "1", "challenger": "2"}
    assert "never replaces" in submit(drawn)["gate.champion"]
    assert "+0.0000 against the champion on 12" in submit(package("equal", 2.0))["gate.champion"]
    assert aliases(client, "knee-oa")["champion"] == "4"
    assert "AUC for KL-2 against KL-0, on validation data" in "".join(overview(client))

    assert roll_back(client, "knee-oa", "too sure") == "3"
    assert aliases(client, "knee-oa").items() >= {"champion": "3", "previous": "1"}.items()
    assert not challenge(client, client.get_model_version("knee-oa", "4"), cases, GATE)
    assert [(c.version, c.why) for c in history(client, "knee-oa")][-1] == ("3", "too sure")

    def force(number):
        promote(client, client.get_model_version("knee-oa", number), cases, GATE, "why", True)

    with pytest.raises(KneemlError, match="phantoms never"):
        force("1")
    for number in ("1", "4"):
        damaged = package_of(client, client.get_model_version("knee-oa", number))
        (damaged / BUNDLE / NETWORK_FILE).write_bytes(b"")
    with pytest.raises(KneemlError, match="cannot be forced"):
        force("4")
    with pytest.raises(KneemlError, match="has changed"):
        roll_back(client, "knee-oa", "")
    assert aliases(client, "knee-oa")["champion"] == "3"


def test_a_rollback_stands_whether_a_version_is_in_the_gate_or_it_is_interrupted(
    workspace, package, cases, monkeypatch
):
    client, opponents = open_store(workspace), []
    one, two, three = (
        register(client, "knee-oa", package(f"v{sign}", float(sign)), RECORD) for sign in (1, 2, 3)
    )
    assert all(challenge(client, version, cases, GATE) for version in (one, two))

    def gate_during_a_rollback(new, old, *rest):
        if not opponents:
            assert roll_back(open_store(workspace), "knee-oa", "too sure") == "1"
        opponents.append(old)
        return run_gate(new, old, *rest)

    monkeypatch.setattr(promotion, "run_gate", gate_during_a_rollback)
    assert challenge(client, three, cases, GATE)
    assert opponents == [package_of(client, two), package_of(client, one)]
    assert aliases(client, "knee-oa") == {"champion": "3", "previous": "1"}

    def interrupt(_connection, _cursor, statement, values, *_):
        if statement.startswith("INSERT") and "history." in str(values):
            raise KeyboardInterrupt

    event.listen(Engine, "before_cursor_execute", interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            roll_back(client, "knee-oa", "")
    finally:
        event.remove(Engine, "before_cursor_execute", interrupt)
    assert roll_back(client, "knee-oa", "") == "1"
    assert aliases(client, "knee-oa") == {"champion": "1"}
    changes = [(change.replaced, change.version) for change in history(client, "knee-oa")]
    assert changes == [("", "1"), ("1", "2"), ("2", "1"), ("1", "3"), ("3", "1")]
    assert not challenge(client, three, cases, GATE)


def test_knees_that_either_model_trained_on_are_not_compared(package, cases):
    verdicts = run_gate(package("new", trained_on=2), package("old", trained_on=4), cases, GATE)
    assert "0 of 10 validation" in verdicts["answers"].detail
    assert "on 8 cases" in verdicts["champion"].detail


def test_a_changed_package_fails(package, cases):
    folder = package("changed")
    (folder / BUNDLE / NETWORK_FILE).write_bytes(b"")
    assert not run_gate(folder, None, cases, GATE)["intact"].passed


def failures(folder, cases, **params):
    verdicts = run_gate(folder, None, cases, GATE.model_copy(update=params))
    return {check for check, verdict in verdicts.items() if not verdict.passed}


def test_broken_preprocessing_fails_even_where_the_auc_survives_it(package, cases):
    (code,) = (folder := package("broken")).glob("code/*/runtime/xray/prepare.py")
    code.write_text(code.read_text().replace('"L" else crop,', '"L" else crop // 4 * 3,'))
    reseal(folder)
    assert failures(folder, cases) == {"preprocessing"}


def test_a_jumpy_or_slow_model_fails(package, cases):
    folder = package("jumpy", patch=(11, 16), sign=4.0)
    assert {"stability", "latency"} <= failures(folder, cases, max_seconds=1e-6)


def test_a_package_answers_after_another_with_its_code_is_gone(package, cases):
    first, second = package("first"), package("second")
    load_predictor(first)
    shutil.rmtree(first)
    assert set(score(load_predictor(second), cases)["status"]) == {"ok"}
