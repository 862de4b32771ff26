"""Why a case is left out. `reason` holds the words, and `reason_code` what a program may test."""

from typing import Any

import pandas as pd

from kneeml.data.manifest import main_labels
from kneeml.runtime.errors import Notice

UNREADABLE = Notice("unreadable", "unreadable")
DUPLICATE = Notice("duplicate", "duplicate")
COPIES_DIFFER = Notice("copies_differ", "copies with different labels")
ANOTHER_READING = Notice("another_reading", "another reading")
REFUSED = Notice("refused", "refused")
NOT_BLIND = Notice("not_blind", "graded with the model's answer in view")
TWO_KNEES = Notice("two_knees", "two knees and one label: give the side")
SEEN = "seen_by_model"
"""The code for a case whose image or person a model knows."""
# A detail follows these, which may name a patient's file, so they are counted without it.
_HEADINGS = {r.code: str(r) for r in (UNREADABLE, DUPLICATE, COPIES_DIFFER, ANOTHER_READING)}
_HEADINGS |= {REFUSED.code: str(REFUSED), TWO_KNEES.code: "two knees and one label"}


def reason_cells(reason: Notice, detail: "str | pd.Series[str] | None" = None) -> dict[str, Any]:
    words = str(reason) if detail is None else f"{reason}: " + detail
    return {"reason": words, "reason_code": reason.code}


def leave_out(
    cases: pd.DataFrame, rows: Any, reason: Notice, detail: "str | pd.Series[str] | None" = None
) -> None:
    """`rows` is a mask or an index."""
    for name, cells in reason_cells(reason, detail).items():
        cases.loc[rows, name] = cells


def leave_out_copies(cases: pd.DataFrame, kept: pd.DataFrame, copies: pd.DataFrame) -> None:
    """If their labels differ, then `kept` is left out too."""
    both = pd.concat([kept, copies])
    if len(both[main_labels(cases)].drop_duplicates()) > 1:
        leave_out(cases, both.index, COPIES_DIFFER, ", ".join(both["case"].head(5)))
    else:
        leave_out(cases, copies.index, DUPLICATE, f"of {kept['case'].iloc[0]}")


def left_out(cases: pd.DataFrame) -> dict[str, int]:
    """Counts by kind of reason."""
    rows = cases[cases["reason"] != ""]
    kinds = rows["reason_code"].map(_HEADINGS).astype(object).fillna(rows["reason"])
    return {str(kind): int(count) for kind, count in kinds.value_counts().items()}


def left_out_lines(cases: pd.DataFrame) -> list[str]:
    return [f"Left out, {kind}: {count}" for kind, count in left_out(cases).items()]
