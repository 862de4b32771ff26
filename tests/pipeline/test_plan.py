"""What `data add` decides for real data."""

import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from kneeml.data.manifest import read_csv, used
from kneeml.data.readers.source import PHANTOM_MARK
from kneeml.errors import KneemlError
from kneeml.pipeline import recipes
from kneeml.pipeline.datasets import add
from kneeml.pipeline.lock import changing, require_no_change
from kneeml.pipeline.params_file import add_section
from kneeml.pipeline.stages.index import index
from kneeml.prediction.packages import STARTER
from kneeml.training.weights import Trained
from kneeml.workspace.params.presets import preset_values
from kneeml.workspace.params.schema import Params
from tests.end_to_end.shell import run
from tests.helpers import save, set_params
from tests.stages import command


def graded(folder, grades, first=0):
    """A table of noise, with two knees a person."""
    rows = ["path,label,person"]
    for number, grade in enumerate(grades, start=first):
        save(
            folder / f"{number}.png",
            np.random.default_rng(number).integers(256, size=(40, 40), dtype="u1"),
        )
        rows.append(f"{number}.png,{grade},p{number // 2}")
    return save(folder / "t.csv", "\n".join(rows)).parent


def splits_of(workspace, name):
    index(workspace, name)
    return used(read_csv(workspace.dataset(name).manifest))


def test_real_data_gets_the_starter_its_own_grades_the_real_gate_and_a_split_that_can_pass(
    workspace, tmp_path
):
    set_params({"xray.recipe.train.learning_rate": 7e-6}, workspace.params_file)
    said = command(workspace.root, "data", "add", graded(tmp_path / "ours", [0, 1, 2] * 40 + [4]))
    params = workspace.params()
    model, recipe = params.models["knee-oa"], params.xray.recipe
    assert (list(model.classes), model.start_from) == (["KL-0", "KL-1", "KL-2", "KL-4"], "starter")
    # `doctor` and `ablate` go by the preset's network, and its rates must suit the starter's.
    starter = Trained.require(STARTER).section()
    assert (recipe.network, params.xray.preprocess) == (starter.recipe.network, starter.preprocess)
    assert (params.gate.max_instability, params.xray.search.trials) == (0.1, 0)
    assert recipe.train.learning_rate == 7e-6

    cases = splits_of(workspace, "ours")
    train, val, test = (sum(cases["split"] == split) for split in ("train", "val", "test"))
    assert val >= params.gate.min_cases
    assert list(cases["split"][cases["label_grade"] == "4"]) == ["train"]
    assert f"{train} knees to train, {val} to validate and {test} to test, by person" in said
    assert "from starter" in said
    assert "Time     roughly" in said

    assert "\nmri:" not in workspace.params_file.read_text()
    add_section(workspace, "mri")
    assert workspace.params().mri == Params(**preset_values("demo")).mri

    assert "toy networks are for phantoms" in command(
        workspace.root, "preset", "demo", succeeds=False
    )
    command(workspace.root, "preset", "paper")
    assert workspace.params().models["knee-oa"].start_from is None


def test_a_split_that_cannot_pass_the_gate_is_refused_at_once(workspace, tmp_path):
    said = command(
        workspace.root, "data", "add", graded(tmp_path / "few", [0, 2] * 15), succeeds=False
    )
    assert "none could pass the gate" in said
    assert "needs 30 and 10" in said
    assert (list(workspace.params().datasets), workspace.params().models) == (["few"], {})


@pytest.mark.parametrize(("users", "expected"), [(None, 4), (7, 7)])
def test_more_data_gets_fewer_epochs_unless_the_user_has_set_them(
    workspace, tmp_path, monkeypatch, users, expected
):
    monkeypatch.setattr(recipes, "KNEES_SEEN", dict.fromkeys(recipes.KNEES_SEEN, 60))
    add(workspace, graded(tmp_path / "ours", [0, 2] * 2))
    assert workspace.params().xray.recipe.train.epochs == 12
    if users:
        set_params({"xray.recipe.train.epochs": users}, workspace.params_file)
    add(workspace, graded(tmp_path / "ours", [0, 2] * 16), replace=True)
    assert workspace.params().xray.recipe.train.epochs == expected


