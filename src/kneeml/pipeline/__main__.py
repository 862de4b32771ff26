"""Run one stage of dvc.yaml in the current folder: `python -m kneeml.pipeline STAGE [NAME]`."""

import sys
from importlib import import_module
from importlib.util import find_spec

from kneeml.errors import KneemlError
from kneeml.pipeline.exits import as_stage, free_memory_seldom
from kneeml.workspace import Workspace


def main(stage: str = "", *names: str) -> None:
    free_memory_seldom()
    with as_stage():
        if not stage.isalpha() or not find_spec(f"kneeml.pipeline.stages.{stage}"):
            raise KneemlError("Name a stage of dvc.yaml, or run `dvc repro`.")
        # Each stage loads only the libraries that it needs.
        getattr(import_module(f"kneeml.pipeline.stages.{stage}"), stage)(Workspace(), *names)


if __name__ == "__main__":
    main(*sys.argv[1:])
