"""python -m tests.warm.bytecode OTHER: compile the libraries once, for this environment and OTHER.

uv installs no bytecode. Without this, each worker and each environment would compile it for itself.
"""

import filecmp
import shutil
import sys
from importlib import import_module
from importlib.util import cache_from_source
from pathlib import Path

import kneeml  # noqa: F401 (turns telemetry off)
from tests.warm.kinds import KINDS

COLD_LIBRARIES = "dvc.cli.parser dvc.repo.reproduce prefect.server.api.server"


def share_bytecode(ours, theirs):
    for twin in list(theirs.glob("lib/**/*.py")):
        source = ours / twin.relative_to(theirs)
        compiled, copy = (Path(cache_from_source(path)) for path in (source, twin))
        if compiled.exists() and not copy.exists() and filecmp.cmp(source, twin):
            shutil.copystat(source, twin)  # Bytecode holds for a source of one date.
            copy.parent.mkdir(exist_ok=True)
            shutil.copy(compiled, copy)


if __name__ == "__main__":
    for name in " ".join([COLD_LIBRARIES, *(names for _, names in KINDS.values())]).split():
        import_module(name)
    share_bytecode(Path(sys.prefix), Path(sys.argv[1]))
