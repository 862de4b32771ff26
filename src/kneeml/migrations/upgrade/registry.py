"""What older releases logged to MLflow: ids in the record of splits, and pixels in reports."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from kneeml.data.placements import read_placements
from kneeml.files import write_whole
from kneeml.migrations.splits import names_a_key
from kneeml.registry.card import refresh_card
from kneeml.registry.runs import without_patients
from kneeml.registry.store import open_store
from kneeml.registry.versions import Version
from kneeml.workspace import Workspace
from kneeml.workspace.key import require_key

_NAMED_CASE = re.compile(r", such as that of .*?(?=\. Each counts as a person)")
_FLATTERED = "; the figures may be too high, as "


def mark_flattered_tests(workspace: Workspace, leaked: Mapping[str, int]) -> None:
    """`leaked` counts, by model, the people of its test split who were in another split too."""
    for version in _versions(workspace):
        tested = version.tags.get("test.cases", _FLATTERED)
        if (count := leaked.get(version.name)) and _FLATTERED not in tested:
            tested += f"{_FLATTERED}{count} of its people were in another split too"
            version.tag({"test.cases": tested})
            refresh_card(version)


def clean_registry(workspace: Workspace) -> None:
    kept = workspace.store / "replaced/mlflow"
    if sum(_clean(version, kept) for version in _versions(workspace)):
        print(f"MLflow's splits and reports now hold no ids or pictures. {kept} has the old ones.")


def _versions(workspace: Workspace) -> Iterator[Version]:
    """All of its own registry's. Of a shared one's, those of its own names."""
    is_shared = bool(os.environ.get("MLFLOW_TRACKING_URI"))
    if is_shared or workspace.database.exists():
        store = open_store(workspace)
        names = {*workspace.params().models, *(p.parent.name for p in workspace.gated_cases())}
        for version in store.search_model_versions(max_results=10_000):
            if "model_id" in version.tags and (version.name in names or not is_shared):
                yield Version(store, version)


def _clean(version: Version, kept: Path) -> bool:
    """Says whether anything had to change."""
    store, run, top, changes = version.store, str(version.run_id), version.tags["model_id"], {}
    present = {Path(entry.path).name for entry in store.list_artifacts(run, top)}
    with TemporaryDirectory() as scratch:
        if "splits" in present:
            folder = Path(store.download_artifacts(run, f"{top}/splits", scratch))
            for path in folder.glob("*.json"):
                if not names_a_key(path):
                    keyed = read_placements(path, require_key(store.workspace)).to_json()
                    changes[f"{top}/splits/{path.name}"] = path.read_bytes(), keyed
        if "report" in present:
            name = f"{top}/report/report.html"
            page = Path(store.download_artifacts(run, name, scratch)).read_bytes()
            if (html := without_patients(_NAMED_CASE.sub("", page.decode()))) != page.decode():
                changes[name] = page, html
    for name, (old, new) in changes.items():
        kept.mkdir(0o700, parents=True, exist_ok=True)
        if not (kept / name).exists():
            write_whole(kept / name, old)
        store.log_text(run, new, name)
    return bool(changes)
