"""A CNN teaches a ViT, and is its stem. It has learnt from people in the student's test."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from kneeml.data.cohort import load_cohort, part
from kneeml.data.phantoms.crops import write_phantoms
from kneeml.data.readers.source import PHANTOM_MARK
from kneeml.data.trained_on import TrainedOn
from kneeml.errors import KneemlError
from kneeml.pipeline.datasets import add
from kneeml.pipeline.experiments.ablate import plan_table
from kneeml.pipeline.params_file import write_preset
from kneeml.pipeline.starts import align_as_parents
from kneeml.pipeline.training_data import load_training_data
from kneeml.prediction.packages import STARTER, settings_of, stated_id
from kneeml.prediction.provenance import was_trained_on
from kneeml.registry.store import open_store
from kneeml.runtime.bundle import BUNDLE, ID_FILE
from kneeml.workspace import Workspace
from tests.helpers import save, set_params
from tests.models.sspe.test_band_and_stem import BAND, KINDS
from tests.stages import MODEL_STAGES, command, prepare_data, run_stages

pytestmark = pytest.mark.slow
TEACHER = "artifacts/models/teacher/package"
MODEL = {"task": "xray", "label": "grade", "classes": {"KL-0": [0], "KL-2": [2]}}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    top = tmp_path_factory.mktemp("teachers")
    write_preset(lab := Workspace(top / "lab"), "demo")
    # The two sets number their people alike, and so share some.
    for name, seed, count in (("theirs", 1, 30), ("ours", 0, 60)):
        write_phantoms(top / name, seed=seed, count=count)
        save(top / name / PHANTOM_MARK, "")
        if name == "theirs":
            splits = top / name / "kneeKL224"
            for old, new in (("test", "swap"), ("train", "test"), ("swap", "train")):
                (splits / old).rename(splits / new)
        add(lab, top / name)
    cnn = {"kind": "cnn", "backbone": "test_resnet", "stem": None, "blocks": None}
    changes = {
        "models": {
            "teacher": MODEL | {"dataset": "theirs", "recipe": {"network": cnn}},
            "student": MODEL | {"dataset": "ours", "start_from": TEACHER},
        },
        "xray.preprocess.size": 128,
        "xray.recipe.network": BAND | KINDS["stem"] | {"severity": True},
        "xray.recipe.exchange.candidates": 0,
        "xray.recipe.distill.teachers": ["teacher"],
        "xray.recipe.train.epochs": 1,
        "xray.search.trials": 0,
        "xray.int8": False,
    }
    set_params(changes, lab.params_file)
    for name in ("theirs", "ours"):
        prepare_data(lab, name)
    run_stages(lab, "teacher", *MODEL_STAGES[:4])
    return lab


@pytest.fixture
def taught(lab, tmp_path):
    """A copy, in which the student names the teacher's folder."""
    copy = Workspace(shutil.copytree(lab.root, tmp_path / "lab", symlinks=True))
    changes = {
        "xray.recipe.distill.teachers": [],
        "models.student.recipe.distill.teachers": [TEACHER],
    }
    set_params(changes, copy.params_file)
    return copy


def test_a_teacher_that_is_not_registered_says_what_to_run(lab):
    with pytest.raises(KneemlError, match="Run `dvc repro report@teacher` first"):
        run_stages(lab, "student", "cohort")


def test_the_student_is_never_judged_on_the_teachers_people_and_follows_its_changes(taught):
    set_params({"models.student.start_from": None}, taught.params_file)
    run_stages(taught, "student", "cohort")
    cohort = load_cohort(taught, taught.params().models["student"])
    known = cohort[was_trained_on(taught.root / TEACHER, cohort)]
    assert f"{TEACHER} was trained on it" in set(known["reason"])
    assert len(part(known, "val")) == len(part(known, "test")) == 0

    files = taught.starts, taught.model("student").training_data
    before = [file.read_text() for file in files]
    save(taught.root / TEACHER / BUNDLE / ID_FILE, "another")
    run_stages(taught, "student", "cohort")
    assert all(file.read_text() != old for file, old in zip(files, before, strict=True))


