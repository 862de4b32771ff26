"""The record of each person's split, which keeps them there when the data or kneeml changes."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
from ruamel.yaml import YAML

from kneeml.data.manifest import SPLITS, About, prefixed, read_csv
from kneeml.data.splits import draw_splits, given_splits
from kneeml.errors import KneemlError
from kneeml.files import write_whole
from kneeml.params.schema import Split
from kneeml.workspace import Workspace

FORMAT = 1


@dataclass
class Placements:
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

    def assign(self, cases: pd.DataFrame, params: Split) -> "pd.Series[str]":
        """Each case's split, which is recorded. Only a new statement or draw moves a person."""
        given, old, splits = given_splits(cases), self.recorded(cases), draw_splits(cases, params)
        if self.drawn_with == params.model_dump():
            # If some of a new person's files were trained on, the person belongs in train.
            rank = old.map({split: number for number, split in enumerate(SPLITS)})
            kept = rank.groupby(cases["person"]).transform("min").map(dict(enumerate(SPLITS)))
            says_nothing_new = (kept == "train") | cases["person"].isin(self.from_train)
            stays = kept.notna() & (given.isna() | ((given == "train") & says_nothing_new))
            splits = splits.mask(stays, kept)
        self.record(cases.assign(split=splits, given=given, old=old), params)
        return splits

    def recorded(self, cases: pd.DataFrame) -> "pd.Series[str]":
        """Each case's split so far, or null."""
        by_file = _file_keys(cases).map(self.files).astype(str)
        return cases["person"].map(self.people).astype(str).fillna(by_file)

    def record(self, cases: pd.DataFrame, params: Split) -> None:
        """`cases` has the `split` that each gets, the `given` one and the `old` one."""
        # A misspelt split, or a person in several, is for the checks to refuse.
        in_one = cases.groupby("person")["split"].transform("nunique") == 1
        cases = cases[in_one & cases["split"].isin(SPLITS)]
        self.drawn_with = params.model_dump()
        self.people |= dict(zip(cases["person"], cases["split"], strict=True))
        files = zip(_file_keys(cases), cases["split"], strict=True)
        self.files |= {key: split for key, split in files if key}
        drawn = cases["person"][(cases["given"] == "train") & (cases["split"] != "train")]
        self.from_train = sorted({*self.from_train} - {*cases["person"]} | {*drawn})
        tested = {*self.left_test, *cases["person"][cases["old"] == "test"]}
        self.left_test = sorted(person for person in tested if self.people[person] != "test")

    def notes(self) -> list[str]:
        notes = [
            f"No {split} split is given, so it is drawn from train."
            for split in ("val", "test")
            if any(self.people[person] == split for person in self.from_train)
        ]
        if self.left_test:
            notes.append(
                f"{len(self.left_test)} people who were in the test split are now in another. "
                "Test figures from before that change are of other people, so do not compare them."
            )
        return notes

    def save(self, path: Path) -> None:
        write_whole(path, json.dumps({"format": FORMAT, **vars(self)}, indent=1, sort_keys=True))


def record_placements(workspace: Workspace, name: str, params: Split) -> None:
    """DVC deletes a manifest before it makes the next, so an old one is recorded before that."""
    if not (files := workspace.dataset(name)).splits.exists() and files.manifest.exists():
        load_placements(workspace, name, params).save(files.splits)


def load_placements(workspace: Workspace, name: str, params: Split) -> Placements:
    """Release 1 kept no record, so there its manifest stands in."""
    files, placements = workspace.dataset(name), Placements()
    if files.splits.exists():
        return _read(files.splits)
    if files.manifest.exists() and files.about.exists():
        cases, notes = read_csv(files.manifest), " ".join(About.load(files.about).notes)
        drawn = [split for split in SPLITS if f"No {split} split is given" in notes]
        cases = cases.assign(given=cases["split"].replace(drawn, "train"), old="")
        locked = _locked_split(workspace.root / "dvc.lock", name)
        placements.record(cases[cases["digest"] != ""], locked or params)
    return placements


def _read(path: Path) -> Placements:
    try:
        values = json.loads(path.read_bytes())
        if values.pop("format") > FORMAT:
            raise KneemlError(f"{path} was written by a newer kneeml. Upgrade kneeml.")
        return Placements(**values)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise KneemlError(
            f"{path} is damaged. Restore it from git, as it keeps each person in their split."
        ) from None


def _locked_split(lock: Path, name: str) -> Split | None:
    """The parameters with which DVC last ran the index."""
    if not lock.exists():
        return None
    stage = YAML(typ="safe").load(lock)["stages"].get(f"index@{name}")
    return Split(**stage["params"]["params.yaml"]["split"]) if stage else None


def _file_keys(cases: pd.DataFrame) -> "pd.Series[str]":
    files = cases[prefixed(cases, "file_")].to_numpy()
    return pd.Series([" ".join(filter(None, row)) for row in files], cases.index, dtype=str)
