import csv
import io
import os

import pandas as pd
from hypothesis import example, given
from hypothesis import strategies as st

from kneeml.data.manifest import read_csv, to_csv, to_plain_csv, write_csv
from kneeml.data.readers.tables import TableForm
from tests.helpers import save

LATIN_1 = os.fsdecode(b"caf\xe9.png")
CELL = st.lists(st.sampled_from([*"a=,;'\"\r\n\\é ", LATIN_1])).map("".join)


@given(st.lists(st.lists(CELL, min_size=2, max_size=2), min_size=1))
@example([["a\r=6+6", LATIN_1], ["\r", "b\r\n"]])
def test_any_text_stays_one_cell_and_is_read_back(tmp_path_factory, rows):
    write_csv(pd.DataFrame(rows, columns=["a", "b"]), path := tmp_path_factory.mktemp("t") / "t")
    assert read_csv(path).to_numpy().tolist() == rows
    # As any other program reads it.
    cells = list(csv.reader(io.StringIO(path.read_bytes().decode(), newline="")))
    assert [len(row) for row in cells] == [2] * (len(rows) + 1)
    assert not [cell for row in cells for cell in row if cell.startswith("=")]


def test_rows_end_in_a_line_feed_and_numbers_get_no_apostrophe():
    table = pd.DataFrame({"a": ["x\ry", "-1"], "b": [-1.5, None]})
    assert to_csv(table) == 'a,b\n"x\ry",-1.5\n\'-1,\n'


def test_a_plain_table_is_read_back_as_the_users_own(tmp_path):
    table = pd.DataFrame({"path": [LATIN_1, "a\rb.png"], "person": ["-1", "+2"]})
    cells = TableForm(["path"]).read(save(tmp_path / "t.csv", to_plain_csv(table))).cells
    assert cells.to_numpy().tolist() == table.to_numpy().tolist()
