"""The record of each person's split, which keeps them there when the data or kneeml changes.

Git holds it, so people and files stand in it as codes, which only the workspace's key can read.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from ruamel.yaml import YAML

from kneeml.core.key import Key
from kneeml.data.manifest import RANKS, SPLITS, About, prefixed, read_csv
from kneeml.data.people import OTHER_ID, stand_ins
from kneeml.data.splits import Needs, draw_splits, given_splits, mend_splits
from kneeml.errors import KneemlError
from kneeml.files import write_whole
from kneeml.migrations.splits import upgrade_splits
from kneeml.workspace import Workspace
from kneeml.workspace.key import FETCH_IT, require_key
from kneeml.workspace.params.schema import Split

FORMAT = 2


@dataclass
class Placements:
    key: Key = field(default_factory=lambda: Key(b""))
    drawn_with: dict[str, Any] = field(default_factory=dict)
    """The `split` section of params.yaml. A change to it is how a user asks for a new draw."""
    people: dict[str, str] = field(default_factory=dict)
    """Those who have left the data stay here, in case they return."""
    files: dict[str, str] = field(default_factory=dict)
    """By a case's files, for when its person gets an id or another spelling of it."""
    from_train: list[str] = field(default_factory=list)
    """People whom the data puts in train, and who were drawn for a split that it lacked."""
    left_test: list[str] = field(default_factory=list)
    """People who were in the test split, and are no longer."""
    mended: int = 0
    """How many people were not placed as they were drawn, since a model needed them elsewhere."""
    elsewhere: dict[str, str] = field(default_factory=dict)
    """The people of the workspace's other data sets. It is not stored."""

    def assign(
        self, cases: pd.DataFrame, params: Split, needs: Sequence[Needs] = ()
    ) -> "pd.Series[str]":
        """Each case's split, which is recorded. Only a new statement or draw moves a person."""
        given, old, splits = given_splits(cases), self.recorded(cases), draw_splits(cases, params)
        earlier = self._look_up(cases, self.elsewhere)
        if self.drawn_with == params.model_dump():
            earlier = old.fillna(earlier)
        else:
            self.mended = 0
        # If some of a person's files were trained on, the person belongs in train.
        kept = earlier.map(RANKS).groupby(cases["person"]).transform("min")
        kept = kept.map(dict(enumerate(SPLITS)))
        says_nothing_new = (kept == "train") | self._codes(cases["person"]).isin(self.from_train)
        stays = kept.notna() & (given.isna() | ((given == "train") & says_nothing_new))
        splits = drawn = splits.mask(stays, kept)
        for model_needs in needs:
            splits = mend_splits(cases.assign(drawn=splits), kept.isna(), model_needs, params)
        self.mended += cases["person"][splits != drawn].nunique()
        self.record(cases.assign(split=splits, given=given, old=old), params)
        return splits

    def recorded(self, cases: pd.DataFrame) -> "pd.Series[str]":
        """Each case's split so far, or null."""
        by_file = self._codes(_file_keys(cases)).map(self.files).astype(str)
        return self._look_up(cases, self.people).fillna(by_file)

    def record(self, cases: pd.DataFrame, params: Split) -> None:
        """`cases` has the `split` that each gets, the `given` one and the `old` one."""
        # A misspelt split, or a person in several, is for the checks to refuse.
        in_one = cases.groupby("person")["split"].transform("nunique") == 1
        cases = cases[in_one & cases["split"].isin(SPLITS)]
        self.drawn_with, people = params.model_dump(), self._codes(cases["person"])
        splits = list(cases["split"])
        for code, split in zip(self._codes(_stand_ins(cases)), splits, strict=True):
            if code in self.people:
                self.people[code] = split
        for texts, places in [
            (cases.get(OTHER_ID, cases["person"]), self.people),
            (cases["person"], self.people),
            (_file_keys(cases), self.files),
        ]:
            places |= {c: split for c, split in zip(self._codes(texts), splits, strict=True) if c}
        drawn = people[(cases["given"] == "train") & (cases["split"] != "train")]
        self.from_train = sorted({*self.from_train} - {*people} | {*drawn})
        tested = {*self.left_test, *people[cases["old"] == "test"]}
        self.left_test = sorted(person for person in tested if self.people[person] != "test")

    def notes(self) -> list[str]:
        notes = [
            f"No {split} split is given, so it is drawn from train."
            for split in ("val", "test")
            if any(self.people[person] == split for person in self.from_train)
        ]
        if self.mended:
            notes.append(
                f"{self.mended} people were placed in another split than was drawn for them, so "
                "that training has each class and the gate has enough cases."
            )
        if self.left_test:
            notes.append(
                f"{len(self.left_test)} people who were in the test split are now in another. "
                "Test figures from before that change are of other people, so do not compare them."
            )
        return notes

    def to_json(self) -> str:
        values = vars(self) | {"format": FORMAT, "key": self.key.id}
        del values["elsewhere"]
        return json.dumps(values, indent=1, sort_keys=True)

    def save(self, path: Path) -> None:
        write_whole(path, self.to_json())

    def _codes(self, texts: "pd.Series[str]") -> "pd.Series[str]":
        return texts.map({text: text and self.key.code(text) for text in set(texts)}).astype(str)

    def _look_up(self, cases: pd.DataFrame, people: dict[str, str]) -> "pd.Series[str]":
        """By any id that a case's person has or had. Of two splits, the earlier counts."""
        ids = cases["person"], cases.get(OTHER_ID, cases["person"]), _stand_ins(cases)
        ranks = pd.concat([self._codes(its).map(people).map(RANKS) for its in ids], axis="columns")
        return ranks.astype(float).min(axis="columns").map(dict(enumerate(SPLITS))).astype(str)


