"""Register a package, and make it champion if it passes the gate."""

import json
from typing import Any

from kneeml.files import write_whole
from kneeml.registry.gate_tags import GateRecord
from kneeml.registry.lookup import SET_ASIDE
from kneeml.registry.mlflow_internals import local_version
from kneeml.runtime.bundle import BUNDLE, ID_FILE
from kneeml.workspace import Workspace


def promote(workspace: Workspace, name: str) -> None:
    files, version, won = workspace.model(name), local_version(workspace, name), True
    model_id = (files.package / BUNDLE / ID_FILE).read_text()
    if version is None or version.tags.get("model_id") != model_id:
        version, won = _challenge(workspace, name)
    gate = GateRecord.from_tags(version.tags)
    # The same version gives the same bytes, so that an idle run does not repeat the report.
    decision = {
        "version": version.number,
        "registered_at": version.registered_at,
        "champion": won,
        "checks": gate.checks,
        "outcomes": gate.outcomes,
    }
    write_whole(files.decision, json.dumps(decision, indent=2))
    for check, verdict in gate.checks.items():
        print(f"  {check:<13} {verdict}")
    failed = ", ".join(gate.having("failed"))
    if won:
        outcome = "is champion."
    elif why := version.tags.get(SET_ASIDE):
        outcome = f"was set aside {why}. See `kneeml promote`."
    elif failed:
        outcome = f"is not promoted. It failed these checks: {failed}."
        outcome += f" To use it anyway, name models:/{name}/{version.number}."
    else:
        outcome = "passes the gate. An experiment moves no alias; `kneeml promote` does."
    print(f"{name} version {version.number} {outcome}")


def _challenge(workspace: Workspace, name: str) -> tuple[Any, bool]:
    # This stage always runs, and mostly finds its package champion already.
    from kneeml.data.cohort import load_cohort, part
    from kneeml.registry.promotion import challenge
    from kneeml.registry.store import open_store
    from kneeml.registry.versions import register
    from kneeml.training.record import RunRecord

    params, files, store = workspace.params(), workspace.model(name), open_store(workspace)
    version = register(store, name, files.package, RunRecord.load(files.run))
    cases = part(load_cohort(workspace, params.models[name]), "val")
    return version, challenge(version, cases, params.gate)
