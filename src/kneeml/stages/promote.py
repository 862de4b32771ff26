"""Register a package, and make it champion if it passes the gate."""

import json
import sys
from typing import Any

from kneeml.exits import without_traceback
from kneeml.files import write_whole
from kneeml.paths import ModelFiles
from kneeml.registry.lookup import SET_ASIDE, gate_results, local_version
from kneeml.serving.identity import stated_id


def promote(name: str) -> None:
    files, version, won = ModelFiles(name), local_version(name), True
    if version is None or version.tags.get("model_id") != stated_id(files.package):
        version, won = _challenge(name)
    checks = gate_results(version.tags)
    # The same version gives the same bytes, so that an idle run does not repeat the report.
    decision = {
        "version": str(version.version),
        "registered_at": version.creation_timestamp,
        "champion": won,
        "checks": checks,
    }
    write_whole(files.decision, json.dumps(decision, indent=2))
    if not won and (why := version.tags.get(SET_ASIDE)):
        print(f"{name} version {version.version} was set aside {why}. See `kneeml promote`.")
        return
    print(f"{name} version {version.version} {'is champion' if won else 'is not promoted'}.")
    for check, verdict in checks.items():
        print(f"  {check:<14}{verdict}")


def _challenge(name: str) -> tuple[Any, bool]:
    # This stage always runs, and mostly finds its package champion already.
    from kneeml.data.cohort import load_cohort, part
    from kneeml.params.load import load_params
    from kneeml.registry.promotion import challenge
    from kneeml.registry.record import RunRecord
    from kneeml.registry.store import open_store
    from kneeml.registry.versions import register

    params, files, client = load_params(), ModelFiles(name), open_store()
    version = register(client, name, files.package, RunRecord.load(files.run))
    won = challenge(client, version, part(load_cohort(params.models[name]), "val"), params.gate)
    return client.get_model_version(name, version.version), won


if __name__ == "__main__":
    with without_traceback():
        promote(sys.argv[1])
