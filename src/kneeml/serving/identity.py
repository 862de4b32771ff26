"""A package's id, which is a hash of all that decides its answers."""

from pathlib import Path

from kneeml.errors import KneemlError
from kneeml.hashing import hash_files
from kneeml.serving.settings import ID_FILE, Settings

KNEE = Path("artifacts/knee")
ENTRY = "entry.py"


def compute_id(package: Path) -> str:
    """Over weights, settings and code. MLflow's own files hold a time, and are left out."""
    return hash_files(package / KNEE, package / "code", package / ENTRY, without=ID_FILE)


def stated_id(package: Path) -> str:
    return (package / KNEE / ID_FILE).read_text()


def is_intact(package: Path) -> bool:
    return (package / KNEE / ID_FILE).is_file() and compute_id(package) == stated_id(package)


def require_intact(package: Path) -> None:
    Settings.load(package / KNEE)  # A newer format may be hashed in another way.
    if not is_intact(package):
        raise KneemlError(
            f"{package} has changed since it was packaged, so its answers would not be those of "
            "its id. Restore it, or export it again."
        )
