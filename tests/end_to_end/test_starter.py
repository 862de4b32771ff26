"""The shipped model, in a folder that is no workspace."""

import json

import numpy as np
import pandas as pd
import pytest

import kneeml
from kneeml.prediction.packages import CARD_FILE, STARTER
from tests.end_to_end.shell import INSTALLED, as_text, run, served
from tests.films import film
from tests.helpers import crop, encode, save
from tests.stages import command


@pytest.fixture(scope="module")
def starter(tmp_path_factory):
    return kneeml.load_model("starter", tmp_path_factory.mktemp("empty"))


def test_one_command_writes_a_table_and_a_page(tmp_path):
    save(tmp_path / "films/<b>.png", film()[0])
    save(tmp_path / "films/broken.png", b"hello")
    words = "kneeml predict starter films/ -o grades.csv --page grades.html"
    run(tmp_path, *words.split(), **INSTALLED)
    rows = pd.read_csv(tmp_path / "grades.csv")
    assert list(rows["status"]) == ["ok", "ok", "refused"]
    each = rows.filter(like="probability_")[:2].to_numpy()
    assert list(rows["expected_grade"][:2]) == pytest.approx(each @ range(5), abs=1e-3)
    assert list(rows["kl2_or_worse"][:2]) == pytest.approx(each[:, 2:].sum(axis=1), abs=1e-3)
    page = (tmp_path / "grades.html").read_text()
    assert "&lt;b&gt;.png" in page
    assert page.count("<img") >= 2
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"films", "grades.csv", "grades.html"}


def test_it_is_small_and_its_card_is_its_own(starter):
    assert sum(path.stat().st_size for path in STARTER.rglob("*")) < 25_000_000
    assert starter.id in (STARTER / CARD_FILE).read_text()


@pytest.mark.slow
def test_it_grades_real_knees_and_warns_once_of_another_kind(starter, real_data, caplog):
    knees = sorted(real_data.glob("kneeKL224/val/*/*.png"))[::16]
    truth = [int(path.parent.name) for path in knees]
    grades = starter.predict(knees)["expected_grade"].astype(float)
    assert np.corrcoef(truth, grades)[0, 1] > 0.8
    assert "kneeml adapt" not in caplog.text
    starter.predict(sorted(real_data.glob("other-hospital/*/*"))[::4])
    assert caplog.text.count("kneeml adapt") == 1


@pytest.mark.slow
def test_its_export_serves_embeds_and_explains_alike(starter, tmp_path):
    run(tmp_path, "kneeml", "export", "starter", "export")
    export, knees = kneeml.load_model(tmp_path / "export"), [crop(), b"hello"]
    with served(tmp_path / "export", ".") as post:
        (answer,) = post({"image": as_text(encode(crop()))})
    assert answer["expected_grade"] == pytest.approx(starter.predict(crop())["expected_grade"][0])
    features, heat = export.embed(knees), export.explain(knees)
    assert features[0] == pytest.approx(starter.embed(crop())[0])
    assert (heat.shape, heat[0].max()) == ((2, 224, 224), pytest.approx(1))
    assert np.isnan(features[1]).all()
    assert np.isnan(heat[1]).all()


@pytest.mark.slow
def test_it_adapts_with_no_workspace_and_no_training_data(real_data, tmp_path):
    for path in sorted(real_data.glob("other-hospital/*/*"))[::4]:
        save(tmp_path / "ours" / path.parent.name / path.name, path.read_bytes())
    run(tmp_path, "kneeml", "init", "lab")
    said = command(tmp_path / "lab", "adapt", "starter", "../ours", "--quick")
    assert "knee-oa-site version 1" in said
    figures = json.loads((tmp_path / "lab/adaptations/knee-oa-site/metrics.json").read_text())
    assert figures["kappa"] > 0.5
