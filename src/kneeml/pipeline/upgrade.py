"""Bringing an older workspace to this release."""

import hashlib
import os
import sys
from pathlib import Path

from ruamel.yaml import YAML

from kneeml.errors import KneemlError
from kneeml.files import replacing, write_whole
from kneeml.outputs import keep_as_backup
from kneeml.pipeline.create import link_code, template_files
from kneeml.pipeline.lock import other_pipelines
from kneeml.pipeline.repro import run_briefly
from kneeml.workspace import Workspace
from kneeml.workspace.services import OUTDATED

PIPELINE, LOCK, IGNORED = Path("dvc.yaml"), Path("dvc.lock"), Path(".gitignore")
_OLD_COMMAND = "python -m kneeml.stages."
_UPGRADING = "KNEEML_UPGRADING"
_AS_RELEASED = {
    "dvc.yaml": "ac42ff8d2891",
    "flows/__init__.py": "e978b0889d78",
    "flows/deploy.py": "be81b02c91b2",
    "flows/pipeline.py": "5c9fc94ac013",
    "flows/preprocess.py": "f2d5d67c5617",
    "flows/score.py": "6cad0ff53b2a",
    "flows/shared.py": "91f34b96a98c",
}
"""The start of each file's SHA-256 in kneeml 0.1. A file with another has the user's changes."""


def require_current(workspace: Workspace) -> None:
    if _is_old(workspace.root / PIPELINE) or (
        _is_old(workspace.root / LOCK) and _UPGRADING not in os.environ
    ):
        raise KneemlError(OUTDATED)


def upgrade(workspace: Workspace) -> None:
    """Each step can be repeated, so an upgrade that was interrupted is simply run again."""
    workspace.params()
    if others := other_pipelines(workspace):
        raise KneemlError(f"Process {others[0]} is running this pipeline. Wait for it to end.")
    link_code(workspace)
    if _is_old(workspace.root / PIPELINE):
        _replace_pipeline(workspace.root)
    if _is_old(workspace.root / LOCK):
        _carry_results_over(workspace)
    print("This workspace is up to date.")


def _is_old(path: Path) -> bool:
    return path.is_file() and _OLD_COMMAND.encode() in path.read_bytes()


def _replace_pipeline(root: Path) -> None:
    template = template_files()
    flows = [name for name in template if name.parts[0] == "flows"]
    ignored = (root / IGNORED).read_bytes() if (root / IGNORED).exists() else b""
    if absent := [line for line in template[IGNORED].splitlines() if line not in ignored.split()]:
        write_whole((root / IGNORED).resolve(), b"\n".join([ignored.rstrip(), *absent, b""]))
    # dvc.yaml goes last, since it marks the workspace as old.
    for name in [*flows, PIPELINE]:
        if (path := root / name).exists():
            content = path.read_bytes().replace(b"\r\n", b"\n")
            is_edited = hashlib.sha256(content).hexdigest()[:12] != _AS_RELEASED.get(str(name))
            if is_edited and content != template[name]:
                backup = keep_as_backup(path)
                print(f"You had changed {name}, so it is kept as {backup}. Redo your changes.")
        write_whole(path, template[name])
    print("Replaced dvc.yaml and flows/.")


def _carry_results_over(workspace: Workspace) -> None:
    # These load DVC and pandas.
    from kneeml.pipeline.carry_over import carry_detectors, carry_trainings

    params = workspace.params()
    carry_detectors(workspace, params)
    if params.models:
        print("Reading the data again, to see whether it is what the models learnt from.")
        sys.stdout.flush()
        if not run_briefly(workspace, ["cohort"], {_UPGRADING: "1"}):
            raise KneemlError("The upgrade is not finished. Mend that, and run it again.")
    kept = carry_trainings(workspace, params)
    for name in params.models:
        outcome = "keeps its training" if name in kept else "will be trained, as it is out of date"
        print(f"{name} {outcome}.")

    lock = YAML().load(workspace.root / LOCK)
    for stage in [s for s, entry in lock["stages"].items() if _OLD_COMMAND in entry["cmd"]]:
        del lock["stages"][stage]
    with replacing(workspace.root / LOCK) as draft:
        YAML().dump(lock, draft)
    print("Registered models are unchanged. `dvc repro` packages the same weights with this")
    print("release's code, as a new version that has to pass the gate.")
