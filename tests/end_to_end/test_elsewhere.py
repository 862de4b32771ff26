"""A champion in a renamed workspace, on another machine, and on other people's images."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score

import kneeml
from kneeml.pipeline.inbox import score_new
from kneeml.server.review import REVIEW_FOLDER
from kneeml.server.review.store import Store
from kneeml.workspace import Workspace
from tests.end_to_end.shell import as_text, served, store
from tests.films import film
from tests.helpers import crop, encode, save, set_params
from tests.stages import command


def test_a_renamed_workspace_serves_and_an_export_needs_no_torch(scratch_lab, tmp_path):
    row = {"image": as_text(encode(crop()))}
    command(scratch_lab, "export", "knee-oa", tmp_path / "export")
    assert (
        store(scratch_lab).get_model_version("knee-oa", 1).source.startswith(scratch_lab.as_uri())
    )
    renamed = scratch_lab.rename(tmp_path / "new name é")
    with served(renamed, "knee-oa") as post:
        (answer,) = post(row)
    assert answer["status"] == "ok"

    shutil.rmtree(renamed)
    assert "torch" not in (tmp_path / "export/requirements.txt").read_text()
    assert "trained and tested on phantoms" in (tmp_path / "export/MODEL_CARD.md").read_text()
    blocker = "import sys; sys.modules.update(torch=None, kneeml=None)"
    save(tmp_path / "bare/sitecustomize.py", blocker)
    with served(tmp_path / "export", ".", PYTHONPATH=str(tmp_path / "bare")) as post:
        assert post(row) == [answer]


@pytest.mark.slow
def test_an_outside_set_is_reported_without_what_the_model_has_seen(scratch_lab, tmp_path):
    lab = scratch_lab
    set_params({"gate.subgroups": ["reader"]}, lab / "params.yaml")
    rows = ["path;KL;patient;site;reader;age"]

    def add(name, image, grade, person):
        save(tmp_path / "set" / name, image)
        rows.append(f"{name};{grade};{person};<b>{len(rows) % 2};a;{45 + len(rows)}")

    for number in range(40):
        add(f"{number}.png", crop(500 + number, number // 20 * 2), number // 20 * 2, f"n{number}")
    trained, validated = (next(lab.glob(f"data/drawn/*/{s}/0/*.png")) for s in ("train", "val"))
    add("copy.png", trained.read_bytes(), 0, "x")
    add("same person.png", crop(600), 0, trained.stem[:-1])
    add("validated.png", validated.read_bytes(), 0, "y")
    add("validated person.png", crop(602), 0, validated.stem[:-1])
    add("broken.png", b"hello", 0, "z")
    add("severe.png", crop(601, 4), 4, "s")
    add("pair.png", film()[0], 2, "p")
    table = save(tmp_path / "set/labels.csv", "\n".join(rows))
    output = command(lab, "evaluate", "knee-oa", table, "-o", folder := tmp_path / "out")
    assert "40 knees scored and 2 refused" in output
    assert "4 cases overlap" in output
    apart = command(lab, "evaluate", "knee-oa", table, "--own-ids", "-o", tmp_path / "apart")
    assert "2 cases overlap" in apart

    figures = json.loads((folder / "metrics.json").read_text())
    scored = pd.read_csv(folder / "predictions.csv").query("status == 'ok'")
    area = roc_auc_score(scored["truth"] == "KL-2", scored["probability"])
    assert figures["auc"] == pytest.approx(area)
    assert 0 < figures["refitted_threshold"] < 1
    page = (folder / "report.html").read_text()
    assert all(text in page for text in ("threshold refitted", "site &lt;B&gt;1", "t-SNE"))
    assert all(text in page for text in ("reader A", "age 50 to under 60", "1 KL-0, 1 KL-2"))
    card = store(lab).get_model_version("knee-oa", 1).description
    assert f"labels.csv, 40 knees and 2 refused: AUC for KL-2 against KL-0 {area:.3f}" in card
    model = kneeml.load_model("knee-oa", lab)
    assert model.evaluate(table, folder) == figures
    with pytest.raises(kneeml.KneemlError, match="other files"):
        model.evaluate(table, table.parent)


def test_a_run_lists_its_answers_and_warns_if_it_has_none(workspace, tmp_path):
    def run_on(name, content):
        os.utime(save(tmp_path / "in" / name, content), (0, 0))
        return score_new(workspace, "starter", tmp_path / "in")

    assert "nothing that starter reads" in run_on("axial.npy", "an exam").warnings[0]
    assert run_on("a.png", "no image").warnings[0].startswith("1 of 1 were refused")
    scored = run_on("b.png", 255 - crop())
    (row,) = kneeml.load_model("starter").predict(tmp_path / "in/b.png").to_dict("records")
    call = f"{row['prediction']} (probability of {row['prediction']}: {row['probability']:.2f})"
    said = f"Row 2: {call}. "
    assert any(line.startswith(said) and "negative" in line for line in scored.rows)
    assert not scored.warnings

    store = Store(workspace.root / REVIEW_FOLDER)
    for number in range(20):
        traits = dict.fromkeys(["brightness", "contrast", "detail", "probability"], number / 100)
        store.note_arrival(str(number), row["model_id"], traits)
    assert "received images: Drift" in score_new(workspace, "starter", tmp_path / "in").warnings[0]


def test_new_files_are_scored_once_and_drift_is_noticed(scratch_lab, tmp_path):
    workspace = Workspace(scratch_lab)
    knees = sorted(scratch_lab.glob("data/drawn/*/test/[02]/*.png"), key=lambda path: path.name)

    def arrive(name, content):
        os.utime(save(tmp_path / "in" / name, content), (0, 0))

    for knee in knees[:40]:
        arrive(knee.name, knee.read_bytes())
    arrive("broken.png", b"hello")
    first = score_new(workspace, "knee-oa", tmp_path / "in")
    assert "40 answers and 1 refusals" in first.lines[0]
    assert not first.warnings

    arrive("renamed.png", knees[0].read_bytes())
    save(tmp_path / "in/still arriving.png", crop())
    assert "Nothing new" in score_new(workspace, "knee-oa", tmp_path / "in").lines[0]
    (tmp_path / "in/still arriving.png").unlink()

    (record,) = (scratch_lab / "scores/knee-oa").glob("*.csv")
    own = record.with_name("summary.csv")
    pd.read_csv(record)[["source", "status", "model_id"]].to_csv(own)
    for knee in knees[40:]:
        arrive(knee.name, np.uint8(255 * (np.array(Image.open(knee)) / 255) ** 2))
    assert any(
        "Drift in brightness" in w
        for w in score_new(workspace, "knee-oa", tmp_path / "in").warnings
    )
    own.unlink()
    rows = pd.concat(map(pd.read_csv, (scratch_lab / "scores/knee-oa").glob("*.csv")))
    assert rows["source"].is_unique
    assert len(rows) == len(knees) + 1
