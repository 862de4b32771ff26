"""A registered model as a folder for another machine."""

import shutil
from pathlib import Path

from kneeml.outputs import Kind, writing_folder
from kneeml.registry.card import model_card
from kneeml.registry.versions import find_version, package_of
from kneeml.serving.identity import require_intact

EXPORT = Kind("export", files=("MODEL_CARD.md", "MLmodel"), needs_own_folder=True)


def export_model(model: str, folder: Path) -> None:
    client, version = find_version(model)
    require_intact(package := package_of(client, version))
    with writing_folder(folder, EXPORT) as draft:
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(package, draft, ignore=ignored, dirs_exist_ok=True)
        (draft / "MODEL_CARD.md").write_text(model_card(client, version), encoding="utf-8")
