"""Placing people in splits."""

import hashlib

import pandas as pd

from kneeml.params.schema import Split


def place(person: str, params: Split) -> str:
    """A person's split depends on their id alone, so nobody moves when data is added."""
    digest = hashlib.sha256(f"{params.seed}:{person}".encode()).digest()
    point = int.from_bytes(digest[:8]) / 2**64
    return "val" if point < params.val else "test" if point > 1 - params.test else "train"


def given_splits(cases: pd.DataFrame) -> "pd.Series[str]":
    """What the data states for each case or its person, or null."""
    given = cases["split"].where(cases["split"] != "")
    return given.fillna(given.groupby(cases["person"]).transform("first"))


def draw_splits(cases: pd.DataFrame, params: Split) -> "pd.Series[str]":
    """Each case's split. Given ones are kept, right or wrong; a missing one comes from train."""
    given = given_splits(cases)
    drawn = cases["person"].map(lambda person: place(person, params))
    missing = [split for split in ("val", "test") if split not in set(given)]
    # Beside blank rows, `train` alone marks people who must be trained on.
    if given.isna().any() and len(missing) == 2:
        missing = []
    return given.mask((given == "train") & drawn.isin(missing), drawn).fillna(drawn)