def test_a_teacher_whose_people_are_unknown_here_is_named(taught, capsys):
    run_stages(taught, "student", "cohort")
    assert "another workspace" not in capsys.readouterr().out
    seen = TrainedOn.load(taught.root / TEACHER)
    replace(seen, key="another").save(taught.root / TEACHER / BUNDLE)
    run_stages(taught, "student", "cohort")
    assert f"{TEACHER} learnt in another workspace" in capsys.readouterr().out


def test_the_student_remembers_and_names_its_teacher(taught):
    run_stages(taught, "student", *MODEL_STAGES)
    files, teacher = taught.model("student"), taught.root / TEACHER
    theirs = part(load_cohort(taught, taught.params().models["teacher"]), "train")
    assert was_trained_on(files.package, theirs).all()
    named = f"{TEACHER} ({stated_id(teacher)})"
    assert json.loads(files.run.read_text())["tags"]["teachers"] == named
    card = open_store(taught).get_model_version("student", 1).description
    for text in (card, (files.report / "report.html").read_text()):
        assert named in text
        assert "convolutional stem (test_resnet)" in text

    save(teacher / BUNDLE / ID_FILE, "another")
    with pytest.raises(KneemlError, match="has changed since student was trained"):
        run_stages(taught, "student", "package")


def test_a_teacher_is_asked_once_about_each_knee(taught):
    data = load_training_data(taught, taught.params(), "student")
    recipe, rows = data.section.recipe, data.train[data.train["truth"] >= 0]
    some = replace(data, train=rows[::2]).guides(recipe)[1]
    everyone = data.guides(recipe)[1]
    assert np.array_equal(some, everyone[::2])
    assert len(np.unique(everyone[:, 0])) > 2
    (taught.root / TEACHER / BUNDLE / "network.onnx").unlink()
    assert np.array_equal(replace(data, train=rows[::-3]).guides(recipe)[1], everyone[::-3])


def test_other_preprocessing_is_named_and_alignment_follows_the_parents(taught):
    set_params({"xray.preprocess.align": True}, taught.params_file)
    with pytest.raises(KneemlError, match="needs `align: false` under xray"):
        load_training_data(taught, taught.params(), "student")
    set_params({"models.student.start_from": None}, taught.params_file)
    assert load_training_data(taught, taught.params(), "student").teachers
    set_params({"models.student.start_from": TEACHER}, taught.params_file)
    assert "is now false" in align_as_parents(taught)[0]
    load_training_data(taught, taught.params(), "student")


def test_a_table_has_no_teacher_stem_or_rates_of_a_stem(taught):
    plan = plan_table(taught, "method", "student", 1, 0, {})
    recipe = plan.experiments[0].row.recipe
    assert (recipe.network.stem, recipe.teachers()) == (None, [])
    assert (recipe.network.weights, recipe.train.learning_rate) == ("facebook/dinov2-small", 2e-5)
    assert "No row has teachers. No row has a stem" in plan.caption
    with pytest.raises(KneemlError, match="a table has no teachers"):
        plan_table(taught, "method", "student", 1, 0, {"distill.teachers": [TEACHER]})


def test_an_upgrade_gives_the_starter_the_crops_that_it_needs(workspace):
    needed = settings_of(STARTER).preprocess.get("align", False)
    save(workspace.root / "data/ours" / PHANTOM_MARK, "")
    changes = {"format": 1, "datasets.ours": {"task": "xray", "path": "data/ours"}}
    changes |= {"models.m": MODEL | {"dataset": "ours", "start_from": "starter"}}
    set_params(changes | {"xray.preprocess.align": not needed}, workspace.params_file)
    assert "as it was in training starter" in command(workspace.root, "upgrade")
    assert workspace.params().xray.preprocess.align == needed
