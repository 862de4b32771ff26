"""A new workspace, from the same files that the checkout runs on."""

import os
import subprocess
from pathlib import Path

import kneeml
from kneeml.errors import KneemlError
from kneeml.files import write_whole
from kneeml.pipeline.params_file import write_preset
from kneeml.privacy import exclude_from_git
from kneeml.workspace import CORRECTIONS, DATA, LINKED, Workspace
from kneeml.workspace.params.load import PARAMS_FILE
from kneeml.workspace.params.presets import preset_values

PACKAGE = Path(kneeml.__file__).resolve().parent
TEMPLATE_FILES = ("dvc.yaml", ".dvc/config", ".dvc/.gitignore", ".dvcignore")
IGNORED = Path(".gitignore")


def create_workspace(folder: Path, preset: str) -> None:
    """Write what is missing, and nothing else. So it also mends a clone or a moved install."""
    preset_values(preset)
    _refuse_unfit(folder)
    for name in (DATA, CORRECTIONS):
        (folder / name).mkdir(parents=True, exist_ok=True)
    contents = template_files()
    if link_code(workspace := Workspace(folder)):
        contents[Path("src/.gitignore")] = b"/kneeml\n"
    written = [name for name in contents if not os.path.lexists(folder / name)]
    for name in written:
        write_whole(folder / name, contents[name])
    if not os.path.lexists(folder / PARAMS_FILE):
        write_preset(workspace, preset)
        written.append(PARAMS_FILE)
    if not (folder / ".git").exists():
        _start_repository(folder, written)
    # A .gitignore of the user's own stays as it is, and may let patients' files through.
    if subprocess.run(["git", "check-ignore", "--quiet", "any name"], cwd=folder).returncode == 1:
        exclude_from_git(folder, contents[IGNORED].decode().splitlines())


def link_code(workspace: Workspace) -> bool:
    """dvc.yaml depends on the code under src/kneeml. False for a checkout, which holds it there."""
    link = workspace.root / "src" / "kneeml"
    if os.path.lexists(link) and not _is_our_link(link):
        return False
    if link.resolve() != PACKAGE:
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(PACKAGE)
    return True


def complete_experiment(workspace: Workspace) -> None:
    """An experiment's temporary copy holds only what git and DVC track. It gets the rest here."""
    if (home := workspace.home.root) == workspace.root:
        return
    for path in home.glob("splits/*.json"):
        if not (copy := workspace.root / path.relative_to(home)).exists():
            write_whole(copy, path.read_bytes())
    for path in home.glob(f"{LINKED}/*"):
        if not os.path.lexists(link := workspace.root / LINKED / path.name):
            link.parent.mkdir(exist_ok=True)
            link.symlink_to(path.resolve())


def template_files() -> dict[Path, bytes]:
    # A wheel carries the files in `template`; a checkout has them at its top.
    template = Path(__file__).with_name("template")
    template = template if template.exists() else PACKAGE.parents[1]
    flows = [path.relative_to(template) for path in template.glob("flows/*.py")]
    files = {name: (template / name).read_bytes() for name in [*map(Path, TEMPLATE_FILES), *flows]}
    for name in (DATA, CORRECTIONS):
        files[name.with_suffix(".dvc")] = f"outs:\n- hash: md5\n  path: {name}\n".encode()
    return files | {IGNORED: Path(__file__).with_name("workspace.gitignore").read_bytes()}


def _refuse_unfit(folder: Path) -> None:
    pipeline = folder / "dvc.yaml"
    if folder.exists() and not folder.is_dir():
        raise KneemlError(f"{folder} is no folder. Name a new folder.")
    if pipeline.is_file() and b"kneeml" not in pipeline.read_bytes():
        raise KneemlError(f"{folder} is another DVC project. Name a new folder.")
    if not pipeline.is_file() and any(folder.glob("[!.]*")):
        raise KneemlError(f"{folder} is not empty and is no workspace. Name a new folder.")


def _is_our_link(link: Path) -> bool:
    """It leads to an installed kneeml, which may be gone."""
    return link.is_symlink() and link.readlink().name == PACKAGE.name


def _start_repository(folder: Path, files: list[Path]) -> None:
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
    # The user's own rules may ignore some of them.
    subprocess.run(["git", "add", "--", *files], cwd=folder, capture_output=True)
    # Without a git identity this fails, and the files stay staged for the user to commit.
    subprocess.run(["git", "commit", "-m", "Start a workspace"], cwd=folder, capture_output=True)
