"""A manifest in a few lines."""

from collections.abc import Mapping, Sequence

import pandas as pd

from kneeml.core.counts import count_of
from kneeml.data.exclusions import left_out_lines
from kneeml.data.manifest import SPLITS, column_of, main_labels, prefixed, used
from kneeml.data.people import real_ids, such_as


def describe(cases: pd.DataFrame) -> list[str]:
    """Cases by label, and by split where that is known; then what is left out."""
    cases = cases.assign(split=column_of(cases, "split"))
    kept, lines = used(cases), []
    splits = [split for split in SPLITS if split in set(kept["split"])]
    parts = {split: kept[kept["split"] == split] for split in splits}
    if len(rest := kept[~kept["split"].isin(splits)]):
        parts["other" if splits else "all"] = rest
    width = max([9, *(len(column) - len("label_") for column in prefixed(kept, "label_"))])
    for column in prefixed(kept, "label_"):
        values = sorted(set(kept[column]))[:12]
        lines.append(
            f"{column.removeprefix('label_'):<{width}}" + _cells([v or "blank" for v in values])
        )
        for name, part in parts.items():
            counts = [str((part[column] == value).sum()) for value in values]
            lines.append(f"  {name:<{width - 2}}" + _cells(counts))
    return lines + left_out_lines(cases)


def nameless(cases: pd.DataFrame) -> int:
    """How many cases name no person, in a table or in a header."""
    return int((real_ids(cases["person_id" if "person_id" in cases else "person"]) == "").sum())


def wrong_values(cases: pd.DataFrame, allowed: Mapping[str, Sequence[str]]) -> list[str]:
    """What the checks will refuse, by row."""
    kept, lines = used(cases), []
    for column, values in {"split": SPLITS, **allowed}.items():
        if column in kept and len(wrong := kept[~kept[column].isin(["", *values])]):
            lines.append(
                f"The checks will refuse {count_of(len(wrong), 'cases')}, such as "
                f"{wrong['case'].iloc[0]}: its "
                f"{column.removeprefix('label_')} is {wrong[column].iloc[0]!r:.40}, and not one of "
                f"{', '.join(filter(None, values))}. Correct them, and add the data again."
            )
    return lines


def cautions(cases: pd.DataFrame) -> list[str]:
    """What is allowed, and often a mistake."""
    notes = []
    for column in main_labels(cases):
        for split, labels in cases.groupby("split")[column]:
            if absent := sorted(set(cases[column]) - {"", *labels})[:5]:
                name = column.removeprefix("label_")
                notes.append(f"The {split} split has no case of {name} {' or '.join(absent)}.")
    people = cases["person"].drop_duplicates()
    plain = people.str.lower().str.replace(r"^0+|[.,]0$|[.,\s](?=\d{3})", "", regex=True)
    if len(alike := cases.loc[people.index[plain.duplicated(keep=False)]]):
        notes.append(
            f"{len(alike)} ids differ from another only in letter case or zeros, or in separators"
            f"{such_as(alike)}. Each counts as a person: if two are one, write them alike."
        )
    return notes


def _cells(cells: list[str]) -> str:
    return "".join(f"{cell[:7]:>8}" for cell in cells)
