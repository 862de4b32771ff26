"""Run one stage of dvc.yaml in the current folder: `python -m kneeml.pipeline STAGE [NAME]`."""

import atexit
import gc
import sys
from importlib import import_module
from importlib.util import find_spec

from kneeml.errors import KneemlError
from kneeml.pipeline.exits import without_traceback
from kneeml.workspace import Workspace


def main(stage: str = "", *names: str) -> None:
    # Else a quarter of a stage's start and exit goes to seeking garbage among its libraries.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    with without_traceback():
        if not stage.isalpha() or not find_spec(f"kneeml.pipeline.stages.{stage}"):
            raise KneemlError("Name a stage of dvc.yaml, or run `dvc repro`.")
        # Each stage loads only the libraries that it needs.
        getattr(import_module(f"kneeml.pipeline.stages.{stage}"), stage)(Workspace(), *names)


if __name__ == "__main__":
    main(*sys.argv[1:])
