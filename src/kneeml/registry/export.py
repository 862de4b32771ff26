"""A registered model as a folder for another machine."""

import shutil
from pathlib import Path

from jinja2 import StrictUndefined, Template

from kneeml.core.key import Key
from kneeml.data.trained_on import TrainedOn
from kneeml.migrations.packages import code_folder, hash_package
from kneeml.migrations.trained_on import PLAIN
from kneeml.outputs import Kind, writing_folder
from kneeml.prediction.packages import CARD_FILE, STARTER, open_bundle
from kneeml.registry.card import model_card
from kneeml.registry.lookup import is_starter
from kneeml.registry.packaging.package import write_package
from kneeml.registry.versions import find_version
from kneeml.runtime.bundle import BUNDLE, ID_FILE
from kneeml.workspace import Workspace
from kneeml.workspace.key import find_key

EXPORT = Kind("export", files=(CARD_FILE, "MLmodel"), needs_own_folder=True)
SERVER_ONLY = ("mlflow", "pandas")
_GRADE = '''"""Grade a folder with this model. See README.md."""

import sys
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE / "code"))

from {code}.serving.grade import main

main(HERE)
'''


def export_model(workspace: Workspace, model: str, folder: Path) -> None:
    if is_starter(workspace, model):
        with writing_folder(folder, EXPORT) as draft:
            write_package(open_bundle(STARTER), draft)
            _without_plain_hashes(draft, None)
            shutil.copy(STARTER / CARD_FILE, draft)
            add_instructions(draft)
        return
    version = find_version(workspace, model)
    open_bundle(package := version.package())  # It refuses one that has changed.
    with writing_folder(folder, EXPORT) as draft:
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(package, draft, ignore=ignored, dirs_exist_ok=True)
        # Serving does without these. Explaining it, and training it further, need them.
        for name in ("weights.safetensors", "run.json"):
            if package.with_name(name).exists():
                shutil.copy(package.with_name(name), draft)
        card = model_card(version)
        if new_id := _without_plain_hashes(draft, find_key(workspace)):
            card += f"\nThis copy names no patient, and so has the id {new_id}. It answers alike.\n"
        (draft / CARD_FILE).write_text(card, encoding="utf-8")
        add_instructions(draft)


def add_instructions(package: Path) -> None:
    """A README, and `grade.py` if the package's own code has that command."""
    bundle, code = open_bundle(package), code_folder(package)
    files = {".gitattributes": "# Other line endings would change the model's id.\n* -text\n"}
    if can_grade := (code / "serving/grade.py").exists():
        libraries = (package / "requirements.txt").read_text("utf-8").splitlines()
        needed = [f"{line}\n" for line in libraries if not line.startswith(SERVER_ONLY)]
        files["requirements-grade.txt"] = "".join(needed)
        files["grade.py"] = _GRADE.format(code=code.name)
    text = Path(__file__).with_name("export.md").read_text("utf-8")
    readme = Template(text, trim_blocks=True, keep_trailing_newline=True, undefined=StrictUndefined)
    files["README.md"] = readme.render(id=bundle.id, settings=bundle.settings, can_grade=can_grade)
    for name, content in files.items():
        (package / name).write_bytes(content.encode())


def _without_plain_hashes(package: Path, key: Key | None) -> str | None:
    """The package's new id, if it listed people in a way that anyone can reverse."""
    if (seen := TrainedOn.load(package)).key != PLAIN:
        return None
    seen.keyed(key).save(package / BUNDLE)
    (package / BUNDLE / ID_FILE).write_text(model_id := hash_package(package))
    return model_id
