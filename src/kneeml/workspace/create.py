"""A new workspace, from the same files that the checkout runs on."""

import shutil
import subprocess
from pathlib import Path

import kneeml
from kneeml.errors import KneemlError
from kneeml.params.load import PARAMS_FILE
from kneeml.paths import DATA
from kneeml.workspace.params_file import preset_values, write_preset

PACKAGE = Path(kneeml.__file__).resolve().parent
TEMPLATE_FILES = ("dvc.yaml", ".dvc/config", ".dvc/.gitignore", ".dvcignore", ".gitignore")


def create_workspace(folder: Path, preset: str) -> None:
    """Write what is missing, and nothing else. So it also mends a clone or a moved install."""
    preset_values(preset)
    is_new = not (folder / "dvc.yaml").exists()
    if is_new and folder.exists() and any(path.name[0] != "." for path in folder.iterdir()):
        raise KneemlError(f"{folder} is not empty and is no workspace. Name a new folder.")
    (folder / DATA).mkdir(parents=True, exist_ok=True)

    # A wheel carries the files in `template`; a checkout has them at its top.
    template = Path(__file__).with_name("template")
    template = template if template.exists() else PACKAGE.parents[1]
    flows = [path.relative_to(template) for path in template.glob("flows/*.py")]
    for name in [*map(Path, TEMPLATE_FILES), *flows]:
        if not (folder / name).exists():
            (folder / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(template / name, folder / name)
    if not (folder / "data.dvc").exists():
        (folder / "data.dvc").write_text(f"outs:\n- hash: md5\n  path: {DATA}\n")
    if not (folder / PARAMS_FILE).exists():
        write_preset(preset, folder / PARAMS_FILE)

    # dvc.yaml depends on the code under src/kneeml, so that an upgrade reruns what it changes.
    link = folder / "src" / "kneeml"
    if link.is_symlink() or not link.exists():
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(PACKAGE)
        (link.parent / ".gitignore").write_text("/kneeml\n")

    if not (folder / ".git").exists():
        subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
        subprocess.run(["git", "add", "--all"], cwd=folder, check=True)
        # Without a git identity this fails, and the files stay staged for the user to commit.
        subprocess.run(
            ["git", "commit", "-m", "Start a workspace"], cwd=folder, capture_output=True
        )
