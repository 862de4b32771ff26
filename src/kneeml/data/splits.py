"""Placing people in splits, so that a model can learn each class and the gate can judge it."""

import hashlib
import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from kneeml.data.readings import is_blind
from kneeml.workspace.params.schema import Split

SPARE = 1.2
"""A mended validation split has more cases than the gate needs, as some may prove unusable."""
MOST_HELD_OUT = 0.6
"""Mending leaves the rest of the cases for training."""
Counts = NDArray[np.int64]


@dataclass(frozen=True)
class Needs:
    """What one model asks of a data set's split. The series are indexed as its cases."""

    classes: list[str]
    truth: "pd.Series[int]"
    """Each case's class number, or -1."""
    can_judge: "pd.Series[bool]"
    """Whether the case may count in a figure."""
    min_cases: int

    def counts(self, among: "pd.Series[bool]", only_judged: bool = True) -> Counts:
        counted = among & (self.truth >= 0) & (self.can_judge | (not only_judged))
        return np.bincount(self.truth[counted], minlength=len(self.classes))

    def fault(self, splits: "pd.Series[str]") -> str | None:
        """Why no model could be trained on this split and pass the gate."""
        val, train = self.counts(splits == "val"), self.counts(splits == "train", False)
        if not suits_the_gate(val, self.min_cases):
            return (
                f"the validation split has {val.sum()} cases that can judge it, with "
                f"{val.sum() - val.max()} outside the largest class, and the gate needs "
                f"{self.min_cases} and {math.ceil(self.min_cases / 3)}"
            )
        if not train.all():
            return f"the training split has no case of {self.classes[train.argmin()]}"
        if np.count_nonzero(self.counts(splits == "test")) < 2:
            return "the test split has fewer than two classes that can judge it"
        return None


def suits_the_gate(counts: Counts, min_cases: float) -> bool:
    return bool(counts.sum() >= min_cases and counts.sum() - counts.max() >= min_cases / 3)


def place(person: str, params: Split) -> str:
    """A person's split depends on their id alone, so nobody moves when data is added."""
    point = _point(person, params)
    return "val" if point < params.val else "test" if point > 1 - params.test else "train"


def given_splits(cases: pd.DataFrame) -> "pd.Series[str]":
    """What the data states for each case or its person, or null."""
    given = cases["split"].where(cases["split"] != "")
    return given.fillna(given.groupby(cases["person"]).transform("first"))


def is_drawn(cases: pd.DataFrame, split: str) -> "pd.Series[bool]":
    """For each case, whether the data leaves it open to be in `val` or in `test`."""
    given = given_splits(cases)
    missing = {"val", "test"} - set(given)
    # Beside blank rows, `train` alone marks people who must be trained on.
    from_train = split in missing and not (given.isna().any() and len(missing) == 2)
    return given.isna() | ((given == "train") & from_train)


def draw_splits(cases: pd.DataFrame, params: Split) -> "pd.Series[str]":
    """Each case's split. Given ones are kept, right or wrong; a missing one comes from train."""
    drawn = cases["person"].map(lambda person: place(person, params))
    splits = given_splits(cases).fillna("train")
    # Without a blind reading, a person could only be left out of `val` or `test`.
    can_judge = is_blind(cases).groupby(cases["person"]).transform("any")
    for split in ("val", "test"):
        splits = splits.mask(is_drawn(cases, split) & (drawn == split) & can_judge, split)
    return splits


def mend_splits(
    cases: pd.DataFrame, is_new: "pd.Series[bool]", needs: Needs, params: Split
) -> "pd.Series[str]":
    """The `drawn` splits, with as few new people moved as the model needs, if any will do."""
    splits, people = cases["drawn"].copy(), cases["person"]

    def move(source: str, target: str, wanted: NDArray[np.bool_]) -> bool:
        """Move the next person who has a case of a wanted class, if there is one."""
        is_held_out = source == "train"
        if is_held_out and (splits != "train").mean() >= MOST_HELD_OUT:
            return False
        is_open = is_new & (splits == source) & is_drawn(cases, target if is_held_out else source)
        helps = needs.truth.isin(np.flatnonzero(wanted)) & (needs.can_judge | (not is_held_out))
        train = needs.counts(splits == "train", False).clip(1)
        for person in sorted(set(people[is_open & helps]), key=lambda who: _point(who, params)):
            if not is_held_out or (needs.counts(people == person, False) < train).all():
                splits[people == person] = target
                return True
        return False

    numbers = np.arange(len(needs.classes))
    for number in numbers:
        for source in ("test", "val"):
            if not needs.counts(splits == "train", False)[number]:
                move(source, "train", numbers == number)
    enough = SPARE * needs.min_cases
    while not suits_the_gate(val := needs.counts(splits == "val"), enough):
        if not move("train", "val", (numbers != val.argmax()) | (val.sum() < enough)):
            break
    while np.count_nonzero(test := needs.counts(splits == "test")) < 2:
        if not move("train", "test", test == 0):
            break
    return cases["drawn"] if needs.fault(splits) else splits


def _point(person: str, params: Split) -> float:
    digest = hashlib.sha256(f"{params.seed}:{person}".encode(errors="surrogateescape")).digest()
    return int.from_bytes(digest[:8]) / 2**64
