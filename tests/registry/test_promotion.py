"""The gate on real models in a real registry. Their networks read one patch of pixels."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from scipy.special import expit
from sqlalchemy import Engine, event

from kneeml.core.key import Key
from kneeml.errors import KneemlError
from kneeml.evaluation.adapted_gate import AgainstParent
from kneeml.evaluation.gate_rules import Verdict
from kneeml.prediction.packages import STARTER, load_predictor, settings_of
from kneeml.prediction.provenance import input_keys, save_trained_on
from kneeml.prediction.reference import Reference
from kneeml.prediction.scoring import one_per_case, score
from kneeml.registry import promotion
from kneeml.registry.card import model_card
from kneeml.registry.champion import peek_state
from kneeml.registry.overview import overview
from kneeml.registry.packaging import gate, trial
from kneeml.registry.packaging.gate import run_gate
from kneeml.registry.packaging.package import write_package
from kneeml.registry.promotion import AGAINST_PARENT, challenge, promote, roll_back
from kneeml.registry.store import open_store
from kneeml.registry.versions import Version, register
from kneeml.runtime.bundle import BUNDLE, Bundle
from kneeml.runtime.calibration import Calibration
from kneeml.runtime.case import Case
from kneeml.runtime.settings import NETWORK_FILE, CalibratedTarget, Settings
from kneeml.runtime.xray.prepare import prepare
from kneeml.training.record import RunRecord
from kneeml.workspace.params.schema import Gate
from tests.helpers import crop, reseal, save

WHERE = {"side": "R", "box": "0 0 224 224"}
"""Given, since finding the knee would take most of the time."""
GATE = Gate(min_cases=6, margin=0.1)
RECORD = RunRecord(
    "knee-oa",
    {"model.dataset": "d"},
    {"data_path": "data/d", "data_hash": "abc", "hardware": "cpu"},
    run_id="lost",
    history=[{"val_auc": 0.9}],
    best_epoch=1,
)


NETWORK = """<ir_version: 9, opset_import: ["": 17]>
patch (uint8[N, 224, 224] images) => (float[N, 2] logits) <
    int64[2] starts = {{{start}, {start}}}, int64[2] ends = {{{end}, {end}}},
    int64[2] axes = {{1, 2}}, float middle = {{128}}, float[1, 2] weights = {{0, {slope}}}
