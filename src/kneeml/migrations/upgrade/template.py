"""The files that `kneeml init` wrote, and what Git may take."""

import hashlib
from pathlib import Path

from kneeml.files import write_whole
from kneeml.outputs import keep_as_backup
from kneeml.pipeline.create import IGNORED, template_files
from kneeml.privacy import git
from kneeml.workspace import CORRECTIONS

_AS_RELEASED = {
    *("ac42ff8d2891", "e978b0889d78", "be81b02c91b2", "5c9fc94ac013", "f2d5d67c5617"),
    *("6cad0ff53b2a", "91f34b96a98c"),
    *("47c14714257f", "ecaee6eeca5e", "49876ca83e9a", "c559743297f6", "b6ac53638e4a"),
    *("32cde2ed2e5b", "1b819d4f9398"),
}
"""The start of the SHA-256 of dvc.yaml and of each flow, as kneeml 0.1 and 0.2 wrote them."""


def replace_pipeline(root: Path) -> None:
    template = template_files()
    for name in [*(name for name in template if name.parts[0] == "flows"), Path("dvc.yaml")]:
        if (path := root / name).exists():
            content = path.read_bytes().replace(b"\r\n", b"\n")
            is_edited = hashlib.sha256(content).hexdigest()[:12] not in _AS_RELEASED
            if is_edited and content != template[name]:
                backup = keep_as_backup(path)
                print(f"You had changed {name}, so it is kept as {backup}. Redo your changes.")
        write_whole(path, template[name])
    print("Replaced dvc.yaml and flows/.")


def hide_patients_from_git(root: Path) -> None:
    """Corrections go from Git to DVC. The user's own rules come last, and so still hold."""
    template, pointer = template_files(), CORRECTIONS.with_suffix(".dvc")
    rules = (root / IGNORED).read_bytes() if (root / IGNORED).exists() else b""
    if b"/*" not in rules.split():
        write_whole((root / IGNORED).resolve(), template[IGNORED] + rules)
    (root / CORRECTIONS).mkdir(exist_ok=True)
    if not (root / pointer).exists():
        write_whole(root / pointer, template[pointer])
    git(root, "rm", "-r", "--cached", "--force", "--quiet", "--ignore-unmatch", str(CORRECTIONS))
    print(f"splits/ now holds codes in place of ids, and DVC holds {CORRECTIONS}/.")

    tracked = git(root, "ls-files", "--cached", "--ignored", "--exclude-standard").splitlines()
    if others := sorted({name.partition("/")[0] for name in tracked}):
        print(
            f"Git still holds {', '.join(others)}. If they show patients, `git rm --cached` them."
        )
    if git(root, "log", "--all", "-1", "--format=%h", "--", "splits", str(CORRECTIONS), *others):
        print(
            "Git's history still holds ids and file names. CHANGELOG.md says how to take them out."
        )
