from dataclasses import replace

import pandas as pd
import pytest

from kneeml.core.target import OARSI_TARGETS
from kneeml.data.index import describe_cases, limit_people
from kneeml.data.manifest import used
from kneeml.data.phantoms.oai import write_download
from kneeml.data.readers.xray.oai import read_grades, read_oai
from kneeml.data.readers.xray.sources import read_source
from kneeml.errors import KneemlError
from kneeml.pipeline.datasets import add
from kneeml.workspace.params.schema import Model, Selection, Split
from tests.helpers import crop, encode, save


def test_oai_gives_the_chosen_projects_grades_and_missing_is_not_zero(tmp_path):
    table = (
        "ID|SIDE|READPRJ|V00BARCDBU|V00XRKL|V00XRJSM|V00XROSFL\n"
        "9000001|1|37|1|3|3|3\n9000001|1|15|1|2|1.8|.: Missing Form\n"
        "9000002|1|15|2|2|0: 0|.A\n"
        "9000003|1|15|3|2|1|7\n9000003|1|15|3|2|2|\n"
        "9000004|1|15|4|4|3.0|2.0\n"
    )
    later = "id|side|readprj|v03barcdbu|v03xrkl\n9000005|1|15|5|1\n"
    paths = [save(tmp_path / "a.txt", table), save(tmp_path / "b.txt", later)]
    knees, lines = read_grades(paths, Selection())
    assert knees[["grade", "jsn_medial", "osteophyte_femur_lateral"]].to_numpy().tolist() == [
        ["2", "1", ""],
        ["2", "0", ""],
        ["2", "", ""],
        ["4", "3", "2"],
        ["1", "", ""],
    ]
    assert set(knees["reason"]) == {""}
    assert "1 grades of narrowing have a fraction" in lines[2]
    assert "3 OARSI grades count as missing" in lines[3]


def test_oarsi_grades_do_not_change_whom_a_limit_takes(tmp_path):
    write_download(tmp_path, seed=0, count=12)
    source = read_oai(tmp_path, Selection())
    cases = used(source.cases)
    assert set(cases["label_jsn_medial"][cases["label_grade"] == "3"]) <= {"1", "2", "3"}
    assert "" in set(cases["label_osteophyte_tibia_medial"])
    taken = used(limit_people(source, 8, Split()).cases).index
    columns = [f"label_{name}" for name in OARSI_TARGETS]
    source = replace(source, cases=source.cases.drop(columns=columns))
    assert taken.equals(used(limit_people(source, 8, Split()).cases).index)


def test_a_users_columns_are_read_by_name_or_by_choice(tmp_path):
    rows = "a.png;2;1,5;2.0\nb.png;0;NA;\nc.png;;1;1\nd.png;1;mild;1.5\n"
    table = save(tmp_path / "t.csv", "path;kl;JSN medial;Spur\n" + rows)
    source = read_source(table, Selection(columns={"osteophyte_tibia_lateral": "Spur"}))
    cases = describe_cases(source, None)[0]
    assert list(cases["label_jsn_medial"]) == ["1", "", "1", "mild"]
    assert list(cases["label_osteophyte_tibia_lateral"]) == ["2", "", "1", "1.5"]
    assert list(cases["reason"]) == ["", "", "no label", ""]


def test_features_are_refused_where_the_data_has_none(workspace, tmp_path):
    save(tmp_path / "own/a.png", encode(crop()))
    pd.DataFrame({"path": ["a.png"], "label": 2}).to_csv(tmp_path / "own/t.csv", index=False)
    with pytest.raises(KneemlError, match="own has no OARSI grades"):
        add(workspace, tmp_path / "own", features=True)


@pytest.mark.parametrize("also", [["acl"], ["jsn_medial"] * 2])
def test_also_lists_the_tasks_own_targets_once(also):
    with pytest.raises(ValueError, match="some of jsn_medial"):
        Model(task="xray", datasets=["a"], label="grade", classes={"a": [0], "b": [2]}, also=also)
