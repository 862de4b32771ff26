"""A registered model as a folder for another machine."""

import shutil
from pathlib import Path

from kneeml.errors import KneemlError
from kneeml.files import replacing
from kneeml.registry.card import model_card
from kneeml.registry.contents import require_intact
from kneeml.registry.versions import find_version, package_of


def export_model(model: str, folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise KneemlError(f"{folder} is not empty. Name a new folder.")
    client, version = find_version(model)
    require_intact(package := package_of(client, version))
    with replacing(folder.resolve()) as draft:
        shutil.copytree(package, draft, ignore=shutil.ignore_patterns("__pycache__"))
        (draft / "MODEL_CARD.md").write_text(model_card(client, version), encoding="utf-8")
