"""Whom a model has seen, written so that it names nobody: keyed codes, and hashes of pixels."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from kneeml.core.key import Key, plain_hash
from kneeml.data.manifest import column_of
from kneeml.data.people import OTHER_ID, real_ids
from kneeml.migrations.trained_on import PLAIN, upgrade_trained_on
from kneeml.runtime.bundle import BUNDLE

FORMAT, FILE = 2, "trained_on.json"
MARKS = "marks"
"""The column with all that a model may know a case's person by, with spaces between."""
OUTSIDE = "(outside)"
"""Stands for the data set of cases with their own ids that are in none of the workspace's."""


def marks_of(cases: pd.DataFrame, key: Key | None, known: pd.DataFrame) -> "pd.Series[str]":
    """The codes and hashes of each person's ids, and the digests of all their images.

    `known` holds cases from elsewhere. By their images, a model that never learnt a person's id
    still knows that person.
    """
    elsewhere = _ids(known).join(known["digest"]).groupby("id")["digest"].agg(set).to_dict()
    marks = cases.groupby("person")["digest"].agg(set).to_dict()
    ids = _ids(cases).join(cases["person"]).join(column_of(cases, "own_ids").rename("own_ids"))
    for person_id, person, own_ids in set(ids.itertuples(False)):
        marks[person] |= {plain_hash(person_id), key.code(person_id) if key else ""}
        marks[person] |= set() if own_ids else elsewhere.get(person_id, set())
    return cases["person"].map({p: " ".join(sorted(its - {""})) for p, its in marks.items()})


@dataclass(frozen=True)
class TrainedOn:
    key: str = ""
    """The id of the key that made its codes."""
    people: dict[str, set[str]] = field(default_factory=dict)
    """By data set, the codes of those whom it learnt from."""
    images: set[str] = field(default_factory=set)
    validation_people: set[str] = field(default_factory=set)
    validation_images: set[str] = field(default_factory=set)
    own_ids: set[str] = field(default_factory=set)
    """The data sets that number their patients apart from all others."""
    is_whole: bool = True
    """False if it began from a model whose people it could not take over."""

    @staticmethod
    def load(package: Path) -> "TrainedOn":
        return TrainedOn.parse(json.loads((package / BUNDLE / FILE).read_text("utf-8")))

    @staticmethod
    def parse(stored: dict[str, Any]) -> "TrainedOn":
        values = {k: v for k, v in upgrade_trained_on(stored).items() if k != "format"}
        values["people"] = {dataset: set(codes) for dataset, codes in values["people"].items()}
        values |= {k: set(v) for k, v in values.items() if isinstance(v, list)}
        return TrainedOn(**values)

    def save(self, bundle: Path) -> None:
        assert self.key != PLAIN
        (bundle / FILE).write_text(
            json.dumps({"format": FORMAT, **vars(self)}, default=sorted), "utf-8"
        )

    def knows_its_people(self, key: Key | None) -> bool:
        """Whether the holder of this key can tell them, and not just their images."""
        return self.keyed(key).is_whole or self.key == PLAIN

    def keyed(self, key: Key | None) -> "TrainedOn":
        """With this key's codes alone. Another key's are of no use, and are dropped."""
        if key and self.key == key.id:
            return self
        if key and self.key == PLAIN:
            people = {name: set(map(key.code_of_hash, its)) for name, its in self.people.items()}
            validation = set(map(key.code_of_hash, self.validation_people))
            return replace(self, key=key.id, people=people, validation_people=validation)
        is_whole = self.is_whole and not any([*self.people.values(), self.validation_people])
        key_id = key.id if key else ""
        return replace(self, key=key_id, people={}, validation_people=set(), is_whole=is_whole)

    @staticmethod
    def of(key: Key, train: pd.DataFrame, val: pd.DataFrame) -> "TrainedOn":
        people = {str(name): _codes(cases, key) for name, cases in train.groupby(_datasets(train))}
        images, own_ids = set(train["digest"]), _with_own_ids(train) | _with_own_ids(val)
        return TrainedOn(key.id, people, images, _codes(val, key), set(val["digest"]), own_ids)

    def __or__(self, other: "TrainedOn") -> "TrainedOn":
        assert self.key == other.key
        people = {
            name: codes | other.people.get(name, set()) for name, codes in self.people.items()
        }
        return TrainedOn(
            self.key,
            other.people | people,
            self.images | other.images,
            self.validation_people | other.validation_people,
            self.validation_images | other.validation_images,
            self.own_ids | other.own_ids,
            self.is_whole and other.is_whole,
        )

    def in_training(self, cases: pd.DataFrame) -> "pd.Series[bool]":
        """For each case, whether the model learnt from its image or from its person."""
        seen, apart = _has_any(cases, self.images), self.own_ids | _with_own_ids(cases)
        datasets, has_own_ids = _datasets(cases), column_of(cases, "own_ids") != ""
        for dataset, codes in self.people.items():
            # Cases from outside the workspace may be later visits of any set that is numbered so.
            if dataset == OUTSIDE:
                may_be_theirs = has_own_ids | (datasets == "")
            elif dataset in apart:
                may_be_theirs = datasets.isin([dataset, OUTSIDE, ""])
            else:
                may_be_theirs = ~has_own_ids
            seen |= may_be_theirs & _has_any(cases, codes)
        return seen

    def in_validation(self, cases: pd.DataFrame, images: Iterable[str]) -> "pd.Series[bool]":
        """`images` are further ones that chose the model's epoch or calibration."""
        may_be_theirs = (column_of(cases, "own_ids") == "") | bool(self.own_ids)
        by_id = may_be_theirs & _has_any(cases, self.validation_people)
        return by_id | _has_any(cases, self.validation_images.union(images))


def _ids(cases: pd.DataFrame) -> pd.DataFrame:
    """A row for each id of each case, as the data writes it."""
    first = real_ids(cases["person_id" if "person_id" in cases else "person"])
    scoped = (column_of(cases, "own_ids") != "") & (column_of(cases, "dataset") != "")
    first = first.mask(scoped, first.str.partition("/").get(2))
    ids = pd.concat([first, column_of(cases, OTHER_ID)])
    return ids[ids != ""].to_frame("id")


def _codes(cases: pd.DataFrame, key: Key) -> set[str]:
    return set(map(key.code, _ids(cases)["id"]))


def _datasets(cases: pd.DataFrame) -> "pd.Series[str]":
    names = column_of(cases, "dataset")
    return names.mask((names == "") & (column_of(cases, "own_ids") != ""), OUTSIDE)


def _with_own_ids(cases: pd.DataFrame) -> set[str]:
    return set(_datasets(cases)[column_of(cases, "own_ids") != ""])


def _has_any(cases: pd.DataFrame, marks: set[str]) -> "pd.Series[bool]":
    each = cases["digest"] + " " + column_of(cases, MARKS)
    return each.map(lambda text: not marks.isdisjoint(text.split())).astype(bool)
