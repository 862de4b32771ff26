"""What lies in a package, and the hash that identifies it."""

import hashlib
import json
from pathlib import Path

import pandas as pd

from kneeml.serving.settings import ID_FILE

KNEE = Path("artifacts/knee")
ENTRY = "entry.py"
TRAINED_ON_FILE = "trained_on.json"


def hash_files(*places: Path) -> str:
    hashed = hashlib.sha256()
    for place in places:
        for path in sorted(place.rglob("*")) if place.is_dir() else [place]:
            if path.is_file() and path.name != ID_FILE and "__pycache__" not in path.parts:
                hashed.update(path.relative_to(place).as_posix().encode())
                with path.open("rb") as file:
                    hashed.update(hashlib.file_digest(file, "sha256").digest())
    return hashed.hexdigest()[:16]


def compute_id(package: Path) -> str:
    """Over weights, settings and code. MLflow's own files hold a time, and are left out."""
    return hash_files(package / KNEE, package / "code", package / ENTRY)


def stated_id(package: Path) -> str:
    return (package / KNEE / ID_FILE).read_text()


def save_trained_on(cases: pd.DataFrame, folder: Path) -> None:
    hashes = {"people": sorted(set(_people(cases))), "images": sorted(set(cases["digest"]))}
    (folder / TRAINED_ON_FILE).write_text(json.dumps(hashes))


def was_trained_on(package: Path, cases: pd.DataFrame) -> "pd.Series[bool]":
    """For each case, whether the model learnt from its image or from its person."""
    hashes = json.loads((package / KNEE / TRAINED_ON_FILE).read_text())
    return _people(cases).isin(hashes["people"]) | cases["digest"].isin(hashes["images"])


def _people(cases: pd.DataFrame) -> "pd.Series[str]":
    return cases["person"].map(lambda person: hashlib.sha256(person.encode()).hexdigest()[:16])
