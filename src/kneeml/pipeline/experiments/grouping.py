"""What splits and intervals keep together. It is a person only where every case names one."""

import pandas as pd

from kneeml.data.summary import nameless


def unit_of(cases: pd.DataFrame) -> str:
    return "case" if nameless(cases) else "person"


def nameless_notes(cases: pd.DataFrame) -> list[str]:
    if not (count := nameless(cases)):
        return []
    return [
        f"{count} of {len(cases)} cases name no person, and each counts as independent. If some "
        "are one patient's, the figures are too good and the intervals too narrow."
    ]
