"""A manifest in a few lines."""

from collections.abc import Mapping, Sequence

import pandas as pd

from kneeml.data.manifest import SPLITS, prefixed, used
from kneeml.data.people import real_ids, such_as


def left_out(cases: pd.DataFrame) -> dict[str, int]:
    """Counts by kind of reason, which is the part before any colon."""
    kinds = cases.loc[cases["reason"] != "", "reason"].map(lambda text: text.split(":")[0])
    return {str(kind): int(count) for kind, count in kinds.value_counts().items()}


def left_out_lines(cases: pd.DataFrame) -> list[str]:
    return [f"Left out, {kind}: {count}" for kind, count in left_out(cases).items()]


def describe(cases: pd.DataFrame) -> list[str]:
    """Cases by label, and by split where that is known; then what is left out."""
    cases = cases.assign(reason=cases.get("reason", ""), split=cases.get("split", ""))
    kept, lines = used(cases), []
    splits = [split for split in SPLITS if split in set(kept["split"])]
    parts = {split: kept[kept["split"] == split] for split in splits}
    if len(rest := kept[~kept["split"].isin(splits)]):
        parts["other" if splits else "all"] = rest
    for column in prefixed(kept, "label_"):
        values = sorted(set(kept[column]))[:12]
        lines.append(f"{column.removeprefix('label_'):<9}" + _cells([v or "blank" for v in values]))
        for name, part in parts.items():
            counts = [str((part[column] == value).sum()) for value in values]
            lines.append(f"  {name:<7}" + _cells(counts))
    return lines + left_out_lines(cases)


def nameless(cases: pd.DataFrame) -> int:
    """How many cases name no person, in a table or in a header."""
    return int((real_ids(cases["person_id" if "person_id" in cases else "person"]) == "").sum())


def wrong_values(cases: pd.DataFrame, allowed: Mapping[str, Sequence[str]]) -> list[str]:
    """What the checks will refuse, by row."""
    kept, lines = used(cases.assign(reason=cases.get("reason", ""))), []
    for column, values in {"split": SPLITS, **allowed}.items():
        if column in kept and len(wrong := kept[~kept[column].isin(["", *values])]):
            lines.append(
                f"The checks will refuse {len(wrong)} cases, such as {wrong['case'].iloc[0]}: its "
                f"{column.removeprefix('label_')} is {wrong[column].iloc[0]!r:.40}, and not one of "
                f"{', '.join(filter(None, values))}. Correct them, and add the data again."
            )
    return lines


def cautions(cases: pd.DataFrame) -> list[str]:
    """What is allowed, and often a mistake."""
    found = []
    for column in prefixed(cases, "label_"):
        for split, labels in cases.groupby("split")[column]:
            if absent := sorted(set(cases[column]) - {"", *labels})[:5]:
                name = column.removeprefix("label_")
                found.append(f"The {split} split has no case of {name} {' or '.join(absent)}.")
    people = cases["person"].drop_duplicates()
    plain = people.str.lower().str.replace(r"^0+|[.,]0$|[.,\s](?=\d{3})", "", regex=True)
    if len(alike := cases.loc[people.index[plain.duplicated(keep=False)]]):
        found.append(
            f"{len(alike)} ids differ from another only in letter case or zeros, or in separators"
            f"{such_as(alike)}. Each counts as a person: if two are one, write them alike."
        )
    return found


def _cells(cells: list[str]) -> str:
    return "".join(f"{cell[:7]:>8}" for cell in cells)
