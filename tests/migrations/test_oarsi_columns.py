from kneeml.data.readers.xray.sources import read_source
from kneeml.migrations.upgrade.oarsi_columns import release_oarsi_columns
from tests.helpers import save, set_params


def test_a_stored_column_that_holds_no_oarsi_grades_is_still_only_carried_along(workspace):
    folder = workspace.root / "data/a"
    save(folder / "t.csv", "path,label,JSN medial,JSN lateral\na.png,0,mild,1")
    set_params({"datasets.a": {"task": "xray", "path": "data/a"}}, workspace.params_file)
    release_oarsi_columns(workspace)
    cases = read_source(folder, workspace.params().datasets["a"].select).cases
    assert cases.filter(like="jsn").iloc[0].to_dict() == {
        "extra_unused_jsn_medial": "mild",
        "label_jsn_lateral": "1",
    }
