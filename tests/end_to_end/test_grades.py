"""Five grades beside the default two, and both explained."""

import json
import shutil

import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import cohen_kappa_score

from kneeml.workspace import Workspace
from tests.end_to_end.shell import run
from tests.films import film
from tests.helpers import save, set_params
from tests.stages import MODEL_STAGES, command, prepare_data, run_stages

pytestmark = pytest.mark.slow


def test_five_grades_get_a_probability_each_and_are_explained(lab, tmp_path, capsys, caplog):
    shutil.copytree(lab.with_name("drawn"), tmp_path / "drawn")
    for split in ("val", "test"):
        shutil.rmtree(tmp_path / f"drawn/kneeKL224/{split}/1")
    run(tmp_path, "kneeml", "init", lab := tmp_path / "lab")
    command(lab, "data", "add", "../drawn", "--grades", "all")
    changes = {"xray.search.trials": 0, "xray.test_views": 3, "gate.min_auc": 0.6}
    # The tiny network is poorly calibrated without a grade, and the gate is not on trial here.
    changes |= {"gate.min_subgroup_auc": 0.6, "gate.max_calibration_error": 0.4}
    changes["gate.max_instability"] = 1.0
    set_params(changes, lab / "params.yaml")
    prepare_data(Workspace(lab), "drawn")
    run_stages(Workspace(lab), "knee-oa-grades", *MODEL_STAGES)
    said = capsys.readouterr().out
    assert "The val split has no case of grade 1." in caplog.text
    assert "knee-oa-grades version 1 is champion" in said

    folder = lab / "artifacts/models/knee-oa-grades"
    rows = pd.read_csv(folder / "report/predictions.csv")
    each = rows.filter(like="probability_")
    assert list(each.sum(axis=1)) == pytest.approx([1] * len(rows))
    assert (each.idxmax(axis=1) == "probability_" + rows["prediction"]).all()
    grades = [f"KL-{grade}" for grade in range(5)]
    kappa = cohen_kappa_score(rows["truth"], rows["prediction"], labels=grades, weights="quadratic")
    assert all(grade in (folder / "report/confusion.svg").read_text() for grade in grades)
    assert json.loads((folder / "metrics.json").read_text())["kappa"] == pytest.approx(kappa)
    page = (folder / "report/report.html").read_text()
    assert "highest validation quadratic kappa over KL-0 to KL-4" in page
    assert "as a mean over 4 classes; the floor is" in page

    save(tmp_path / "new/a.png", film()[0])
    save(tmp_path / "new/b.png", b"hello")
    command(lab, "explain", "knee-oa-grades", "../new", "--beside", folder / "package")
    assert {path.name for path in lab.glob("explanations/[!.]*")} == {
        "1.html",
        "1L.png",
        "1R.png",
    }
    assert Image.open(lab / "explanations/1L.png").width > 4 * 240
    assert "refused it" in (lab / "explanations/1.html").read_text()