def test_a_refusal_names_a_person_in_two_splits_and_what_is_left_out(workspace, tmp_path):
    header, *rows = (graded(tmp_path / "ours", [0, 2] * 3) / "t.csv").read_text().splitlines()
    rows = [f"{row},{split}" for row, split in zip(rows, ["val", "test"] * 3, strict=True)]
    save(tmp_path / "ours/t.csv", "\n".join([f"{header},split", *rows]))
    save(tmp_path / "ours/0.png", b"damaged")
    said = command(workspace.root, "data", "add", tmp_path / "ours", succeeds=False)
    assert "the data puts 2 people in several splits" in said
    assert "Left out, unreadable: 1" in said


def test_each_choice_of_grades_is_a_model_of_its_own(workspace, tmp_path):
    folder = graded(tmp_path / "ours", [0, 1, 2, 3, 4] * 16)
    set_params(
        {"gate.min_cases": 2, "xray.recipe.network.backbone": "test_vit2"}, workspace.params_file
    )
    for grades in (None, "0,2", "0-1,2-4", None):
        add(workspace, folder, label=grades)
    assert {name: list(model.classes) for name, model in workspace.params().models.items()} == {
        "knee-oa": ["KL-0", "KL-1", "KL-2", "KL-3", "KL-4"],
        "knee-oa-0-2": ["KL-0", "KL-2"],
        "knee-oa-01-234": ["KL-0-1", "KL-2-4"],
    }
    with pytest.raises(KneemlError, match="names no groups"):
        add(workspace, folder, label="0-2,2")


@pytest.mark.parametrize("own_ids", [False, True])
def test_a_person_has_one_split_in_all_data_sets_that_share_ids(workspace, tmp_path, own_ids):
    for name in ("a", "b"):
        save(graded(tmp_path / name, [0, 2] * 20) / PHANTOM_MARK, "")
    table = (tmp_path / "a/t.csv").read_text().splitlines()
    save(
        tmp_path / "a/t.csv",
        "\n".join([f"{table[0]},split", *(f"{row},test" for row in table[1:])]),
    )
    add(workspace, tmp_path / "a")
    splits_of(workspace, "a")
    command(workspace.root, "data", "add", tmp_path / "b", *["--own-ids"] * own_ids)
    assert (set(splits_of(workspace, "b")["split"]) == {"test"}) != own_ids
    record = json.loads(workspace.dataset("b").splits.read_text())
    assert len(record["people"]) == 20
    assert "p1" not in record["people"]


def test_copies_are_no_more_open_than_their_source(workspace, tmp_path):
    graded(tmp_path / "ours", [0, 2]).chmod(0o700)
    assert "Only you can read this data" in "\n".join(add(workspace, tmp_path / "ours").lines)
    places = [workspace.root / name for name in ("data", "artifacts", "store", ".dvc/cache")]
    assert not any(path.stat().st_mode & 0o077 for path in [*places, *places[0].glob("ours/*")])


def test_two_commands_at_once_both_take_effect(workspace, tmp_path):
    save(graded(tmp_path / "a", [0, 2]) / PHANTOM_MARK, "")
    names = ["a", *(shutil.copytree(tmp_path / "a", tmp_path / name).name for name in "bc")]
    with ThreadPoolExecutor() as pool:
        with changing(workspace):
            added = pool.map(
                lambda name: run(workspace.root, "kneeml", "data", "add", f"../{name}"), names
            )
            with pytest.raises(KneemlError, match="Another command is changing"):
                require_no_change(workspace)
        list(added)
    assert sorted(workspace.params().datasets) == names


def test_git_takes_no_file_that_a_user_or_a_command_leaves_in_a_workspace(tmp_path):
    command(tmp_path, "init", "lab")
    for name in ("labels.csv", "grades.html", "films/1.dcm", "corrections/a.csv", "splits/a.json"):
        save(tmp_path / "lab" / name, "")
    offered = ["git", "ls-files", "--others", "--exclude-standard"]
    assert subprocess.check_output(offered, cwd=tmp_path / "lab", text=True).split() == [
        "splits/a.json"
    ]


def test_features_that_the_gate_could_not_judge_are_not_planned(workspace, tmp_path):
    folder = graded(tmp_path / "ours", [0, 1, 2] * 40)
    header, *rows = (folder / "t.csv").read_text().splitlines()
    rows = [f"{row},{number % 3},{int(number == 0)}" for number, row in enumerate(rows)]
    save(folder / "t.csv", "\n".join([f"{header},jsn_medial,jsn_lateral", *rows]))
    said = command(workspace.root, "data", "add", folder, "--features")
    assert workspace.params().models["knee-oa"].also == ["jsn_medial"]
    assert "jsn_lateral will not be learnt" in said
    assert "Also     jsn_medial" in said
