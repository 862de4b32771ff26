"""Counting each exposure once in a table of cases, in whatever forms it comes."""

from collections import defaultdict
from pathlib import Path

import pandas as pd

from kneeml.data.exclusions import leave_out_copies
from kneeml.data.manifest import column_of, used
from kneeml.runtime.xray.repeats import find_repeats, repeat_reasons


def mark_repeats(cases: pd.DataFrame) -> pd.DataFrame:
    """Adds `refusal`, which is blank for all but the lesser forms of an exposure."""
    files = list(cases["file_image"]) if "file_image" in cases else [""] * len(cases)
    reasons = repeat_reasons(Path(file) for file in files if file and isinstance(file, str))
    return cases.assign(refusal=[reasons.get(file, "") for file in files])


def without_repeats(cases: pd.DataFrame) -> pd.DataFrame:
    """Of a manifest: a lesser form gets a `reason`, and so does its best if their labels differ."""
    if "file_image" not in cases:
        return cases
    cases, rows = cases.copy(), used(cases)
    places: dict[Path, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for place, knee in enumerate(zip(rows["file_image"], column_of(rows, "side"), strict=True)):
        places[Path(knee[0])][knee[1]].append(place)
    for path, best in find_repeats(places).items():
        for side in places[path].keys() & places[best].keys():
            lesser, kept = (rows.iloc[places[file][side]] for file in (path, best))
            leave_out_copies(cases, kept, lesser)
    return cases