> {{
    patch = Slice(images, starts, ends, axes)
    pixels = Cast<to = 1>(patch)
    means = ReduceMean<axes = [1, 2], keepdims = 1>(pixels)
    flat = Flatten(means)
    centred = Sub(flat, middle)
    logits = MatMul(centred, weights)
}}"""


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    """A fresh process takes seconds to load MLflow. One test undoes this."""

    def score_here(package, cases):
        return one_per_case(score(load_predictor(package), cases))

    monkeypatch.setattr(gate, "score_alone", score_here)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("cases"), []
    for number in range(12):
        knee = crop(number)
        knee[:12, :12] = 255 * (number % 2)
        path = str(save(folder / f"{number}.png", knee))
        rows.append([path, path, f"p{number}", f"d{number}", number % 2])
    return pd.DataFrame(rows, columns=["case", "file_image", "person", "digest", "truth"]).assign(
        **WHERE
    )


@pytest.fixture(scope="module")
def arrays(cases):
    files = [{"image": Path(path).read_bytes()} for path in cases["file_image"]]
    return np.stack([prepare(Case(file, WHERE), {"size": 224})[0].array for file in files])


@pytest.fixture
def package(tmp_path, cases, arrays):
    def package(name, sign=1.0, phantom=False, trained_on=0, patch=(2, 6), with_code=False):
        """Without code, it is a bundle alone, as the starter is."""
        knee = tmp_path / f"{name}-parts" if with_code else tmp_path / name / BUNDLE
        knee.mkdir(parents=True)
        start, end = patch
        network = NETWORK.format(start=start, end=end, slope=sign / 32)
        onnx.save(onnx.parser.parse_model(network), knee / NETWORK_FILE)
        classes, calibration = {"KL-0": [0], "KL-2": [2]}, Calibration(1.0, [0, 0], 0.5)
        target = CalibratedTarget("grade", classes, calibration=calibration)
        stated = expit(sign * (arrays[:, start:end, start:end].mean(axis=(1, 2)) / 32 - 4))
        Reference(dict(zip(input_keys(cases), stated.tolist(), strict=True)), {}).save(knee)
        save_trained_on(cases[:trained_on], knee, Key(b"secret"))
        bundle = Bundle.seal(knee, Settings("xray", [target], {"size": 224}, phantom))
        if with_code:
            write_package(bundle, tmp_path / name)
        return tmp_path / name

    return package


def test_a_registrys_life(store, package, cases):
    def submit(folder):
        version = register(store, "knee-oa", folder, RECORD)
        challenge(version, cases, GATE)
        return store.get_model_version("knee-oa", version.number).tags

    drawn = package("drawn", phantom=True)
    submit(drawn)
    submit(drawn)
    assert store.aliases("knee-oa") == {"champion": "1"}
    assert submit(package("bad", sign=-1.0))["gate.floor"].startswith("failed")
    assert store.aliases("knee-oa") == {"champion": "1", "challenger": "2"}
    assert "The gate's floor check failed" in store.get_model_version("knee-oa", "2").description
    submit(package("real"))
    assert store.aliases("knee-oa") == {"champion": "3", "previous": "1", "challenger": "2"}
    assert "never replaces" in submit(drawn)["gate.champion"]
    assert "+0.0000 against the champion on 12" in submit(package("equal", 2.0))["gate.champion"]
    assert store.aliases("knee-oa")["champion"] == "4"
    card = store.get_model_version("knee-oa", "4").description
    assert "by their AUC for KL-2 against KL-0. On validation data, this one's is 1.000" in card
    assert "AUC for KL-2 against KL-0, on validation data" in "".join(overview(store))

    assert roll_back(store, "knee-oa", "too sure") == "3"
    assert store.aliases("knee-oa").items() >= {"champion": "3", "previous": "1"}.items()
    assert not challenge(Version.get(store, "knee-oa", "4"), cases, GATE)
    assert [(c.version, c.why) for c in peek_state(store, "knee-oa").history][-1] == (
        "3",
        "too sure",
    )

    def force(number):
        promote(Version.get(store, "knee-oa", number), cases, GATE, "why", True)

    with pytest.raises(KneemlError, match="phantoms never"):
        force("1")
    for number in ("1", "4"):
        damaged = Version.get(store, "knee-oa", number).package()
        (damaged / BUNDLE / NETWORK_FILE).write_bytes(b"")
    with pytest.raises(KneemlError, match="cannot be forced"):
        force("4")
    with pytest.raises(KneemlError, match="has changed"):
        roll_back(store, "knee-oa", "")
    assert store.aliases("knee-oa")["champion"] == "3"


def test_a_rollback_stands_whether_a_version_is_in_the_gate_or_it_is_interrupted(
    workspace, store, package, cases, monkeypatch
):
    opponents = []
    one, two, three = (
        register(store, "knee-oa", package(f"v{sign}", float(sign)), RECORD) for sign in (1, 2, 3)
    )
    assert all(challenge(version, cases, GATE) for version in (one, two))

    def gate_during_a_rollback(new, old, *rest):
        if not opponents:
            assert roll_back(open_store(workspace), "knee-oa", "too sure") == "1"
        opponents.append(old)
        return run_gate(new, old, *rest)

    monkeypatch.setattr(promotion, "run_gate", gate_during_a_rollback)
    assert challenge(three, cases, GATE)
    assert opponents == [two.package(), one.package()]
    assert store.aliases("knee-oa") == {"champion": "3", "previous": "1"}

    def interrupt(_connection, _cursor, statement, values, *_):
        if statement.startswith("INSERT") and "history." in str(values):
            raise KeyboardInterrupt

    event.listen(Engine, "before_cursor_execute", interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            roll_back(store, "knee-oa", "")
    finally:
        event.remove(Engine, "before_cursor_execute", interrupt)
    assert roll_back(store, "knee-oa", "") == "1"
    assert store.aliases("knee-oa") == {"champion": "1"}
    changes = [(change.replaced, change.version) for change in peek_state(store, "knee-oa").history]
    assert changes == [("", "1"), ("1", "2"), ("2", "1"), ("1", "3"), ("3", "1")]
    assert not challenge(three, cases, GATE)


def test_an_adapted_version_answers_to_its_parent_and_to_a_better_champion(store, package, cases):
    def adapted(sign, parent="elsewhere", better=True, **traits):
        version = register(store, "knee-oa", package(f"v{sign}", sign), RECORD)
        verdicts = {"parent": Verdict(better, "measured by adapt")}
        version.tag({AGAINST_PARENT: AgainstParent(parent, verdicts, **traits).to_json()})
        challenge(version, cases, GATE)
        return version

    worse = adapted(0.1, better=False)
    assert list(worse.gate.having("failed")) == ["parent"]
    with pytest.raises(KneemlError, match="parent failed: measured by adapt"):
        promote(worse, cases, GATE, "", False)
    champion = adapted(2.0)
    assert list(adapted(0.2).gate.having("failed")) == ["champion"]
    idle = adapted(2.1, champion.tags["model_id"], adds_nothing=True)
    assert "adds nothing" in idle.gate.having("failed")["champion"]
    assert champion.is_champion()
    assert adapted(0.3, champion.tags["model_id"], sets_point=True).is_champion()


def test_small_losses_do_not_add_up_past_the_margin(store, package, cases, monkeypatch):
    monkeypatch.setattr(gate, "STEADINESS_CASES", 2)

    def challenged(misread):
        """Its held-out answers rank one healthy knee above so many of the six others."""
        folder = package(f"v{misread}")
        stated = np.where(cases["truth"], 0.6 + cases.index / 100, 0.1)
        stated[0] = 0.6 + misread / 50
        held_out = dict(zip(input_keys(cases), np.c_[1 - stated, stated].tolist(), strict=True))
        replace(Reference.load(folder), held_out=held_out).save(folder / BUNDLE)
        Bundle.seal(folder / BUNDLE, settings_of(folder))
        version = register(store, "knee-oa", folder, RECORD)
        challenge(version, cases, Gate(min_cases=6, margin=0.11, max_calibration_error=1.0))
        return version

    versions = [challenged(misread) for misread in range(5)]
    assert [version.tags.get("trails") for version in versions] == [None, "1", "1", "1", None]
    assert list(versions[4].gate.having("failed")) == ["erosion"]
    assert versions[3].is_champion()


def test_knees_that_either_model_trained_on_are_not_compared(package, cases):
    verdicts = run_gate(package("new", trained_on=2), package("old", trained_on=4), cases, GATE)
    assert "0 of 10 validation" in verdicts["answers"].detail
    assert "on 8 cases" in verdicts["champion"].detail


def test_a_broken_champion_fails_the_challenger_until_it_is_restored(package, cases):
    ((old := package("old")) / BUNDLE / NETWORK_FILE).write_bytes(b"")
    verdict = run_gate(package("new"), old, cases, GATE)["champion"]
    assert (verdict.passed, verdict.final) == (False, False)
    assert "the champion is broken" in verdict.detail


def test_a_changed_package_fails(package, cases):
    folder = package("changed")
    (folder / BUNDLE / NETWORK_FILE).write_bytes(b"")
    assert not run_gate(folder, None, cases, GATE)["intact"].passed


def failures(folder, cases, **params):
    verdicts = run_gate(folder, None, cases, GATE.model_copy(update=params))
    return {check for check, verdict in verdicts.items() if not verdict.passed}


def test_broken_preprocessing_fails_even_where_the_auc_survives_it(package, cases, monkeypatch):
    monkeypatch.setattr(gate, "score_alone", trial.score_alone)
    (code,) = (folder := package("broken", with_code=True)).glob("code/*/runtime/xray/prepare.py")
    code.write_text(
        code.read_text() + "_cut = cut\ndef cut(*given): return _cut(*given) // 4 * 3\n"
    )
    reseal(folder)
    assert failures(folder, cases) == {"preprocessing"}


def test_a_jumpy_or_slow_model_fails(package, cases):
    folder = package("jumpy", patch=(11, 16), sign=4.0)
    strict = {"max_seconds": 1e-6, "max_instability": 0.0}
    assert {"stability", "latency"} <= failures(folder, cases, **strict)
    assert failures(package("steady"), cases, **strict) == {"latency"}


def test_a_jumpy_model_may_replace_only_a_champion_that_is_as_jumpy(package, cases):
    strict = GATE.model_copy(update={"max_instability": 0.0})
    jumpy, same = (package(name, patch=(11, 16), sign=4.0) for name in ("jumpy", "same"))
    assert run_gate(jumpy, same, cases, strict)["stability"].outcome == "warning"
    verdict = run_gate(jumpy, package("steady"), cases, strict)["stability"]
    assert not verdict.passed
    assert verdict.detail.endswith("raise gate.max_instability")


def test_a_package_answers_after_another_with_its_code_is_gone(package, cases):
    first, second = package("first", with_code=True), package("second", with_code=True)
    load_predictor(first)
    shutil.rmtree(first)
    assert set(score(load_predictor(second), cases)["status"]) == {"ok"}


@pytest.mark.parametrize("tag", ["adapted_from", "start_from"])
def test_a_card_names_the_model_that_its_network_began_from(store, package, tag):
    section = RunRecord.load(STARTER / BUNDLE / "run.json").section
    tags = RECORD.tags | {tag: "starter (abc)", "kneeml": "0.3.0"}
    record = replace(RECORD, params=RECORD.params | {"adapt.way": "x"}, tags=tags, section=section)
    card = model_card(register(store, "knee-oa", package("child"), record))
    assert "with pretrained weights from kneeml model starter (abc)." in card
    assert section["recipe"]["network"]["weights"] not in card
