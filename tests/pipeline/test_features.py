"""OARSI features from `data add` to the report, on phantoms."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from kneeml.data.phantoms.xray_anatomy import draw_graded_knee, expose
from kneeml.data.readers.source import PHANTOM_MARK
from kneeml.pipeline.params_file import write_preset, write_values
from kneeml.prediction.packages import load_predictor
from kneeml.registry.card import model_card
from kneeml.registry.store import open_store
from kneeml.registry.versions import Version
from kneeml.runtime.case import Case
from kneeml.workspace import Workspace
from tests.helpers import encode, save
from tests.stages import MODEL_STAGES, command, prepare_data, run_stages

pytestmark = pytest.mark.slow
NAME, SIZE = "knee-oa", 96
MEDIAL, LATERAL, RARE = "osteophyte_tibia_medial", "osteophyte_tibia_lateral", "jsn_lateral"


def write_table(folder):
    """Left knees and right. Some lack a grade, and only training has any of `RARE`."""
    random, rows = np.random.default_rng(0), []
    y, x = (np.indices((SIZE, SIZE), dtype=np.float32) + 0.5) / SIZE
    for number in range(300):
        grade, side = random.choice([0, 2, 2]), "RL"[number % 2]
        density, oarsi = draw_graded_knee(x if side == "R" else 1 - x, y, grade, 1.0, random)
        save(folder / f"{number}.png", encode(np.uint8(255 * expose(density, random))))
        split = ("train", "train", "train", "val", "test")[number % 5]
        row = {"path": f"{number}.png", "kl": grade, "side": side, "split": split}
        row |= {"Spur": oarsi[MEDIAL], LATERAL: oarsi[LATERAL] if number % 7 else ""}
        rows.append(row | {RARE: oarsi[RARE] if split == "train" else "NA"})
    pd.DataFrame(rows).to_csv(folder / "knees.csv", index=False)
    save(folder / PHANTOM_MARK, "")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    write_table(drawn := tmp_path_factory.mktemp("drawn"))
    workspace = Workspace(tmp_path_factory.mktemp("features"))
    write_preset(workspace, "demo")
    write_values(workspace, {"xray.search.trials": 0})
    options = "--name", "own", "--features", "--column", f"{MEDIAL}=Spur"
    command(workspace.root, "data", "add", drawn, *options)
    prepare_data(workspace, "own")
    run_stages(workspace, NAME, *MODEL_STAGES)
    return workspace, drawn


def test_the_gate_the_report_and_the_card_cover_each_feature(trained):
    files = trained[0].model(NAME)
    rows = pd.read_csv(files.report / "predictions.csv")
    figures, page = json.loads(files.metrics.read_text()), files.report / "report.html"
    version = Version.get(open_store(trained[0]), NAME, 1)
    card = model_card(version)
    assert rows[f"{LATERAL}_truth"].isna().any()
    for name in (MEDIAL, LATERAL):
        pairs = rows[[f"{name}_truth", f"{name}_prediction"]].dropna().map(lambda c: int(c[-1]))
        kappa = cohen_kappa_score(*pairs.to_numpy().T, labels=range(4), weights="quadratic")
        assert figures[f"{name}_kappa"] == pytest.approx(kappa)
        assert figures[f"{name}_auc"] > 0.75
        assert f"Figures, for {name}" in page.read_text()
        assert version.gate.outcomes[name] in ("passed", "failed")
        assert f"- {name}: Mean AUC over OARSI-0 to OARSI-3" in card
    assert version.gate.outcomes[RARE] == "warning"
    assert f"{RARE}: no figures" in page.read_text()


def test_adapting_keeps_the_features_answers(trained, tmp_path):
    workspace, drawn = trained
    table = pd.read_csv(drawn / "knees.csv", usecols=["path", "kl", "side", "split"])
    local = table[table["split"] == "test"].assign(path=f"{drawn}/" + table["path"])
    local.to_csv(tmp_path / "local.csv", index=False)
    package = workspace.model(NAME).package
    command(workspace.root, "adapt", package, tmp_path / "local.csv", "--name", "site")
    report = workspace.root / "adaptations/site/report.html"
    assert "Fine-tuning was not tried" in report.read_text()
    adapted = Version.get(open_store(workspace), "site", 1).package()
    case = Case({"image": (drawn / "4.png").read_bytes()})
    before, after = (load_predictor(one).predict(case)[0].also for one in (package, adapted))
    assert after[MEDIAL].probabilities == pytest.approx(before[MEDIAL].probabilities, abs=1e-4)
