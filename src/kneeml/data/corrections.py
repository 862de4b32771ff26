"""The user's corrections to a data set: a knee's box or side, or a case to drop."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from kneeml.data.tables import read_table
from kneeml.errors import KneemlError

Options = Callable[[Mapping[Any, str], str], dict[str, str]]
"""From a row and its place in the file to the options that it sets."""
_DROP = dict.fromkeys(("", "0", "no", "n", "false"), "")
_DROP |= dict.fromkeys(("1", "yes", "y", "true", "x", "drop"), "yes")


def read_corrections(path: Path, cases: pd.DataFrame, options: Options) -> pd.DataFrame:
    """For each case, `dropped` and a `corrected_*` column per option; blank where it has none."""
    table = read_table(path, ["case"], {"case": ("image", "exam")})
    if table is None:
        raise KneemlError(f"{path} has no `case` column. Restore its header, or delete the file.")
    corrections: dict[Any, dict[str, str]] = {}
    for number, row in table.to_dict("index").items():
        where, drop = f"{path}, row {number}", _DROP.get(row.get("drop", "").lower())
        changes = {f"corrected_{key}": text for key, text in options(row, where).items() if text}
        if drop is None:
            raise KneemlError(f"{where}: write yes or nothing under `drop`.")
        # Spreadsheets take the zeros off the front of a name such as 0012.
        named = cases[cases["name"].str.lstrip("0") == row["case"].lstrip("0")]
        if "side" in named and "corrected_side" in changes:
            named = named[named["side"].isin([changes["corrected_side"], ""])]
        if named.empty:
            raise KneemlError(
                f"{where}: no case has this name and side. Copy them from the contact sheet."
            )
        if len(named) > 1 and "corrected_box" in changes:
            raise KneemlError(f"{where}: this film has two knees. Give the box's side.")
        if any(index in corrections for index in named.index):
            raise KneemlError(f"{where}: an earlier row corrects the same case. Keep one.")
        corrections |= dict.fromkeys(named.index, changes | {"dropped": drop})
    found = pd.DataFrame(list(corrections.values()), list(corrections), dtype=str)
    columns = sorted({"dropped", *found.columns})
    return found.reindex(index=cases.index, columns=columns, fill_value="").fillna("")
