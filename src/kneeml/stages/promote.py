"""Register a package, and make it champion if it passes the gate."""

import json
import sys

from kneeml.data.cohort import load_cohort, part
from kneeml.errors import without_traceback
from kneeml.files import write_whole
from kneeml.params.load import load_params
from kneeml.paths import ModelFiles
from kneeml.registry.card import gate_results
from kneeml.registry.promotion import SET_ASIDE, challenge
from kneeml.registry.record import RunRecord
from kneeml.registry.store import open_store
from kneeml.registry.versions import register


def promote(name: str) -> None:
    params, files, client = load_params(), ModelFiles(name), open_store()
    version = register(client, name, files.package, RunRecord.load(files.run))
    won = challenge(client, version, part(load_cohort(params.models[name]), "val"), params.gate)
    checks = gate_results(client.get_model_version(name, version.version))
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


if __name__ == "__main__":
    with without_traceback():
        promote(sys.argv[1])
