"""Telling the user how a table was read."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from kneeml.data.readers.grids import Grid
from kneeml.data.readers.tables import Table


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
    return lines
