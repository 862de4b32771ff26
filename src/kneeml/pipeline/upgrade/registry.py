"""What older releases logged to MLflow: ids in the record of splits, and pixels in reports."""

import re
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.entities.model_registry import ModelVersion

from kneeml.files import write_whole
from kneeml.tracking.card import refresh_card
from kneeml.tracking.redaction import without_patients
from kneeml.tracking.store import Store, open_store, store_uri
from kneeml.tracking.versions import log_splits
from kneeml.workspace import Workspace

_NAMED_CASE = re.compile(r", such as that of .*?(?=\. Each counts as a person)")
_FLATTERED = "; the figures may be too high, as "


def clean_registry(workspace: Workspace, leaked: Mapping[str, int]) -> None:
    """`leaked` counts, by model, the people of its test split who were in another split too."""
    if store_uri(workspace).startswith("sqlite") and not workspace.database.exists():
        return
    store = open_store(workspace)
    for name in [*workspace.params().models, *(p.parent.name for p in workspace.gated_cases())]:
        for version in store.search_model_versions(f"name = '{name}'"):
            _clean_artifacts(store, version)
            tested = version.tags.get("test.cases", _FLATTERED)
            if leaked.get(name) and _FLATTERED not in tested:
                tested += f"{_FLATTERED}{leaked[name]} of its people were in another split too"
                store.set_model_version_tag(name, version.version, "test.cases", tested)
                refresh_card(store, name, version.version)
    print("MLflow's copies of splits and reports now hold no ids or pictures.")
    print(f"The whole reports are in {workspace.store / 'reports'}.")


def _clean_artifacts(store: Store, version: ModelVersion) -> None:
    run, top = version.run_id, version.tags.get("model_id", "")
    present = {Path(entry.path).name for entry in store.list_artifacts(run, top)}
    with TemporaryDirectory() as scratch:
        if "splits" in present:
            logged = Path(store.download_artifacts(run, f"{top}/splits", scratch))
            log_splits(store, run, top, logged)
        if "report" in present:
            page = Path(store.download_artifacts(run, f"{top}/report/report.html", scratch))
            if not (whole := store.workspace.store / "reports" / f"{top}.html").exists():
                whole.parent.mkdir(0o700, exist_ok=True)
                write_whole(whole, page.read_bytes())
            html = without_patients(_NAMED_CASE.sub("", page.read_text(encoding="utf-8")))
            store.log_text(run, html, f"{top}/report/report.html")
