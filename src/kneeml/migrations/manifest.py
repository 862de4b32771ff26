"""kneeml 0.2 and earlier stored a manifest's reasons, and preprocessing's refusals, as words."""

import pandas as pd

# By the words before any colon. Nothing asks for the code of any other reason.
_CODES = {
    "": "",
    "unreadable": "unreadable",
    "duplicate": "duplicate",
    "copies with different labels": "copies_differ",
    "two knees and one label": "two_knees",
}


def with_codes(table: pd.DataFrame, column: str) -> pd.DataFrame:
    if f"{column}_code" in table:
        return table
    codes = [_CODES.get(words.partition(":")[0], "other") for words in table[column]]
    return table.assign(**{f"{column}_code": pd.Series(codes, table.index, dtype=str)})
