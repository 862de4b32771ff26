"""Once a person has a split, only the user moves them."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kneeml.data.manifest import read_csv, used
from kneeml.data.placements import Placements
from kneeml.data.readers.source import PHANTOM_MARK
from kneeml.pipeline.datasets import add
from kneeml.pipeline.params_file import write_preset
from kneeml.pipeline.stages.index import index
from kneeml.workspace.params.schema import Split
from tests.helpers import crop, save, set_params

GIVEN = st.sets(st.sampled_from(["", "train", "val", "test"]), min_size=1).map(sorted)


def people(first, count, splits):
    numbers = range(first, first + count)
    rows = [(f"p{n}", splits[n % len(splits)], f"{n}.png") for n in numbers]
    return pd.DataFrame(rows, numbers, ["person", "split", "file_image"])


@given(st.lists(GIVEN, min_size=2, max_size=4))
def test_no_added_rows_move_anyone(batches):
    placements, cases, before = Placements(), people(0, 0, [""]), []
    for splits in batches:
        cases = pd.concat([cases, people(len(cases), 40, splits)])
        now = list(placements.assign(cases, Split()))
        assert now[: len(before)] == before
        before = now
    assert not placements.left_test


def test_blank_rows_leave_a_drawn_test_split_even_without_the_record():
    cases = people(0, 300, ["train", "train", "val"])
    more = pd.concat([cases, people(300, 60, [""])])
    before, after = (Placements().assign(table, Split()) for table in (cases, more))
    assert (before == "test").sum() > 20
    assert list(after[:300]) == list(before)


def test_a_split_that_the_user_states_anew_is_followed():
    placements = Placements()
    tested = (placements.assign(people(0, 100, [""]), Split()) == "test").sum()
    stated = pd.concat([people(0, 100, ["train"]), people(100, 10, ["val", "test"])])
    assert list(placements.assign(stated, Split())) == list(stated["split"])
    assert placements.notes()[0].startswith(f"{tested} people who were in the test split")


def test_cases_keep_their_split_when_their_people_get_other_ids():
    placements, cases = Placements(), people(0, 100, [""])
    before = placements.assign(cases, Split())
    assert placements.assign(cases.assign(person="0" + cases["person"]), Split()).equals(before)


@pytest.fixture
def indexed(workspace, tmp_path):
    def indexed(splits):
        rows = ["path,label,person,split"]
        for number, split in enumerate(splits):
            save(tmp_path / f"set/{number}.png", crop(number)[:64, :64])
            rows.append(f"{number}.png,{number % 2 * 2},p{number},{split}")
        save(tmp_path / "set" / PHANTOM_MARK, "")
        add(
            workspace,
            save(tmp_path / "set/cases.csv", "\n".join(rows)).parent,
            "cases",
            replace=True,
        )
        return splits_now(workspace)

    return indexed


def splits_now(workspace):
    index(workspace, "cases")
    manifest = read_csv(workspace.dataset("cases").manifest)
    return used(manifest).set_index("person")["split"]


@pytest.mark.parametrize("has_record", [True, False])
def test_people_drawn_from_train_stay_when_a_test_split_is_added(workspace, indexed, has_record):
    before = indexed(["train"] * 30)
    if not has_record:  # As in a workspace from release 1.
        workspace.dataset("cases").splits.unlink()
    assert indexed(["train"] * 30 + ["test", ""])[:30].equals(before)


def test_a_new_seed_moves_people_and_says_whom_a_model_was_tested_on(workspace, indexed, caplog):
    before = indexed([""] * 30)
    tested = before.index[before == "test"]
    report = workspace.model("knee-oa").report / "predictions.csv"
    save(report, "source,person\n" + "".join(f"x,{person}\n" for person in tested))
    assert "changed split" not in caplog.text
    set_params({"split.seed": 1}, workspace.params_file)
    moved = (splits_now(workspace)[tested] != "test").sum()
    assert f"registered model knee-oa was tested on {moved} of them" in caplog.text
    set_params({"split.seed": 0}, workspace.params_file)
    assert splits_now(workspace).equals(before)


def test_a_preset_leaves_the_users_settings_and_a_split_in_use(workspace, indexed):
    write_preset(workspace, "cpu")
    params = workspace.params()
    assert (params.split.val, params.gate.max_instability) == (0.1, 0.1)
    set_params({"gate.min_auc": 0.9, "scale.devices": 2}, workspace.params_file)
    before = indexed([""] * 30)
    assert "split, gate, scale" in write_preset(workspace, "demo")[1]
    params = workspace.params()
    assert (params.split.val, params.gate.min_auc, params.scale.devices) == (0.1, 0.9, 2)
    assert splits_now(workspace).equals(before)
