"""Telling the user how a table was read."""

import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from kneeml.data.readers.grids import WESTERN, Grid
from kneeml.data.readers.tables import Table

# Of these, a cell can be shown without telling who a patient is.
_IMPERSONAL = "label|side|sex|gender|site|hospital|cent|clinic|scanner|city|country|group|region"


def describe_file(path: Path, grid: Grid) -> str:
    if grid.sheet:
        return f"Read {path.name}, sheet {grid.title}"
    return f"Read {path.name} as {grid.encoding}"


def describe_table(
    table: Table, cases: pd.DataFrame, roles: Collection[str], carried: bool = True
) -> list[str]:
    """`carried` says whether the columns with none of these roles go into the manifest."""
    lines = [f"{describe_file(table.path, table.grid)}, {len(cases)} rows:"]
    lines += [f"  {name:<9} from {head}" for name, head in table.headers.items() if name in roles]
    rest = {name: header for name, header in table.headers.items() if name not in roles}
    extras = [f"{header} (extra_{name})" for name, header in rest.items()] if carried else []
    unused = [*([] if carried else rest.values()), *(f"{c} (no header)" for c in table.unnamed)]
    if extras:
        lines.append(f"  Only carried along: {', '.join(extras)}")
    if unused:
        lines.append(f"  Not used: {', '.join(unused)}")
    if extras or unused:
        lines.append("  To give a column a role, use --column ROLE=HEADER.")
    if table.other_sheets:
        lines.append(f"  Sheets not used: {', '.join(table.other_sheets)}. --sheet chooses.")
    if table.select.merged:
        lines.append("  A merged cell counts in each of its rows.")
    if table.grid.hidden_rows:
        lines.append(f"  {table.grid.hidden_rows} rows are hidden, and are read like the others.")
    count = (cases["person"] == "").sum() if "person" in cases else len(cases)
    if count and "person" in roles:
        lines.append(
            f"  {count} rows name no person, so one person may fall in several splits. "
            "Fill in the ids, or name their column with --column person=HEADER."
        )
    if table.grid.encoding == WESTERN:
        lines.append(
            f"  It is not UTF-8, so it was taken for Windows-1252, in which {_sample(table)}. "
            "If that is wrong, give --encoding, such as cp1250."
        )
    return lines


def _sample(table: Table) -> str:
    """How text beyond ASCII came out. Of a cell that may name someone, only those letters."""
    odd = [(name, c) for name, cells in table.cells.items() for c in cells if not c.isascii()]
    for name, cell in odd:
        if re.search(_IMPERSONAL, str(name)):
            return f'a cell under {name} reads "{cell[:40]}"'
    for header in table.headers.values():
        if not header.isascii():
            return f'a header reads "{header[:40]}"'
    letters = sorted({letter for _, cell in odd for letter in cell if not letter.isascii()})
    return f"its other letters read {' '.join(letters[:20])}" if odd else "its cells are plain"
