"""A registered model as a folder for another machine."""

import shutil
from pathlib import Path

from kneeml.outputs import Kind, writing_folder
from kneeml.packaging.package import write_package
from kneeml.prediction.packages import CARD_FILE, STARTER, open_bundle
from kneeml.tracking.card import model_card
from kneeml.tracking.lookup import is_starter
from kneeml.tracking.versions import find_version, package_of
from kneeml.workspace import Workspace

EXPORT = Kind("export", files=(CARD_FILE, "MLmodel"), needs_own_folder=True)


def export_model(workspace: Workspace, model: str, folder: Path) -> None:
    if is_starter(workspace, model):
        with writing_folder(folder, EXPORT) as draft:
            write_package(open_bundle(STARTER), draft)
            shutil.copy(STARTER / CARD_FILE, draft)
        return
    store, version = find_version(workspace, model)
    open_bundle(package := package_of(store, version))  # It refuses one that has changed.
    with writing_folder(folder, EXPORT) as draft:
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(package, draft, ignore=ignored, dirs_exist_ok=True)
        # Serving does without these. Explaining it, and training it further, need them.
        for name in ("weights.safetensors", "run.json"):
            if package.with_name(name).exists():
                shutil.copy(package.with_name(name), draft)
        (draft / CARD_FILE).write_text(model_card(store, version), encoding="utf-8")
