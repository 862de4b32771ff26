"""A model as data: a folder of settings and networks, under an id that is their hash."""

from dataclasses import dataclass
from pathlib import Path

from .errors import KneemlError
from .hashing import hash_files
from .settings import Settings

ID_FILE = "model_id.txt"
BUNDLE = Path("artifacts/knee")
"""Where the bundle lies in an MLflow package."""


@dataclass(frozen=True)
class Bundle:
    folder: Path
    settings: Settings
    id: str

    @staticmethod
    def load(folder: Path) -> "Bundle":
        settings = Settings.load(folder)
        return Bundle(folder, settings, checked_id(folder, hash_files(folder, without=ID_FILE)))

    @staticmethod
    def seal(folder: Path, settings: Settings) -> "Bundle":
        """Make a bundle of a folder that holds the networks."""
        settings.save(folder)
        model_id = hash_files(folder, without=ID_FILE)
        (folder / ID_FILE).write_text(model_id, "utf-8")
        return Bundle(folder, settings, model_id)


def checked_id(folder: Path, hashed: str) -> str:
    if not (folder / ID_FILE).is_file() or (folder / ID_FILE).read_bytes() != hashed.encode():
        raise has_changed(folder)
    return hashed


def has_changed(folder: Path) -> KneemlError:
    return KneemlError(
        f"The model in {folder} has changed since it was packaged, so its answers would not be "
        "those of its id. Restore it, or export it again."
    )