def load_placements(workspace: Workspace, name: str) -> Placements:
    """A data set's record, beside those of the others with which it shares its people."""
    key, params, path = require_key(workspace), workspace.params(), workspace.dataset(name).splits
    placements = read_placements(path, key) if path.exists() else Placements(key)
    sharing = [other for other, entry in params.datasets.items() if not entry.select.own_ids]
    for other in sharing if name in sharing or name not in params.datasets else ():
        if other != name and (path := workspace.dataset(other).splits).exists():
            theirs = read_placements(path, key)
            if theirs.drawn_with == params.split.model_dump():
                placements.elsewhere = theirs.people | placements.elsewhere
    return placements


def read_placements(path: Path, key: Key) -> Placements:
    try:
        values = upgrade_splits(json.loads(path.read_bytes()), key)
        if values.pop("format") > FORMAT:
            raise KneemlError(f"{path} was written by a newer kneeml. Upgrade kneeml.")
        if values.pop("key") != key.id:
            raise KneemlError(f"{path} was written with another data/secret.key. {FETCH_IT}")
        return Placements(key, **values)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise KneemlError(
            f"{path} is damaged. Restore it from git, as it keeps each person in their split."
        ) from None


def record_placements(workspace: Workspace, name: str, params: Split) -> None:
    """Where there is no record, the last manifest stands in, before DVC deletes it."""
    files = workspace.dataset(name)
    if files.splits.exists() or not (files.manifest.exists() and files.about.exists()):
        return
    cases, notes = read_csv(files.manifest), " ".join(About.load(files.about).notes)
    drawn = [split for split in SPLITS if f"No {split} split is given" in notes]
    cases = cases.assign(given=cases["split"].replace(drawn, "train"), old="")
    placements = Placements(require_key(workspace))
    locked = _locked_split(workspace.root / "dvc.lock", name)
    placements.record(cases[cases["digest"] != ""], locked or params)
    placements.save(files.splits)


def _locked_split(lock: Path, name: str) -> Split | None:
    """The parameters with which DVC last ran the index."""
    if not lock.exists():
        return None
    stage = YAML(typ="safe").load(lock)["stages"].get(f"index@{name}")
    return Split(**stage["params"]["params.yaml"]["split"]) if stage else None


def _file_keys(cases: pd.DataFrame) -> "pd.Series[str]":
    files = cases[prefixed(cases, "file_")].to_numpy()
    return pd.Series([" ".join(filter(None, row)) for row in files], cases.index, dtype=str)


def _stand_ins(cases: pd.DataFrame) -> "pd.Series[str]":
    return stand_ins(cases["digest"]) if "digest" in cases else cases["person"]
