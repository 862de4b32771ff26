"""What a package remembers of the data that made it."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd

from kneeml.manifest import OPTIONS
from kneeml.serving.identity import KNEE

TRAINED_ON_FILE = "trained_on.json"
REFERENCE_FILE = "reference.json"


@dataclass(frozen=True)
class Reference:
    """What was seen when the package was made, for the gate and for drift."""

    probabilities: dict[str, float]
    """Of validation cases, from training's own arrays, by `input_keys`."""
    traits: dict[str, list[float]]
    """Of a sample of the training cases."""

    def save(self, folder: Path) -> None:
        (folder / REFERENCE_FILE).write_text(json.dumps(asdict(self)))

    @staticmethod
    def load(package: Path) -> "Reference":
        return Reference(**json.loads((package / KNEE / REFERENCE_FILE).read_text()))


def input_keys(cases: pd.DataFrame) -> "pd.Series[str]":
    parts = cases.reindex(columns=["digest", *OPTIONS], fill_value="")
    return parts.agg(" ".join, axis="columns").str.strip()


def save_trained_on(cases: pd.DataFrame, folder: Path) -> None:
    hashes = {"people": sorted(set(_people(cases))), "images": sorted(set(cases["digest"]))}
    (folder / TRAINED_ON_FILE).write_text(json.dumps(hashes))


def was_trained_on(package: Path, cases: pd.DataFrame) -> "pd.Series[bool]":
    """For each case, whether the model learnt from its image or from its person."""
    hashes = json.loads((package / KNEE / TRAINED_ON_FILE).read_text())
    return _people(cases).isin(hashes["people"]) | cases["digest"].isin(hashes["images"])


def _people(cases: pd.DataFrame) -> "pd.Series[str]":
    return cases["person"].map(lambda person: hashlib.sha256(person.encode()).hexdigest()[:16])
