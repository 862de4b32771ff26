"""Running `dvc repro`, and reading its output one stage at a time."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import psutil

from kneeml.workspace import Workspace

_BEGINS = re.compile(r"Running stage '(.+)':")
_DVCS_OWN = re.compile(
    r"> |Stage '|'.*' didn't change|(Updating|Generating) lock file|Verifying |To (track|enable) "
    r"|\t|Use `dvc push`"
)


class Repro:
    def __init__(
        self,
        workspace: Workspace,
        targets: Sequence[str] = (),
        settings: Mapping[str, str] | None = None,
        with_errors: bool = False,
    ) -> None:
        """Without `with_errors`, bars, warnings and errors go straight to the screen."""
        # A stage that is a flow must not take itself for a part of the caller's flow.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT__")}
        path = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ.get('PATH', '')}"  # noqa: PTH120
        self.process = subprocess.Popen(
            [sys.executable, "-m", "dvc", "repro", *targets],
            cwd=workspace.root,
            env=inherited | {"PYTHONUNBUFFERED": "1", "PATH": path, **(settings or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if with_errors else None,
            errors="replace",
        )
        self.upcoming: str | None = None

    def lines(self) -> Iterator[str]:
        """Until the next stage begins, which is then `upcoming`, or the end."""
        assert self.process.stdout
        self.upcoming = None
        for line in filter(None, map(str.rstrip, self.process.stdout)):
            if begins := _BEGINS.match(line):
                self.upcoming = begins[1]
                return
            yield line

    def has_failed(self) -> bool:
        return self.upcoming is None and self.process.wait() != 0

    def close(self) -> None:
        """When a run is cancelled, its stage must not go on unseen."""
        if self.process.poll() is None:
            for member in [*(dvc := psutil.Process(self.process.pid)).children(True), dvc]:
                with suppress(psutil.NoSuchProcess):
                    member.terminate()
        self.process.wait()


def run_briefly(
    workspace: Workspace, targets: Sequence[str] = (), settings: Mapping[str, str] | None = None
) -> bool:
    """Print a line for each stage, which is the last that it wrote. Says whether all ended well."""
    repro = Repro(workspace, targets, settings)
    workspace.store.mkdir(exist_ok=True)
    (logs := workspace.store / "logs").mkdir(exist_ok=True)
    try:
        with (logs / "repro.log").open("w", encoding="utf-8") as log:
            stage = None
            while True:
                lines = list(repro.lines())
                print(*lines, sep="\n", file=log, flush=True)
                own = [line for line in lines if not _DVCS_OWN.match(line)]
                if stage and own:
                    print(f"{stage:<25}", own[-1], flush=True)
                if (stage := repro.upcoming) is None:
                    return not repro.has_failed()
    finally:
        repro.close()
