"""The pipeline's stages in this process, for tests that are not about DVC or Prefect.

As commands, they spend most of their time on loading libraries.
"""

from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from kneeml.data.preprocessing import Preprocessing


def run_stages(workspace, name, *stages):
    for stage in stages:
        getattr(import_module(f"kneeml.pipeline.stages.{stage}"), stage)(workspace, name)


def prepare_data(workspace, name):
    """Check, index and preprocess a data set."""
    import_module("kneeml.pipeline.stages.check").check(workspace)
    run_stages(workspace, name, "index")
    with TemporaryDirectory(dir=workspace.root) as scratch:
        job = Preprocessing(workspace, name, Path(scratch))
        job.finish([found for rows in job.start() for found in job.prepare(rows)])
