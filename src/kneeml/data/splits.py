"""Placing people in splits."""

import hashlib

import pandas as pd

from kneeml.params.schema import Split


def place(person: str, params: Split) -> str:
    """A person's split depends on their id alone, so nobody moves when data is added."""
    digest = hashlib.sha256(f"{params.seed}:{person}".encode()).digest()
    point = int.from_bytes(digest[:8]) / 2**64
    return "val" if point < params.val else "test" if point > 1 - params.test else "train"


def assign_splits(cases: pd.DataFrame, params: Split) -> tuple["pd.Series[str]", list[str]]:
    """Each case's split, and notes on what was decided. Given splits are kept, right or wrong."""
    given = cases["split"].where(cases["split"] != "")
    given = given.fillna(given.groupby(cases["person"]).transform("first"))
    hashed = cases["person"].map(lambda person: place(person, params))
    if given.isna().any():
        return given.fillna(hashed), []
    missing = [split for split in ("val", "test") if split not in set(given)]
    carved = (given == "train") & hashed.isin(missing)
    notes = [
        f"No {split} split is given, so it is drawn from train, by person." for split in missing
    ]
    return given.mask(carved, hashed), notes if carved.any() else []
