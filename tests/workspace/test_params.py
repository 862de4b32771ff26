import re
from pathlib import Path

import pytest

from kneeml.errors import KneemlError
from kneeml.pipeline.params_file import write_preset, write_values
from kneeml.workspace.params.load import check_values, load_params, read_values
from kneeml.workspace.params.presets import PRESETS, preset_values
from tests.helpers import damaged, save, set_params


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("xray.recipe.train.epoch", 3, "unknown key; did you mean epochs?"),
        ("xray.recipe.loss.alpha", 1.5, "less than or equal to 1 (it is 1.5)"),
        ("xray.recipe.train.epochs", "ten", "valid integer"),
        ("xray.recipe.network.row_cuts", [0.7, 0.3], "first cut"),
        ("format", 99, "99"),
        ("xray.recipe.train.Epochs", 3, "did you mean epochs?"),
        ("xray.recipe.train.epochs", 2.5, "valid integer"),
        ("xray.recipe.train.head_boost", "1,000", "valid number"),
        ("detectors.own.path", "data\\own", "needs / between"),
    ],
)
def test_faults_are_refused_by_name(workspace, key, value, message):
    set_params({key: value}, workspace.params_file)
    with pytest.raises(KneemlError, match=f"{key}: .*{re.escape(message)}"):
        workspace.params()


def test_one_data_set_is_loaded_as_a_list_and_written_as_it_was(workspace):
    model = {"task": "xray", "dataset": "a", "label": "grade", "classes": {"x": [0], "y": [2]}}
    entries = {"datasets.a": {"task": "xray", "path": "data/a"}, "models.m": model}
    set_params(entries, workspace.params_file)
    assert workspace.params().models["m"].datasets == ["a"]
    write_values(workspace, {"models": workspace.params().models})
    assert read_values(workspace.params_file)["models"] == {"m": model}


def test_numbers_are_read_as_dvc_reads_them(workspace):
    workspace.params_file.write_text("xray: {recipe: {train: {learning_rate: 5e-6}}}")
    assert workspace.params().xray.recipe.train.learning_rate == 5e-6


@pytest.mark.parametrize("preset", read_values(PRESETS))
def test_presets_keep_the_lists(workspace, preset):
    set_params({"datasets": {"a": {"task": "xray", "path": "data/a"}}}, workspace.params_file)
    write_preset(workspace, preset)
    assert (workspace.params().preset, list(workspace.params().datasets)) == (preset, ["a"])
    # The file leaves out keys that hold their defaults, and nothing else.
    whole = check_values(preset_values(preset))
    assert (workspace.params().xray, workspace.params().mri) == (whole.xray, whole.mri)
    stages = str(read_values(Path(__file__).parents[2] / "dvc.yaml"))
    for key in set(re.findall(r"\$\{item.task\}\.(\w+)", stages)):
        assert all(key in read_values(workspace.params_file)[task] for task in ("xray", "mri"))


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"loss.alfa": {"low": 0.1, "high": 0.9}}, "no key loss.alfa"),
        ({"loss.alpha": {"low": 0.1, "high": 1.9}}, "loss.alpha: Input should be less"),
        ({"loss.alpha": [0.5, 0.6]}, "must include the recipe's value, 0.3"),
        ({"train.epochs": [1, 12]}, "trials must share"),
    ],
)
def test_a_faulty_search_space_is_refused(workspace, space, message):
    set_params({"xray.search.space": space}, workspace.params_file)
    with pytest.raises(KneemlError, match=message):
        workspace.params()


def test_values_as_people_write_them(workspace):
    lines = ["epochs: 2.0", "warmup: 0,125", "optimizer: Adam", "oversample: No"]
    text = "xray:\r\n recipe:\r\n  train:" + "".join(f"\r\n   {line}" for line in lines)
    found = load_params(save(workspace.params_file, text.encode("utf-8-sig"))).xray.recipe.train
    assert (found.epochs, found.warmup, found.optimizer, found.oversample) == (
        2,
        0.125,
        "adam",
        False,
    )


BOMB = "a0: &a0 [0, 0]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("split: {val: 0,2}", "write decimals as 0.3"),
        ("preset: 2026-13-01", "not valid YAML"),
        ("preset: " + "[" * 5000, "not valid YAML"),
        ("#" * 2**19, "over 256 KiB"),
        (BOMB + "preset: *a60", "preset: Input should be a valid string"),
    ],
    ids=range(5),
)
def test_unclear_or_oversized_files_are_refused(workspace, text, message):
    with pytest.raises(KneemlError, match=message):
        load_params(save(workspace.params_file, text))


def test_a_damaged_file_loads_or_is_refused(workspace):
    refused = 0
    for copy in damaged(workspace.params_file.read_bytes(), 60):
        try:
            load_params(save(workspace.params_file, copy))
        except KneemlError:
            refused += 1
    assert 0 < refused < 60
