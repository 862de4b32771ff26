"""What a package remembers of the data that made it."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pandas as pd

from kneeml.data.manifest import OPTIONS
from kneeml.runtime.bundle import BUNDLE

TRAINED_ON_FILE = "trained_on.json"
REFERENCE_FILE = "reference.json"


@dataclass(frozen=True)
class Reference:
    """What was seen when the package was made, for the gate and for drift."""

    probabilities: dict[str, float]
    """Of validation cases, from training's own arrays, by `input_keys`."""
    traits: dict[str, list[float]]
    """Of a sample of the training cases."""
    held_out: dict[str, list[float]] = field(default_factory=dict)
    """Of an adapted model: each class's probability for its own cases, from cross-validation."""

    def save(self, folder: Path) -> None:
        (folder / REFERENCE_FILE).write_text(json.dumps(asdict(self)))

    @staticmethod
    def load(package: Path) -> "Reference":
        return Reference(**json.loads((package / BUNDLE / REFERENCE_FILE).read_text()))


def input_keys(cases: pd.DataFrame) -> "pd.Series[str]":
    parts = cases.reindex(columns=["digest", *OPTIONS], fill_value="")
    return parts.agg(" ".join, axis="columns").str.strip()


def save_trained_on(
    cases: pd.DataFrame, folder: Path, start: Path | None = None, val: pd.DataFrame | None = None
) -> None:
    """`start` is the package whose weights training began with."""
    people, images = _read_trained_on(start) if start else ({}, set())
    for dataset, own in cases.groupby(_datasets(cases)):
        people[str(dataset)] = people.get(str(dataset), set()) | set(_people(own))
    tuned_people, tuned_images = _read_validated_on(start) if start else (set(), set())
    hashes = {
        "people": {dataset: sorted(hashed) for dataset, hashed in people.items()},
        "images": sorted(images | set(cases["digest"])),
        "validation_people": sorted(tuned_people.union([] if val is None else _people(val))),
        "earlier_validation_images": sorted(tuned_images),
    }
    (folder / TRAINED_ON_FILE).write_text(json.dumps(hashes))


def was_trained_on(package: Path, cases: pd.DataFrame) -> "pd.Series[bool]":
    """For each case, whether the model learnt from its image or from its person.

    Ids in different data sets of these cases are different people. Any other match counts, since
    the same data may have been added under another name.
    """
    people, images = _read_trained_on(package)
    datasets, seen = _datasets(cases), cases["digest"].isin(images)
    for dataset, hashes in people.items():
        may_be_theirs = (datasets == dataset) | (dataset not in set(datasets))
        seen |= may_be_theirs & _people(cases).isin(hashes)
    return seen


def images_trained_on(package: Path) -> int:
    return len(_read_trained_on(package)[1])


def was_validated_on(package: Path, cases: pd.DataFrame) -> "pd.Series[bool]":
    """For each case, whether its image or its person chose the model's epoch or calibration."""
    people, images = _read_validated_on(package)
    # Older packages list no such people, who are then known by an image of theirs.
    by_image = cases["person"].isin(cases.loc[cases["digest"].isin(images), "person"])
    return by_image | _people(cases).isin(people)


def can_be_judged(package: Path, cases: pd.DataFrame) -> "pd.Series[bool]":
    """For each case, whether the model has an answer that it gave without knowing the label."""
    is_held_out = input_keys(cases).isin(Reference.load(package).held_out.keys())
    return is_held_out | ~was_trained_on(package, cases)


def with_held_out(package: Path, cases: pd.DataFrame, scores: pd.Series) -> pd.Series:
    """The scores, with those from cross-validation for the cases that the model was adapted on."""
    stored = Reference.load(package).held_out
    held = input_keys(cases).map({key: p[1] if len(p) == 2 else p for key, p in stored.items()})
    return scores.mask(held.notna() & scores.notna(), held) if stored else scores


def _read_trained_on(package: Path) -> tuple[dict[str, set[str]], set[str]]:
    stored = json.loads((package / BUNDLE / TRAINED_ON_FILE).read_text())
    # Format 1 names no data sets.
    people = stored["people"] if isinstance(stored["people"], dict) else {"": stored["people"]}
    return {dataset: set(hashes) for dataset, hashes in people.items()}, set(stored["images"])


def _read_validated_on(package: Path) -> tuple[set[str], set[str]]:
    stored = json.loads((package / BUNDLE / TRAINED_ON_FILE).read_text())
    images = {key.split()[0] for key in Reference.load(package).probabilities}
    earlier = stored.get("earlier_validation_images", [])
    return set(stored.get("validation_people", [])), images.union(earlier)


def _datasets(cases: pd.DataFrame) -> "pd.Series[str]":
    return cases["dataset"] if "dataset" in cases else pd.Series("", cases.index)


def _people(cases: pd.DataFrame) -> "pd.Series[str]":
    ids = cases["person_id" if "person_id" in cases else "person"]
    return ids.map(lambda person: hashlib.sha256(person.encode()).hexdigest()[:16])
