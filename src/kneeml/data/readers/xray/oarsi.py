"""OARSI grades in a table's cells."""

import pandas as pd

from kneeml.core.target import OARSI_TARGETS
from kneeml.data.readers.tables import whole_number

OAI_NAMES = {
    "jsn_medial": "xrjsm",
    "jsn_lateral": "xrjsl",
    "osteophyte_femur_medial": "xrosfm",
    "osteophyte_femur_lateral": "xrosfl",
    "osteophyte_tibia_medial": "xrostm",
    "osteophyte_tibia_lateral": "xrostl",
}
_MISSING = r"(?i)\.[a-z]?(:.*)?|n/?a|nan|null|-"
_FRACTION = r"^([0-3])[.,]\d+$"


def oarsi_grades(cells: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Those of the columns that are OARSI targets, with blank for missing, and a note.

    OAI writes 1.2 for a narrowing that has grown within grade 1. Other text stays, for the checks.
    """
    names = [name for name in OARSI_TARGETS if name in cells]
    grades, fractions = pd.DataFrame(index=cells.index), 0
    for name in names:
        column = cells[name].mask(cells[name].str.fullmatch(_MISSING), "").map(whole_number)
        grades[name] = column.astype(str)
        if name.startswith("jsn"):
            grades[name] = grades[name].str.replace(_FRACTION, r"\1", regex=True)
            fractions += (grades[name] != column).sum()
    note = f"{fractions} grades of narrowing have a fraction, and are rounded down."
    return grades, [note] if fractions else []
