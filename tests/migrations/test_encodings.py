from functools import partial

import pytest

from kneeml.data.readers.xray.sources import TABLE
from kneeml.migrations.encodings import needs_cp1252
from kneeml.workspace.params.schema import Selection
from tests.helpers import save


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
def test_only_the_table_itself_decides_whether_cp1252_is_needed(tmp_path, encoding):
    save(tmp_path / "README.txt", "Knees from Genève".encode("cp1252"))
    save(tmp_path / "t.csv", "path,label,site\na.png,0,Genève".encode(encoding))
    needed = needs_cp1252(tmp_path, partial(TABLE.read, select=Selection(encoding="cp1252")))
    assert needed == (encoding == "cp1252")
    table = TABLE.find(tmp_path, Selection(encoding="cp1252" if needed else None))
    assert list(table.cells["site"]) == ["Genève"]
