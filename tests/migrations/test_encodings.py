import pytest

from kneeml.data.readers.xray.sources import TABLE
from kneeml.migrations.upgrade.encodings import name_encodings
from tests.helpers import save, set_params


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
def test_only_the_table_itself_decides_whether_cp1252_is_needed(workspace, encoding):
    folder = workspace.root / "data/a"
    save(folder / "README.txt", "Knees from Genève".encode("cp1252"))
    save(folder / "t.csv", "path,label,site\na.png,0,Genève".encode(encoding))
    save(workspace.dataset("a").corrections, "Genève.png".encode("cp1252"))
    set_params({"datasets.a": {"task": "xray", "path": "data/a"}}, workspace.params_file)
    name_encodings(workspace)
    select = workspace.params().datasets["a"].select
    assert select.encoding == ("cp1252" if encoding == "cp1252" else None)
    assert list(TABLE.find(folder, select).cells["site"]) == ["Genève"]
    assert workspace.dataset("a").corrections.read_text("utf-8") == "Genève.png"
