import re
from pathlib import Path

import pytest

from kneeml.errors import KneemlError
from kneeml.params.load import load_params, read_values
from kneeml.workspace.params_file import PRESETS, write_preset
from tests.helpers import set_params


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("xray.recipe.train.epoch", 3, "unknown key; did you mean epochs?"),
        ("xray.recipe.loss.alpha", 1.5, "less than or equal to 1 (it is 1.5)"),
        ("xray.recipe.train.epochs", "ten", "valid integer"),
        ("xray.recipe.network.row_cuts", [0.7, 0.3], "first cut"),
        ("format", 99, "99"),
    ],
)
def test_faults_are_refused_by_name(workspace, key, value, message):
    set_params({key: value})
    with pytest.raises(KneemlError, match=f"{key}: .*{re.escape(message)}"):
        load_params()


def test_numbers_are_read_as_dvc_reads_them(workspace):
    Path("params.yaml").write_text("xray: {recipe: {train: {learning_rate: 5e-6}}}")
    assert load_params().xray.recipe.train.learning_rate == 5e-6


@pytest.mark.parametrize("preset", read_values(PRESETS))
def test_presets_keep_the_lists(workspace, preset):
    set_params({"datasets": {"a": {"task": "xray", "path": "data/a"}}})
    write_preset(preset)
    assert (load_params().preset, list(load_params().datasets)) == (preset, ["a"])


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
    set_params({"xray.search.space": space})
    with pytest.raises(KneemlError, match=message):
        load_params()
